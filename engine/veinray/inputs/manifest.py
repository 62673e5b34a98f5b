"""Manifests: CSV as spreadsheets save it, or Parquet. Rows are streamed."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from veinray.errors import Code, InputError
from veinray.inputs.capture import Capture, Listed
from veinray.io import files, spreadsheet
from veinray.kernels.threads import chunks

COLUMNS = {
    "path": "The image, relative to the manifest, or absolute, or an s3:// URL.",
    "subject": "Whose it is, as text. Needed to enrol; never read when identifying.",
    "instance": "Which finger or hand, such as left_index.",
    "session": "When, or on what, it was captured.",
    "search": "Probes that share a value are fused into one search.",
}
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")

_HEADER_WITHIN = 30  # lines, to allow for a title
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")


class _Layout(ABC):
    """How to read the rows of one manifest. Called with a row's number and cells, it gives the row's capture."""

    unit: str  # what the numbers count

    def __init__(self, url: str, columns: dict[str, int], width: int) -> None:
        self.url, self.columns, self.width = url, columns, width

    @abstractmethod
    def fields(self, cells: Sequence[Any]) -> dict[str, Any]: ...

    def too_long(self, cells: Sequence[Any]) -> bool:
        return len(cells) > self.width and bool("".join(cells[self.width :]).strip())

    def __call__(self, number: int, cells: Sequence[Any]) -> Capture:
        row = self.fields(cells)
        path, problem = row.pop("path"), None
        if not path:
            problem = "the row has no path"
        elif "\0" in path or ("://" in path and not files.is_remote(path)):
            problem = "the path is neither a file's nor an s3:// URL"
        elif _ROUNDED_NUMBER.fullmatch(row.get("subject") or ""):
            problem = f"a spreadsheet rounded the subject to {row['subject']}; format that column as text"
        elif self.too_long(cells):
            problem = f"line {number} has more cells than the header"
        image = files.beside(self.url, path.replace("\\", "/")) if path and "\0" not in path else ""
        code: Code = "bad_label" if image else "unreadable"
        return Capture(image, name=path or f"{self.url}, {self.unit} {number}", problem=problem, code=code, **row)


class _CsvLayout(_Layout):
    unit = "line"

    def fields(self, cells: Sequence[Any]) -> dict[str, Any]:
        row = {
            name: spreadsheet.restore(cells[at].strip()) or None if at < len(cells) else None
            for name, at in self.columns.items()
        }
        # A long row's labels may be cut short, and must not be fed back from the table of rejections.
        return {"path": row["path"], "likely_subject": row.get("subject")} if self.too_long(cells) else row


class _ParquetLayout(_Layout):
    unit = "row"

    def fields(self, cells: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.columns, cells, strict=True))


_Rows = Iterator[tuple[_Layout, int, Sequence[Any]]]


def read_manifest(url: str, labels: Sequence[str]) -> Iterator[Listed]:
    """Only the path and these `labels` are read. The subject's column is required if it is among them."""
    return _reader(url)(url, ["path", *labels], ())


def read_columns(url: str, names: list[str]) -> pa.Table:
    """These columns, all of which it must have, as text."""
    schema = pa.schema([(name, pa.string()) for name in names])
    rows = (layout.fields(cells) for layout, _, cells in _reader(url)(url, ["path", *names], names))
    return pa.Table.from_batches((pa.RecordBatch.from_pylist(part, schema) for part in chunks(rows, 4096)), schema)


def _reader(url: str) -> Callable[[str, list[str], Sequence[str]], _Rows]:
    return _parquet_rows if url.lower().endswith(".parquet") else _csv_rows


@contextmanager
def _reading(url: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{url}: not UTF-8 text; in a spreadsheet, save it as 'CSV UTF-8'") from error
    except OSError as error:
        raise InputError(f"{url}: cannot be read: {files.reason(error)}") from error
    except pa.ArrowException as error:
        raise InputError(f"{url}: not a readable Parquet file ({error})") from error


def find_columns(url: str, header: Sequence[str], wanted: list[str], required: Sequence[str] = ()) -> dict[str, int]:
    names = [name.strip().lower() for name in header]
    for name in wanted:
        if names.count(name) > 1:
            raise InputError(f"{url}: more than one column is named '{name}'")
        if name in ("path", "subject", *required) and name not in names:
            raise InputError(f"{url}: no column is named '{name}'; its columns are {', '.join(header)}")
    return {name: names.index(name) for name in wanted if name in names}


def _csv_rows(url: str, wanted: list[str], required: Sequence[str]) -> _Rows:
    with _reading(url), io.TextIOWrapper(files.open_file(url), encoding="utf-8-sig", newline="") as file:
        top = list(islice(iter(lambda: file.readline(2**20), ""), _HEADER_WITHIN))
        skipped, delimiter = _find_header(url, top)
        rows = csv.reader(chain(top[skipped:], file), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next(rows)
            columns = find_columns(url, header, wanted, required)
            layout, line = _CsvLayout(url, columns, len(header)), skipped + rows.line_num
            for cells in rows:
                first, line = line + 1, skipped + rows.line_num
                if not "".join(cells).strip() or cells == header:
                    continue
                if line > first and _swallows_rows(cells, columns, delimiter, len(header)):
                    raise InputError(f"{url}, line {first}: a quotation mark is left open, or a label spans lines")
                yield layout, first, cells
        except csv.Error as error:
            raise InputError(f"{url}, line {skipped + rows.line_num}: {error}") from error


def _swallows_rows(cells: list[str], columns: dict[str, int], delimiter: str, width: int) -> bool:
    """A note may span lines. A path or a label may not, nor may a note whose lines are whole rows."""
    for at, cell in enumerate(cells):
        later = cell.strip().splitlines()[1:]
        if later and (at in columns.values() or all(line.count(delimiter) >= width - 1 for line in later)):
            return True
    return False


def _find_header(url: str, lines: list[str]) -> tuple[int, str]:
    """The first line with a cell named `path`, and the delimiter that shows it."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
            if "path" in (cell.strip().lower() for cell in cells):
                return number, delimiter
    raise InputError(f"{url}: no header with a 'path' column in the first {_HEADER_WITHIN} lines")


def _parquet_rows(url: str, wanted: list[str], required: Sequence[str]) -> _Rows:
    with _reading(url), files.open_file(url) as file:
        table = pq.ParquetFile(file)
        schema = table.schema_arrow
        places = find_columns(url, schema.names, wanted, required)
        columns = {name: schema.field(at) for name, at in places.items()}
        layout, number = _ParquetLayout(url, places, len(places)), 0
        for batch in table.iter_batches(4096, columns=[field.name for field in columns.values()]):
            texts = [as_text(url, name, batch[field.name]) for name, field in columns.items()]
            for cells in zip(*texts, strict=True):
                number += 1
                if any(cells):
                    yield layout, number, cells


def as_text(source: str, name: str, column: pa.Array) -> list[str | None]:
    if name == "subject" and pa.types.is_floating(column.type):
        raise InputError(f"{source}: the subject column holds fractions; store it as text")
    return [cell or None for cell in column.cast(pa.string()).to_numpy(zero_copy_only=False)]
