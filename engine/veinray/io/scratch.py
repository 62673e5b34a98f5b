"""Private temporary folders that may hold templates, named so that those of a killed process can be found."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

_PREFIX = "vnry-"
_SHORT = "/tmp"


def scratch_folder(for_sockets: bool = False) -> Path:
    """The caller deletes it. A socket's path has room for about 100 characters, and Ray's names take most of them."""
    short = for_sockets and len(tempfile.gettempdir()) > 8
    return Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-", dir=_SHORT if short else None))


def remove_leftovers() -> None:
    """Delete this user's folders whose processes are gone."""
    for parent in {tempfile.gettempdir(), _SHORT}:
        for folder in Path(parent).glob(f"{_PREFIX}*-*"):
            with suppress(OSError, ValueError):
                if folder.lstat().st_uid == os.getuid() and not psutil.pid_exists(int(folder.name.split("-")[1])):
                    shutil.rmtree(folder)
