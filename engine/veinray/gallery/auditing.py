"""Reading the audit trail, and taking erased subjects out of it.

A record keeps the ID that its subject had at the time. The trail's own records of renames say whose it is now.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veinray.errors import UsageError
from veinray.results import AuditRecord
from veinray.store.recorder import IDS, blanked
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store
from veinray.store.trail import RECORDS

Moment = str | date | datetime

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


class _Renames:
    def __init__(self, files: Iterable[pa.Table] = ()) -> None:
        self._later: dict[str, set[tuple[int, str]]] = defaultdict(set)  # by old ID: the version, and the new ID
        for records in files:
            self.learn(records)

    def learn(self, records: pa.Table) -> None:
        renames = records.filter(pc.equal(records["operation"], "rename")).select(
            ["other", "gallery_version", "subject"]
        )
        for row in renames.drop_null().to_pylist():
            self._later[row["other"]].add((row["gallery_version"], row["subject"]))

    def are_of(self, records: pa.Table, column: str, subjects: pa.Array) -> NDArray[Any]:
        """Which records' `column` means someone whose ID is now one of `subjects`."""
        ids = records[column]
        found = np.array(pc.is_in(ids, subjects))
        if len(places := np.flatnonzero(pc.is_in(ids, pa.array(self._later, pa.string())))):
            rows = records.take(places)
            before = np.array(pc.equal(rows["operation"], "rename")) & (column == "other")
            versions = rows["gallery_version"].to_numpy() - before
            today = pa.array(map(self._today, rows[column].to_pylist(), versions.tolist()), pa.string())
            found[places] = pc.is_in(today, subjects)
        return found

    def _today(self, subject: str, version: int) -> str:
        while later := [rename for rename in self._later.get(subject, ()) if rename[0] > version]:
            version, subject = min(later)
        return subject


def read_audit(store: Store, subject: str | None, since: Moment | None) -> Iterator[AuditRecord]:
    """Oldest first. A subject's records include those under their earlier IDs."""
    start, trail = 0 if since is None else _microseconds(since), store.recorder.trail
    store.snapshot()
    store.recorder.flush()
    files = trail.read(start)
    if subject is not None:
        renames, wanted = _Renames(trail.read(start)), pa.array([subject])

        def concern(records: pa.Table) -> NDArray[Any]:
            named = [np.array(pc.is_in(records[column], wanted)) for column in IDS]
            return np.any([*named, *(renames.are_of(records, column, wanted) for column in IDS)], 0)

        files = (records.filter(concern(records)) for records in files)
    records = pa.concat_tables([RECORDS.empty_table(), *files])
    once = np.unique(records["id"].to_numpy(), return_index=True)[1]
    order = once[np.argsort(records["time"].to_numpy()[once], kind="stable")]
    batches = records.drop_columns("id").take(order).to_batches(4096)
    return (AuditRecord(**row | {"time": _text(row["time"])}) for batch in batches for row in batch.to_pylist())


def forget_erased(store: Store, latest: Snapshot) -> None:
    """Remove the IDs of all who are no longer in the gallery, so that an interrupted erasure needs no list of them."""

    def prepare(files: Iterable[pa.Table]) -> Callable[[pa.Table], pa.Table | None]:
        renames, named = _Renames(), []
        for records in files:
            renames.learn(records)
            named += [pc.unique(records[column]).drop_null() for column in IDS]
        ids = pc.unique(pa.chunked_array(named, pa.string()))
        gone = ids.filter(pc.invert(pc.is_in(ids, store.labels.subjects(latest.segments))))

        def change(records: pa.Table) -> pa.Table | None:
            masks = {column: renames.are_of(records, column, gone) for column in IDS}
            for column, mask in masks.items():
                records = blanked(records, column, mask)
            return records if any(mask.any() for mask in masks.values()) else None

        return change

    store.recorder.flush()
    store.recorder.trail.rewrite(prepare)


def _microseconds(moment: Moment) -> int:
    """A time with no zone is in UTC, as the records are."""
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment.strip())
        except ValueError as error:
            raise UsageError(f"'{moment}' is not a time such as 2026-03-01 or 2026-03-01T09:30+01:00") from error
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def _text(microseconds: int) -> str:
    return (_EPOCH + microseconds * _MICROSECOND).isoformat(timespec="microseconds")
