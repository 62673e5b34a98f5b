"""Local paths and s3:// URLs behind one interface."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from veinray.errors import InputError, UsageError
from veinray.io import s3

PathLike = str | os.PathLike[str]

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # Python decodes bytes that are not UTF-8 as lone surrogates


def is_remote(url: str) -> bool:
    return url.startswith("s3://")


def absolute(path: PathLike) -> str:
    """A name for the file that means the same from any working folder."""
    url = os.fspath(path)
    if _NOT_TEXT.search(url):
        raise InputError(f"{url!a}: the name is not UTF-8 text; rename the file")
    if is_remote(url):
        return url.rstrip("/")
    if "://" in url:
        raise UsageError(f"{url}: only local paths and s3:// URLs are supported")
    return str(Path(url).expanduser().absolute())


def beside(url: str, relative: str) -> str:
    """`relative` as seen from the folder that holds `url`."""
    if "://" in relative:
        return relative
    if is_remote(url):
        return "s3://" + os.path.normpath(f"{url[5:].rpartition('/')[0]}/{relative}")
    return os.path.join(os.path.dirname(url), relative)


def resolve(url: str) -> tuple[fs.FileSystem, str]:
    return (s3.file_system(), url[5:]) if is_remote(url) else (fs.LocalFileSystem(), url)


def stat(url: str) -> fs.FileInfo:
    system, path = resolve(url)
    return system.get_file_info(path)


def exists(url: str) -> bool:
    return stat(url).type != fs.FileType.NotFound


def is_folder(url: str) -> bool:
    return stat(url).type == fs.FileType.Directory


def children(url: str) -> list[fs.FileInfo]:
    system, path = resolve(url)
    return system.get_file_info(fs.FileSelector(path, allow_not_found=True))


def walk(url: str, skip: frozenset[str] = frozenset(), above: tuple[str, ...] = ()) -> Iterator[str]:
    """The files under a folder, sorted, relative to it. Hidden ones and the lower-case names in `skip` are left out."""
    if (real := url if is_remote(url) else os.path.realpath(url)) in above:  # a link back to a parent
        return
    for name, folder in sorted(_entries(url)):
        if name.startswith(".") or name.lower() in skip:
            continue
        yield from (f"{name}/{inner}" for inner in walk(f"{url}/{name}", skip, (*above, real))) if folder else [name]


def _entries(url: str) -> Iterator[tuple[str, bool]]:
    """Each name in a folder, and whether it is a folder. A dangling link counts as a file; Arrow would omit it."""
    if is_remote(url):
        yield from ((entry.base_name, entry.type == fs.FileType.Directory) for entry in children(url))
        return
    for entry in list(os.scandir(url)):
        if _NOT_TEXT.search(entry.name):
            raise InputError(f"{url}: the name {os.fsencode(entry.name)!r} is not UTF-8; rename the file")
        yield entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def mapped_copy(data: bytes | pa.Buffer) -> pa.Buffer:
    """The data in memory that the system may page out: a temporary file with no name, which ends with the buffer."""
    try:
        with tempfile.TemporaryFile() as copy:
            copy.write(data)
            copy.flush()
            with pa.memory_map(f"/dev/fd/{copy.fileno()}") as mapped:
                return mapped.read_buffer()
    except OSError:  # a read-only container, or a full disk
        return pa.py_buffer(data)


def mapped_table(table: pa.Table) -> pa.Table:
    """Likewise for a table."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return pa.ipc.open_stream(mapped_copy(sink.getvalue())).read_all()


def open_file(url: str) -> pa.NativeFile:
    system, path = resolve(url)
    return system.open_input_file(path)


def reason(error: Exception) -> str:
    """The cause, without the path that Arrow puts in its messages."""
    if isinstance(error, FileNotFoundError):
        return "no such file"
    return os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else str(error)


def unseen(urls: Iterable[str]) -> dict[str, str]:
    """Those that this process cannot see, each with the cause."""
    missing = {}
    for url in urls:
        try:
            if not exists(url):
                missing[url] = "no such file"
        except (OSError, ValueError) as error:
            missing[url] = reason(error)
    return missing
