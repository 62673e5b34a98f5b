"""Segments: the immutable Parquet files that are a gallery's only record."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from veinray.io import files
from veinray.store.folder import SEGMENTS, Folder

MAX_ROWS = 4096  # about 60 MB, which bounds what one erasure rewrites


def described(name: str, kind: pa.DataType, meaning: str, nullable: bool = False) -> pa.Field:
    return pa.field(name, kind, nullable, {"comment": meaning})


LABELS = pa.schema(
    [
        described(
            "sample", pa.binary(), "16 bytes of SHA-256 over the height, the width (uint32) and the 8-bit grey pixels."
        ),
        described("subject", pa.string(), "The subject's ID."),
        described("instance", pa.string(), "Which finger or hand.", nullable=True),
        described("session", pa.string(), "The capture session.", nullable=True),
        described(
            "path", pa.string(), "Where the image was read; null if it came as bytes or an array.", nullable=True
        ),
        described("quality", pa.float32(), "From 0 to 1."),
        described("extracted_at", pa.timestamp("us", "UTC"), "When the template was made."),
    ]
)


def schema_of(columns: Iterable[str]) -> pa.Schema:
    """The labels, then a binary column for each of a template's fields."""
    return pa.schema([*LABELS, *(pa.field(name, pa.binary(), False) for name in columns)])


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
    columns, names = list(labels.columns), templates.dtype.names or ()
    for name in names:
        values = np.array(templates[name], order="C")
        offsets = np.arange(len(values) + 1, dtype=np.int32) * templates.dtype[name].itemsize
        columns.append(
            pa.Array.from_buffers(
                pa.binary(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(values.reshape(-1).view(np.uint8))]
            )
        )
    return pa.Table.from_arrays(columns, schema=schema_of(names))


def templates_of(table: pa.Table, kind: np.dtype) -> np.ndarray[Any, Any]:
    templates = np.empty(len(table), kind)
    for name in kind.names or ():
        if kind[name].itemsize:
            templates[name] = fixed_width(table[name], kind[name])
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
    table = pq.ParquetFile(pa.BufferReader(folder.read_checked(segment.name))).read()
    return table.cast(schema_of(table.column_names[len(LABELS) :]))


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
