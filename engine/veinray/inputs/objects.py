"""What Python programs pass besides paths, bytes and arrays: open files, Pillow images and data frames."""

import io
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from PIL import Image as Pillow

from veinray.errors import ImageError, InputError, UsageError
from veinray.inputs.capture import Capture
from veinray.inputs.images import read_picture
from veinray.inputs.manifest import as_text, find_columns
from veinray.limits import MAX_FILE_BYTES

_FRAME = "the data frame"


def read_object(image: Any) -> tuple[Any, str, str | None]:
    """The image as bytes or pixels, the name of its file if it has one, and why it cannot be read, if so."""
    name = getattr(image, "filename", None) or getattr(image, "name", None)
    name = name if isinstance(name, str) else ""
    try:
        return _content(image), name, None
    except ImageError as error:
        return b"", name, str(error)
    except (OSError, ValueError) as error:
        return b"", name, f"cannot be read: {error}"


def _content(image: Any) -> Any:
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    if isinstance(image, Pillow.Image):
        # Pillow misreads some 16-bit files, so one that it has opened and not yet decoded is read as a file.
        unread = getattr(image, "tile", None) and image.tell() == 0 and image.format in ("PNG", "TIFF", "PPM")
        file = getattr(image, "fp", None) if unread else None
        return _content(file) if file else read_picture(image)
    if isinstance(image, io.TextIOBase):
        raise UsageError("open an image in binary mode ('rb'), and give a manifest by its path or as a data frame")
    if not hasattr(image, "read"):
        raise UsageError(
            f"an image must be a path, bytes, an open file, a Pillow image or an array, not {type(image).__name__}"
        )
    if hasattr(image, "seekable") and image.seekable():
        image.seek(0)  # as Pillow does: a buffer that was just written is at its end
    parts, room = [], MAX_FILE_BYTES + 1
    while room and (part := image.read(min(room, 2**20))):
        parts.append(part)
        room -= len(part)
    return b"".join(parts)


def read_frame(frame: Any, labels: Sequence[str]) -> Iterator[Capture]:
    """A pandas, Polars or Arrow table with a manifest's columns. Paths are relative to the working folder."""
    columns = _columns(frame, ["path", *labels])
    images = columns.pop("path")
    texts = _texts(columns)
    for number, image in enumerate(images):
        row: dict[str, Any] = {name: cells[number] for name, cells in texts.items()}
        if _is_empty(image):
            yield Capture(
                b"", name=f"{_FRAME}, row {number + 1}", problem="the row has no path", code="unreadable", **row
            )
        else:
            yield Capture(image, name="" if isinstance(image, str | os.PathLike) else f"row {number + 1}", **row)


def frame_columns(frame: Any, names: list[str]) -> pa.Table:
    """These columns, all of which it must have, as text."""
    return pa.table(_texts(_columns(frame, names, names)), pa.schema([(name, pa.string()) for name in names]))


def _columns(frame: Any, wanted: list[str], required: Sequence[str] = ()) -> dict[str, list[Any]]:
    names = list(frame.column_names if hasattr(frame, "column_names") else frame.columns)
    found = find_columns(_FRAME, [str(name) for name in names], wanted, required)
    return {name: _cells(frame[names[at]]) for name, at in found.items()}


def _texts(columns: dict[str, list[Any]]) -> dict[str, list[str | None]]:
    try:
        return {name: as_text(_FRAME, name, pa.array(cells, from_pandas=True)) for name, cells in columns.items()}
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{_FRAME}: store its labels as text ({error})") from error


def _cells(column: Any) -> list[Any]:
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


def _is_empty(cell: Any) -> bool:
    """Empty text, or any of the values by which data frames mark a missing one."""
    try:
        return cell is None or pa.scalar(cell, from_pandas=True).as_py() in (None, "")
    except pa.ArrowException:
        return False
