"""Subjects' attributes, by their IDs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from veinray.errors import UsageError
from veinray.index.cache import owner_keys
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store


def values_of(store: Store, snapshot: Snapshot, subjects: Sequence[str]) -> dict[str, dict[str, str]]:
    values: dict[str, dict[str, str]] = {subject: {} for subject in subjects}
    for row in store.attributes.of(snapshot.state, owner_keys(subjects)).sort_by("name").to_pylist():
        values[row["subject"]][row["name"]] = row["value"]
    return values


def with_values(store: Store, draft: Snapshot, subject: str, values: Mapping[str, str | None]) -> Snapshot:
    if unknown := [name for name, value in values.items() if not value and name not in draft.state.attribute_names]:
        raise UsageError(f"the gallery has no attribute '{unknown[0]}' to remove")
    columns = {"subject": [subject] * len(values), "name": list(values), "value": list(values.values())}
    return with_attributes(store, draft, pa.table({name: pa.array(cells, "string") for name, cells in columns.items()}))


def with_attributes(store: Store, draft: Snapshot, rows: pa.Table) -> Snapshot:
    """`rows` have a subject, a name and a value, which is null to remove one. No subject has a name twice."""
    subjects = pc.unique(rows["subject"])
    owners = pa.array(owner_keys(subjects.to_pylist())).take(pc.index_in(rows["subject"], subjects))
    return replace(draft, state=store.attributes.changed(draft.state, rows.add_column(0, "owner", owners)))
