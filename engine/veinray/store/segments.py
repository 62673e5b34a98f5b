"""Segments: the immutable Parquet files that are a gallery's only record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from veinray import files
from veinray.store.folder import SEGMENTS, Folder

MAX_ROWS = 4096  # about 60 MB, which bounds what one erasure rewrites


def _column(name: str, kind: pa.DataType, meaning: str, nullable: bool = False) -> pa.Field:
    return pa.field(name, kind, nullable, {"comment": meaning})


LABELS = pa.schema(
    [
        _column(
            "sample", pa.binary(), "16 bytes of SHA-256 over the height, the width (uint32) and the 8-bit grey pixels."
        ),
        _column("subject", pa.string(), "The subject's ID."),
        _column("instance", pa.string(), "Which finger or hand.", nullable=True),
        _column("session", pa.string(), "The capture session.", nullable=True),
        _column("path", pa.string(), "Where the image was read; null if it came as bytes or an array.", nullable=True),
        _column("quality", pa.float32(), "From 0 to 1."),
        _column("extracted_at", pa.timestamp("us", "UTC"), "When the template was made."),
    ]
)
_TEMPLATE = [
    _column("descriptor", pa.binary(), "SPP-SCF, 7168 values: square roots as uint8 (default), or float16 (paper)."),
    _column("histograms", pa.binary(), "uint8 LBP counts: 256 superpixels by 59 bins (default) or 16 (paper)."),
    _column("centres", pa.binary(), "uint8, 256 superpixels by (y, x), in 256ths of the region's side."),
    _column("distribution", pa.binary(), "float32, 4 by 4: the superpixel distribution feature."),
    _column("ridges", pa.binary(), "uint8, 32 by 32 by 4 directions, 0 off the skin (default); empty (paper)."),
]
SCHEMA = pa.schema([*LABELS, *_TEMPLATE])


@dataclass(frozen=True)
class Segment:
    name: str
    rows: int
    size: int


def first_rows(segments: Sequence[Segment]) -> list[int]:
    """Rows are numbered straight through a version's segments."""
    return list(accumulate((segment.rows for segment in segments), initial=0))[:-1]


def locate(segments: Sequence[Segment], rows: np.ndarray[Any, Any]) -> Iterator[tuple[Segment, Any, Any]]:
    """Each segment that has any of these rows, with their places in the list and in the segment."""
    for segment, first in zip(segments, first_rows(segments), strict=True):
        if len(here := np.flatnonzero((rows >= first) & (rows < first + segment.rows))):
            yield segment, here, rows[here] - first


def label_table(rows: list[tuple[Any, ...]]) -> pa.Table:
    return pa.Table.from_arrays(list(zip(*rows, strict=True)), schema=LABELS)


def make_table(labels: pa.Table, templates: np.ndarray[Any, Any]) -> pa.Table:
    columns = list(labels.columns)
    for field in _TEMPLATE:
        values = np.ascontiguousarray(templates[field.name])
        offsets = np.arange(len(values) + 1, dtype=np.int32) * templates.dtype[field.name].itemsize
        columns.append(
            pa.Array.from_buffers(
                pa.binary(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(values.tobytes())]
            )
        )
    return pa.Table.from_arrays(columns, schema=SCHEMA)


def templates_of(table: pa.Table, kind: np.dtype) -> np.ndarray[Any, Any]:
    templates = np.empty(len(table), kind)
    for field in _TEMPLATE:
        if kind[field.name].itemsize:
            templates[field.name] = fixed_width(table[field.name], kind[field.name])
    return templates


def fixed_width(column: pa.ChunkedArray, kind: Any) -> np.ndarray[Any, Any]:
    """A binary column whose values are all one size, as an array with one value of type `kind` in each."""
    kind = np.dtype(kind)
    parts = [np.empty(0, kind)]
    for chunk in filter(len, column.chunks):
        _, offsets, data = chunk.buffers()
        parts.append(np.frombuffer(data, kind, len(chunk), int(np.frombuffer(offsets, np.int32)[chunk.offset])))
    return parts[1] if len(parts) == 2 else np.concatenate(parts)


def write_segment(folder: Folder, table: pa.Table) -> Segment:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,
    )
    data = sink.getvalue()
    return Segment(folder.add(SEGMENTS, ".parquet", data), len(table), data.size)


def read_segment(folder: Folder, segment: Segment) -> pa.Table:
    """All columns, once the whole file has passed its checksum."""
    return pq.ParquetFile(pa.BufferReader(folder.read_checked(segment.name))).read().cast(SCHEMA)


def read_labels(folder: Folder, segment: Segment) -> pa.Table:
    """The small columns alone, checked by their pages' checksums."""
    try:
        with files.open_file(folder / segment.name) as file:
            labels = pq.ParquetFile(file, page_checksum_verification=True).read(LABELS.names, use_threads=False)
        if len(labels) == segment.rows:
            return labels.cast(LABELS)
    except (OSError, ValueError, pa.ArrowException):
        pass
    return read_segment(folder, segment).select(LABELS.names)  # which names the fault
