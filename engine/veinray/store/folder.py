"""The gallery's folder: private, with files that appear whole and never change."""

import errno
import hashlib
import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from veinray.errors import DamageError, GalleryError, ReadOnlyError, UsageError
from veinray.io import files, s3

LOG, SEGMENTS, MODELS, CACHE, ERASED, LEASES = "_delta_log", "segments", "models", "cache", "erased", "leases"
ATTRIBUTES, KEYS, AUDIT = "attributes", "keys", "audit"
_SUBFOLDERS = (LOG, SEGMENTS, MODELS, CACHE, ERASED, LEASES, ATTRIBUTES, KEYS, AUDIT)
_DENIED = (errno.EROFS, errno.EACCES, errno.EPERM)
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


class Folder:
    def __init__(self, path: files.PathLike) -> None:
        self.url = files.absolute(path)
        self.remote = files.is_remote(self.url)
        self.unwritten: frozenset[str] = frozenset()  # caches that could not be stored, so each reader builds its own

    def __truediv__(self, name: str) -> str:
        return f"{self.url}/{name}"

    def create(self, group: str | None = None) -> None:
        """Create the folder with access for its owner only, or also for a group. Later files copy its permissions."""
        unrelated = {entry.base_name for entry in files.children(self.url)} - {*_SUBFOLDERS, "lost+found", ".DS_Store"}
        if unrelated:
            raise GalleryError(f"{self.url} holds '{min(unrelated)}' and is no gallery; name a new or empty folder")
        if not self.remote and not files.exists(self / LOG) and self.names(SEGMENTS):
            raise self.damage(LOG, "is missing")  # a new gallery here would delete the segments
        if self.remote:
            if group:
                raise UsageError("on S3 the bucket's policy decides who may read a gallery, not a group")
            return
        os.makedirs(self.url, 0o700, exist_ok=True)
        if group:
            try:
                shutil.chown(self.url, group=group)
            except LookupError as error:
                raise UsageError(str(error)) from error
        os.chmod(self.url, 0o2770 if group else 0o700)
        for name in _SUBFOLDERS:
            self._make_subfolder(name)

    def group(self) -> str | None:
        """The Unix group that may use the gallery, if any may."""
        return None if self.remote or not os.stat(self.url).st_mode & 0o070 else Path(self.url).group()

    def _make_subfolder(self, name: str) -> None:
        with suppress(FileExistsError):
            os.mkdir(self / name, 0o700)
        if os.stat(self / name).st_uid == os.getuid():
            os.chmod(self / name, os.stat(self.url).st_mode & 0o2770)

    def write(self, name: str, data: bytes | pa.Buffer, durable: bool = True) -> None:
        try:
            if self.remote:
                system, path = files.resolve(self / name)
                with system.open_output_stream(path) as stream:
                    stream.write(data)
            else:
                self._write_local(name, data, durable)
        except OSError as error:
            if error.errno in _DENIED or "ACCESS_DENIED" in str(error):  # Arrow gives S3's errors no number
                raise ReadOnlyError(
                    f"{self.url}: cannot write, as it is read-only here: {files.reason(error)}"
                ) from error
            raise GalleryError(f"{self / name}: cannot write: {files.reason(error)}") from error

    def _write_local(self, name: str, data: bytes | pa.Buffer, durable: bool) -> None:
        subfolder = os.path.dirname(name)
        if not os.path.isdir(self / subfolder):
            self._make_subfolder(subfolder)
        handle, partial = tempfile.mkstemp(".part", ".", self / subfolder)
        try:
            with open(handle, "wb") as file:
                file.write(data)
            self.secure(os.path.relpath(partial, self.url), durable)
            os.replace(partial, self / name)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(partial)
            raise
        if durable:
            _sync(self / subfolder)

    def secure(self, name: str, durable: bool = True) -> None:
        """Give a local file the folder's permissions, and flush it to disk."""
        if not self.remote:
            if os.stat(self / name).st_uid == os.getuid():  # only its owner may change a file's mode
                os.chmod(self / name, os.stat(self.url).st_mode & 0o660)
            if durable:
                _sync(self / name)

    def sync(self, subfolder: str) -> None:
        if not self.remote and os.path.isdir(self / subfolder):
            _sync(self / subfolder)

    def require_hard_links(self, name: str) -> None:
        """deltalake commits to a local folder by making a hard link. `name` is a file to try one on."""
        if self.remote:
            return
        link = f"{os.path.dirname(name)}/.{secrets.token_hex(6)}.link"
        try:
            os.link(self / name, self / link)
        except OSError as error:
            if error.errno in _NO_LINKS:
                raise GalleryError(
                    f"{self.url}: commits need hard links, and this file system has none (SMB and exFAT lack them); "
                    "keep the gallery on a local disk, NFS or S3"
                ) from error
            raise GalleryError(f"{self / link}: cannot write: {files.reason(error)}") from error
        self.delete(link)

    def revalidate(self, subfolder: str) -> None:
        """Opening a folder makes an NFS client ask the server whether its cached lookups there still hold."""
        if not self.remote:
            with suppress(OSError):  # the lookup that follows reports it
                os.close(os.open(self / subfolder, os.O_RDONLY))

    def abort_uploads(self, subfolder: str) -> int:
        """Discard what killed writers had sent to S3, and count the files. On a disk those are ordinary files."""
        try:
            return s3.abort_uploads(self / subfolder) if self.remote else 0
        except OSError as error:
            raise GalleryError(f"{self / subfolder}: {error}") from error

    def add(self, subfolder: str, suffix: str, data: bytes | pa.Buffer) -> str:
        """Write a file under a new name that ends in its checksum."""
        name = f"{subfolder}/{secrets.token_hex(6)}-{_checksum(data)}{suffix}"
        self.write(name, data)
        return name

    def read_checked(self, name: str) -> bytes:
        """Read what `add` wrote."""
        try:
            data = self.read(name)
        except FileNotFoundError as error:
            raise self.damage(name, "is missing") from error
        if _checksum(data) not in name:
            raise self.damage(name, "fails its checksum")
        return data

    def damage(self, name: str, fault: str) -> DamageError:
        return DamageError(f"{self / name} {fault}; restore it from a backup")

    def read(self, name: str) -> bytes:
        with files.open_file(self / name) as file:
            return file.read()

    def map(self, name: str) -> pa.Buffer:
        """The file, memory-mapped. A remote one is copied first."""
        if self.remote:
            return files.mapped_copy(self.read(name))
        with pa.memory_map(self / name) as mapped:
            return mapped.read_buffer()

    def names(self, subfolder: str) -> list[str]:
        return [f"{subfolder}/{entry.base_name}" for entry in files.children(self / subfolder) if entry.is_file]

    def delete(self, name: str) -> None:
        system, path = files.resolve(self / name)
        with suppress(FileNotFoundError):
            system.delete_file(path)


def _checksum(data: bytes | pa.Buffer) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _sync(path: str) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
