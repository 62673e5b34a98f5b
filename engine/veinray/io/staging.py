"""Output files that have no name until they are whole, so that a killed process leaves no results behind."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from veinray.io import files

_PRIVATE = 0o600


@contextmanager
def staged(url: str) -> Iterator[IO[bytes]]:
    """A file to write to, which becomes `url` if all goes well. Only its owner can read it."""
    remote = files.is_remote(url)
    with _nameless(tempfile.gettempdir() if remote else os.path.dirname(url)) as draft:
        yield draft
        draft.flush()
        draft.seek(0)
        if remote:
            system, path = files.resolve(url)
            with system.open_output_stream(path, compression=None) as target:
                shutil.copyfileobj(draft, target)
        else:
            _give_name(draft, url)


def _nameless(folder: str) -> IO[bytes]:
    """`TemporaryFile` works everywhere, but its file can never be given a name."""
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, _PRIVATE), "w+b")
    except (AttributeError, OSError):  # not Linux, or a file system such as NFS
        return tempfile.TemporaryFile(dir=folder)


def _give_name(draft: IO[bytes], path: str) -> None:
    """By a link where the system can. Otherwise by a copy, under a visible name that the next run reuses."""
    part = f"{path}.unfinished"
    with suppress(FileNotFoundError):
        os.unlink(part)
    try:
        try:
            # Python follows the link in /proc only if it is given a descriptor, which an absolute path then ignores.
            os.link(f"/proc/self/fd/{draft.fileno()}", part, src_dir_fd=draft.fileno())
        except OSError:
            with open(os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _PRIVATE), "wb") as copy:
                shutil.copyfileobj(draft, copy)
        os.replace(part, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(part)
