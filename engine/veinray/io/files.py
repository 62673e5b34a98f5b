"""Local paths and s3:// URLs behind one interface."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from veinray.errors import InputError, UsageError

PathLike = str | os.PathLike[str]


def is_remote(url: str) -> bool:
    return url.startswith("s3://")


def absolute(path: PathLike) -> str:
    """A name for the file that means the same from any working folder."""
    url = os.fspath(path)
    if re.search("[\0\ud800-\udfff]", url):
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
    return (_s3(), url[5:]) if is_remote(url) else (fs.LocalFileSystem(), url)


@cache
def _s3() -> fs.FileSystem:
    """Credentials, region and endpoint come from the standard AWS variables."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(region=region, endpoint_override=os.environ.get("AWS_ENDPOINT_URL"))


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
    try:
        entries = sorted((entry.base_name, entry.type == fs.FileType.Directory) for entry in children(url))
    except UnicodeDecodeError as error:
        raise InputError(f"{url}: the name {error.object!r} is not UTF-8; rename the file") from error
    for name, folder in entries:
        if name.startswith(".") or name.lower() in skip:
            continue
        yield from (f"{name}/{inner}" for inner in walk(f"{url}/{name}", skip, (*above, real))) if folder else [name]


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
