import os
import time

import pytest

from tests.support import contents, hands, image, name, outside_audit
from veinray import Gallery
from veinray.drafts import caches
from veinray.errors import BusyError, GalleryError
from veinray.io import waiting
from veinray.store import leases
from veinray.store.store import Store


def test_another_machines_lease_counts_until_it_expires(path):
    store, lease = Store(path), path / "leases/write.elsewhere.12.34.abcd"
    lease.touch()
    with store.leases.hold("write"):
        assert store.leases.other_writers()
        os.utime(lease, (time.time() - 100,) * 2)
        assert not store.leases.other_writers() and not lease.exists()


def test_a_writer_that_was_taken_for_dead_neither_commits_nor_deletes(path):
    store, theirs = Store(path), path / "segments/uncommitted.parquet"
    with store.writing() as lease, pytest.raises(GalleryError, match="lost its lease"):
        (path / lease).unlink()
        theirs.touch()
        store.commit(store.snapshot(), store.snapshot(), "index")
    assert theirs.exists()


@pytest.mark.parametrize(
    ("held", "wanted", "activity"),
    [
        ("commit", "commit", "committing to"),
        ("exclusive", "write", "erasing or re-extracting"),
        ("exclusive", "exclusive", "erasing or re-extracting"),
        ("write", "exclusive", "writing to"),
    ],
)
def test_a_wait_names_the_holder_and_ends(path, monkeypatch, caplog, held, wanted, activity):
    monkeypatch.setattr(waiting, "_QUIET", 0)
    monkeypatch.setattr(leases, "_PATIENCE", 0.3)
    monkeypatch.setattr(leases, "WRITER_PATIENCE", 0.3)
    awaited = f"process {os.getpid()} on this machine, which is {activity} {path}"
    with Store(path).leases.hold(held), pytest.raises(BusyError, match=awaited), Store(path).leases.hold(wanted):
        pass
    assert [awaited in message for message in caplog.messages] == [True]
    assert not list((path / "leases").iterdir())


def test_a_search_that_asks_for_a_lease_during_an_erasure_is_not_taken_for_damage(gallery, path, monkeypatch):
    commit = Store.commit

    def commit_while_a_search_asks(*arguments, **options):
        (path / "leases/write.elsewhere.12.34.abcd").touch()
        return commit(*arguments, **options)

    monkeypatch.setattr(Store, "commit", commit_while_a_search_asks)
    (path / "segments/abandoned.parquet").write_text(name(3))
    assert gallery.erase(name(3)).templates == 2 and gallery.check().whole
    assert not any(name(3).encode() in data for data in contents(path).values())


def test_a_search_with_no_cache_outlasts_an_exclusive_lease_and_then_follows_an_erasure(gallery, path, monkeypatch):
    monkeypatch.setattr(caches, "_READER_PATIENCE", 0)
    min((path / "cache").iterdir()).unlink()
    with Store(path).leases.hold("exclusive"):
        before = outside_audit(path)
        assert gallery.identify(image(3, 2))[0].subject == name(3) and outside_audit(path) == before
    Gallery(path).erase(name(3))
    assert [record.subject for record in gallery.identify(hands([3, 4], (2,)))] == [None, name(4)]
