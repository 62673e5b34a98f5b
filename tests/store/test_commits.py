import os
import time
from dataclasses import replace

import pytest

from veinray import Gallery
from veinray.errors import GalleryError
from veinray.store.store import Store


def test_a_writer_with_a_stale_version_cannot_commit(path):
    store = Store(path)
    base = store.snapshot()
    store.commit(base, base, "index")
    with pytest.raises(GalleryError, match="commit failed"):
        Store(path).commit(base, replace(base, segments=()), "erase")
    assert Gallery(path).check().whole


def test_another_machines_lease_counts_until_it_expires(path):
    store, lease = Store(path), path / "leases/write.elsewhere.12.34.abcd"
    lease.touch()
    with store.leases.hold("write"):
        assert store.leases.other_writers()
        os.utime(lease, (time.time() - 100,) * 2)
        assert not store.leases.other_writers() and not lease.exists()


def test_a_writer_that_was_taken_for_dead_does_not_commit(path):
    store = Store(path)
    with store.writing() as lease, pytest.raises(GalleryError, match="lost its lease"):
        (path / lease).unlink()
        store.commit(store.snapshot(), store.snapshot(), "index")


def test_a_long_history_stays_whole_and_private(path):
    store, before = Store(path), Gallery(path).history()
    for _ in range(101):
        store.commit(store.snapshot(), store.snapshot(), "index")
    assert list((path / "_delta_log").glob("*.checkpoint.parquet"))
    assert {file.stat().st_mode & 0o777 for file in (path / "_delta_log").iterdir()} == {0o600}
    assert Gallery(path).check().whole and len(Gallery(path).history()) == len(before) + 101


def test_a_newer_format_is_refused(path):
    store = Store(path)
    base = store.snapshot()
    store.log.commit(base, replace(base, state=replace(base.state, format=2)), "index", 0, 0)
    with pytest.raises(GalleryError, match="newer veinray"):
        Gallery(path).info()
