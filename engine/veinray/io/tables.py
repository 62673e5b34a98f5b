"""Writing result records as JSON Lines, CSV or Parquet."""

import codecs
import csv
import dataclasses
import json
import os
import types
import typing
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from veinray.errors import InputError, UsageError
from veinray.io import files, spreadsheet
from veinray.io.staging import staged
from veinray.kernels.threads import chunks


def check_output(
    path: files.PathLike, inputs: Sequence[str] = (), suffixes: Sequence[str] = (".jsonl", ".csv", ".parquet")
) -> str:
    """Fail now, not after the work, if the file could not be written."""
    url = files.absolute(path)
    if os.path.splitext(url)[1].lower() not in suffixes:
        raise UsageError(f"{path}: the output must end in {' or '.join(suffixes)}")
    if os.path.realpath(url) in (os.path.realpath(files.absolute(source)) for source in inputs):
        raise UsageError(f"{path} is an input, and would be overwritten")
    if not files.is_remote(url) and (os.path.isdir(url) or not os.access(os.path.dirname(url), os.W_OK)):
        raise InputError(f"{path}: cannot be written: its folder is missing or read-only, or it is a folder")
    return url


def make_folder(path: files.PathLike) -> str:
    if not files.is_remote(url := files.absolute(path)):
        os.makedirs(url, 0o700, exist_ok=True)
    return url


def write_table(path: files.PathLike, records: Iterable[Any], kind: type) -> None:
    """Stream dataclasses of one `kind` to a file that only its owner can read, and that appears whole or not at all."""
    url = check_output(path)
    with staged(url) as draft:
        _WRITERS[os.path.splitext(url)[1].lower()](draft, records, arrow_type(kind))


def write_file(url: str, data: bytes) -> None:
    """Private, and whole or not at all, as a table is."""
    with staged(url) as draft:
        draft.write(data)


def arrow_type(kind: Any) -> pa.DataType:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        return pa.struct([(name, arrow_type(hint)) for name, hint in typing.get_type_hints(kind).items()])
    if origin is list:
        return pa.list_(arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(*map(arrow_type, arguments))
    if origin in (types.UnionType, typing.Union):
        return arrow_type(arguments[0])
    return {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}.get(kind, pa.string())


def _write_jsonl(file: IO[bytes], records: Iterable[Any], _: pa.DataType) -> None:
    file.writelines(json.dumps(record, default=vars).encode() + b"\n" for record in records)


def _write_csv(file: IO[bytes], records: Iterable[Any], kind: pa.DataType) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False, default=vars)
        return spreadsheet.protect(value) if isinstance(value, str) else value

    writer = csv.writer(codecs.getwriter("utf-8")(file, "backslashreplace"))
    writer.writerow(field.name for field in kind)
    writer.writerows(map(cell, vars(record).values()) for record in records)


def _write_parquet(file: IO[bytes], records: Iterable[Any], kind: pa.DataType) -> None:
    with pq.ParquetWriter(file, pa.schema(kind)) as writer:
        for chunk in chunks(records, 10_000):
            writer.write_table(pa.Table.from_struct_array(_column(chunk, kind)))


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    """A field at a time, which is several times quicker than making a dictionary of each record."""
    if not (pa.types.is_struct(kind) or pa.types.is_list(kind)):
        return pa.array(values, kind)
    absent = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_list(kind):
        offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
        items = _column([item for value in values for item in value or ()], kind.value_type)
        return pa.ListArray.from_arrays(offsets, items, mask=absent)
    fields = [_column([getattr(value, field.name, None) for value in values], field.type) for field in kind]
    return pa.StructArray.from_arrays(fields, fields=list(kind), mask=absent)


_WRITERS = {".jsonl": _write_jsonl, ".csv": _write_csv, ".parquet": _write_parquet}
