"""Listing and showing subjects, and changing their attributes."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from veinray.drafts.attributes import values_of, with_values
from veinray.errors import UnknownSubjectError, UsageError
from veinray.gallery.recording import record
from veinray.gallery.subsets import Where, conditions_of
from veinray.io import files
from veinray.limits import MAX_PAGE
from veinray.results import Subject, SubjectPage
from veinray.store.attributes import Conditions
from veinray.store.samples import samples_of
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store


class Directory:
    """It keeps the sorted IDs of the last listing, so that its later pages need no sort."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sorted: tuple[Snapshot, Conditions, pa.ChunkedArray] | None = None

    def page(self, where: Where, after: str | None, limit: int) -> SubjectPage:
        if not 1 <= limit <= MAX_PAGE:
            raise UsageError(f"the limit must lie between 1 and {MAX_PAGE:,}")

        def read(snapshot: Snapshot) -> SubjectPage:
            ids = self._ids(snapshot, conditions_of(where, snapshot.state))
            start = 0 if after is None else bisect_right(ids, after, key=lambda subject: subject.as_py())
            listed = ids.slice(start, limit).to_pylist()
            return SubjectPage(
                _described(self._store, snapshot, listed), listed[-1] if start + limit < len(ids) else None
            )

        return self._store.read(read)

    def each(self, where: Where) -> Iterator[Subject]:
        page = self.page(where, None, MAX_PAGE)
        yield from page.subjects
        while page.next is not None:
            page = self.page(where, page.next, MAX_PAGE)
            yield from page.subjects

    def _ids(self, snapshot: Snapshot, conditions: Conditions) -> pa.ChunkedArray:
        if (known := self._sorted) and known[0] is snapshot and known[1] == conditions:
            return known[2]
        store, state = self._store, snapshot.state
        if conditions:
            ids = store.attributes.of(state, store.attributes.select(state.attributes, conditions))["subject"]
        else:
            ids = store.labels.subjects(snapshot.segments)
        ids = files.mapped_table(pa.table({"subject": pc.unique(ids).sort()}))["subject"]
        self._sorted = snapshot, conditions, ids
        return ids


def show(store: Store, subject: str) -> Subject:
    def read(snapshot: Snapshot) -> Subject:
        found = _existing(store, snapshot, subject)
        record(store, "show", snapshot.version, subject)
        return found

    return store.read(read)


def set_attributes(store: Store, subject: str, values: Mapping[str, str | None]) -> Subject:
    if not values:
        raise UsageError("name at least one attribute to set")
    with store.editing() as base:
        _existing(store, base, subject)
        draft = with_values(store, base, subject, values)
        latest = base if draft == base else store.commit(base, draft, "set")
        record(store, "set", latest.version, subject, "unchanged" if latest is base else "changed")
        store.recorder.flush()
        return _existing(store, latest, subject)


def _existing(store: Store, snapshot: Snapshot, subject: str) -> Subject:
    (found,) = _described(store, snapshot, [subject])
    if not found.samples:
        raise UnknownSubjectError(f"{store.folder.url} has no subject '{subject}'")
    return found


def _described(store: Store, snapshot: Snapshot, ids: Sequence[str]) -> list[Subject]:
    subjects = {subject: Subject(subject, values, []) for subject, values in values_of(store, snapshot, ids).items()}
    for sample in samples_of(store.labels.find(snapshot.segments, subject=ids)):
        subjects[sample.subject].samples.append(sample)
    return list(subjects.values())
