import os
import tempfile
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinray.drafts.sampling import SubjectRows
from veinray.store import labels, lookup
from veinray.store.segments import label_table, write_segment
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store


def stored(folder, groups):
    """A store with a segment of (sample, subject, path) rows for each group, and no templates."""
    store, segments = Store(folder), []
    store.folder.create()
    for group in groups:
        table = label_table([(sample, who, None, None, path, 1, datetime.now(UTC)) for sample, who, path in group])
        segments.append(write_segment(store.folder, table))
    return store, tuple(segments)


SUBJECTS = st.sampled_from(["7", "007", "é", "NA", "a b", "x"])
ROWS = st.lists(
    st.tuples(st.binary(min_size=16, max_size=16), SUBJECTS, st.sampled_from([None, "/a", "/b"])),
    min_size=1,
    max_size=20,
    unique_by=lambda row: row[0],
)


@given(ROWS, st.sets(SUBJECTS), st.sets(st.sampled_from(["/a", "/c"])), st.integers(1, 6))
def test_lookups_give_what_reading_everything_gives(rows, subjects, paths, size):
    with tempfile.TemporaryDirectory() as folder:
        store, segments = stored(folder, [rows[at : at + size] for at in range(0, len(rows), size)])
        found = store.labels.find(segments, subject=subjects, path=paths, sample=[rows[-1][0], b"short"])
        expected = [
            (number, sample)
            for number, (sample, subject, path) in enumerate(rows)
            if subject in subjects or path in paths or sample == rows[-1][0]
        ]
        assert [(row["row"], row["sample"]) for row in found.to_pylist()] == expected
        assert store.labels.count_subjects(segments) == len({subject for _, subject, _ in rows})
        assert store.labels.samples(segments) == b"".join(sample for sample, _, _ in rows)

        chosen = list(dict.fromkeys(subject for _, subject, _ in sorted(rows)))[:3]
        chosen_rows = SubjectRows.of(store, Snapshot(0, segments, None), 3)
        assert [rows[row] for row in chosen_rows.rows] == [r for who in chosen for r in sorted(rows) if r[1] == who]


def test_lookups_hold_no_memory_read_each_segment_once_and_forget_those_that_are_gone(tmp_path, monkeypatch):
    store, segments = stored(tmp_path, ([(os.urandom(16), f"{s}-{n}", None) for n in range(4096)] for s in range(20)))
    read, read_labels = [], labels.read_labels
    monkeypatch.setattr(labels, "read_labels", lambda *given: read.append(given[1]) or read_labels(*given))
    before = pa.total_allocated_bytes()
    assert len(store.labels.find(segments, subject=["nobody"])) == 0
    assert pa.total_allocated_bytes() - before < 1e5  # the labels are 4 MB
    assert store.labels.find(segments, subject=["13-5"])["row"].to_pylist() == [13 * 4096 + 5]
    assert store.labels.find(segments[2:4], subject=["3-1"])["row"].to_pylist() == [4097]
    assert store.labels.count_subjects(segments[:4]) == 4 * 4096
    assert read == [*segments, *segments[:2]]


@given(ROWS, st.lists(st.tuples(st.sets(st.integers(0, 9)), st.sets(SUBJECTS)), min_size=4, max_size=12), st.booleans())
def test_the_index_finds_what_a_scan_does_as_segments_come_and_go(rows, lookups, colliding):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if colliding:
            patch.setattr(lookup, "hash", lambda value: len(value or ""), raising=False)
        store, segments = stored(folder, [rows[at : at + 2] for at in range(0, len(rows), 2)])
        for chosen, subjects in lookups:
            version = [segment for number, segment in enumerate(segments) if number in chosen]
            wanted = {"subject": subjects, "path": ["/b"], "sample": [rows[0][0]]}
            assert store.labels.find(version, **wanted) == Store(folder).labels.find(version, **wanted)


def test_a_repeated_lookup_looks_at_few_rows_and_in_few_runs(tmp_path):
    store, segments = stored(tmp_path, ([(os.urandom(16), f"{s}-{n}", None) for n in range(100)] for s in range(64)))
    for count in range(1, 65):
        assert store.labels.find(segments[:count], subject=["0-5"])["row"].to_pylist() == [5]
    assert len(store.labels._candidates(segments, {"subject": ["0-5", "63-1"]})[1]) < 5
    assert len(store.labels._indexes["subject"].runs) <= 6


def test_the_subjects_to_fit_on_are_found_among_many_segments(tmp_path):
    rows = [(bytes([n * 37 % 256]) * 16, str(n % 50), None) for n in range(200)]
    store, segments = stored(tmp_path, [rows[at : at + 20] for at in range(0, 200, 20)])
    chosen = SubjectRows.of(store, Snapshot(0, segments, None), 9).labels["subject"].unique().to_pylist()
    assert chosen == list(dict.fromkeys(subject for _, subject, _ in sorted(rows)))[:9]
