"""Attributes as users give them: as NAME=VALUE, in a mapping, or in the columns of a manifest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veinray.errors import InputError, UsageError
from veinray.inputs.capture import clean_label, plain_spaces, subject_id

Value = str | int
Wanted = str | Sequence[str] | Mapping[str, Value]  # columns to keep, or values for every subject

_LABELS = ("path", "subject", "instance", "session", "search")
_UNUSUAL = r"[^ -~]|^ | $|^$|.{200}"  # text without these is in standard form already


def attribute_name(text: str) -> str:
    name = plain_spaces(clean_label(text, "attribute's name") or "").lower()
    if not name or "=" in name or "," in name:
        raise UsageError(f"'{text}' cannot name an attribute: a name is not empty, and holds no '=' or ','")
    if name in _LABELS:
        raise UsageError(f"'{name}' is a label of an image, and cannot name an attribute")
    return name


def attribute_value(value: Value | None) -> str | None:
    """None if it is empty. A whole number stands for its digits."""
    text: Any = str(value) if hasattr(value, "__index__") and not isinstance(value, bool) else value
    return (cleaned := clean_label(text, "attribute's value")) and plain_spaces(cleaned)


def split_pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"'{text}' is not of the form NAME=VALUE")
    return name, value


def one_value_each(pairs: Iterable[tuple[str, Value | None]]) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    for name, value in ((attribute_name(name), attribute_value(value)) for name, value in pairs):
        if values.setdefault(name, value) != value:
            raise UsageError(f"the attribute '{name}' is given two values, and a subject has one")
    return values


def columns_and_values(wanted: Wanted) -> tuple[list[str], dict[str, str]]:
    """The columns to read, and the values for every subject. In a list, NAME=VALUE is such a value."""
    if isinstance(wanted, Mapping):
        columns, values = [], one_value_each(wanted.items())
    else:
        items = wanted.split(",") if isinstance(wanted, str) else wanted
        columns = [*dict.fromkeys(attribute_name(item) for item in items if "=" not in item)]
        values = one_value_each(split_pair(item) for item in items if "=" in item)
    if both := set(columns) & set(values):
        raise UsageError(f"the attribute '{min(both)}' is given both as a column and with a value")
    return columns, {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class SourceAttributes:
    values: dict[str, str] = field(default_factory=dict)  # for every subject
    rows: pa.Table | None = None  # subject, name and value, once for each subject and name
    faults: dict[str, str] = field(default_factory=dict)  # subjects whose rows cannot be used, and why

    @property
    def names(self) -> list[str]:
        return [*self.values, *([] if self.rows is None else pc.unique(self.rows["name"]).to_pylist())]

    def of(self, subjects: pa.Array) -> pa.Table:
        """The subject, name and value of each attribute of these subjects, who are distinct."""
        tables = [] if self.rows is None else [self.rows.filter(pc.is_in(self.rows["subject"], subjects))]
        tables += (_rows(subjects, name, pa.repeat(value, len(subjects))) for name, value in self.values.items())
        return pa.concat_tables(tables)


def gathered(cells: pa.Table, values: dict[str, str], spell: Callable[[str], str]) -> SourceAttributes:
    """From a table of text: `subject`, then a column for each attribute. An empty cell says nothing."""

    def stored_id(text: str) -> str:
        return spell(subject_id(text))

    subjects, _ = _standardised(cells["subject"], stored_id, f"{_UNUSUAL}| ")  # rows with a bad ID are rejected anyway
    tables, faults = [], {}
    for name in cells.column_names[1:]:
        column, causes = _standardised(cells[name], attribute_value, _UNUSUAL)
        bad = pc.is_in(cells[name], pa.array(causes, pa.string()))
        for subject, text in zip(subjects.filter(bad).to_pylist(), cells[name].filter(bad).to_pylist(), strict=True):
            faults[subject] = f"column '{name}': {causes[text]}"
        given = pa.table({"subject": subjects, "value": column}).drop_null()
        spans = given.group_by("subject", use_threads=False).aggregate([("value", "min"), ("value", "max")])
        for row in spans.filter(pc.not_equal(spans["value_min"], spans["value_max"])).to_pylist():
            faults[row["subject"]] = f"its subject's {name} is both '{row['value_min']}' and '{row['value_max']}'"
        tables.append(_rows(spans["subject"], name, spans["value_min"]))
    return SourceAttributes(values, pa.concat_tables(tables), faults)


def _rows(subjects: pa.Array, name: str, values: pa.Array) -> pa.Table:
    return pa.table({"subject": subjects, "name": pa.repeat(name, len(subjects)), "value": values})


def _standardised(
    column: pa.ChunkedArray, clean: Callable[[str], str | None], unusual: str
) -> tuple[pa.ChunkedArray, dict[str, str]]:
    """The column with `clean` applied where it matches `unusual`, and the cause for each text that `clean` refuses."""
    odd = pc.unique(column.filter(pc.match_substring_regex(column, unusual)))
    cleaned: list[str | None] = []
    causes = {}
    for text in odd.to_pylist():
        try:
            cleaned.append(clean(text))
        except (InputError, UsageError) as error:
            cleaned.append(None)
            causes[text] = str(error)
    places = pc.index_in(column, odd)
    return pc.if_else(pc.is_valid(places), pa.array(cleaned, pa.string()).take(places), column), causes
