import getpass
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.support import ROOT, everything, flip_byte, hands, image, name, settle_audit
from veinray import Capture, Gallery
from veinray.errors import GalleryError, UnknownSubjectError, UsageError
from veinray.gallery import recording
from veinray.store import trail
from veinray.store.folder import Folder

BLANK = np.zeros((99, 99), np.uint8)


@pytest.fixture
def start(gallery):
    return datetime.now(UTC)


def facts(records):
    return [(record.operation, record.decision, record.subject, record.other) for record in records]


def test_each_operation_is_recorded_with_who_when_and_the_version(gallery, path, start):
    version = gallery.info().version
    gallery.identify([image(1, 2), image(50), BLANK])
    gallery.verify(name(2), image(1, 2))
    with pytest.raises(UnknownSubjectError):
        gallery.verify("nobody", image(1, 2))
    gallery.explain(image(1, 2))
    gallery.enroll([*hands([20], (0, 1)), *hands([0]), Capture(BLANK, "absent"), Capture(image(3), "copy")])
    gallery.set(name(20), site="north")
    gallery.rename(name(20), "a")
    gallery.erase(samples=[gallery.subject("a").samples[0].sample])
    records = Gallery(path).audit(since=start)
    assert facts(records) == [
        ("identify", "match", name(1), None),
        ("identify", "no_match", None, None),
        ("identify", "error", None, None),
        ("verify", "no_match", name(2), None),
        ("verify", "unknown_subject", None, None),
        ("explain", "match", name(1), None),
        ("enroll", "enrolled", name(20), None),
        ("enroll", "already_there", name(0), None),
        ("enroll", "rejected", None, None),
        ("enroll", "duplicate", name(3), None),
        ("set", "changed", name(20), None),
        ("rename", "renamed", "a", name(20)),
        ("show", None, "a", None),
        ("erase", "sample", "a", None),
    ]
    assert {(record.key, record.user) for record in records} == {(None, getpass.getuser())}
    assert [record.gallery_version - version for record in records] == [0] * 6 + [1] * 4 + [2, 3, 3, 4]
    assert start <= datetime.fromisoformat(records[0].time) and gallery.audit(since=records[-1].time) == records[-1:]
    with pytest.raises(UsageError, match="not a time"):
        gallery.audit(since="01/03/2026")


def test_a_subject_is_followed_through_renames_and_erasure_keeps_only_the_facts(gallery, path, start):
    gallery.identify(image(1, 2))
    gallery.rename(name(1), "second-id")
    gallery.rename("second-id", "third-id")
    gallery.rename(name(2), name(1))  # the first ID is now another person's
    gallery.identify(hands([1, 2], (2,)))
    assert [r.subject for r in gallery.audit(subject="third-id", since=start)] == [
        name(1),
        "second-id",
        "third-id",
        "third-id",
    ]
    before = gallery.audit(since=start)
    gallery.erase("third-id")
    after = gallery.audit(since=start)
    assert [(r.time, r.operation, r.decision) for r in after[:-1]] == [
        (r.time, r.operation, r.decision) for r in before
    ]
    assert [(r.subject, r.other) for r in after if r.subject or r.other] == [(name(1), name(2)), (name(1), None)]
    assert facts(after[-1:]) == [("erase", "subject", None, None)] and gallery.audit(subject="third-id") == []
    assert b"second-id" not in everything(path) and b"third-id" not in everything(path)


def test_a_replica_that_writes_after_an_erasure_leaves_no_id(gallery, path, start):
    with gallery._store.recorder._writing:
        gallery.identify(hands([1, 2], (2,)))
        Gallery(path).erase(name(1))
    assert facts(gallery.audit(since=start))[:2] == [
        ("identify", "match", None, None),
        ("identify", "match", name(2), None),
    ]
    assert name(1).encode() not in everything(path)


def test_an_erasure_waits_for_a_replica_that_is_writing(gallery, path, monkeypatch):
    own, checked, release = gallery._store.recorder.trail, threading.Event(), threading.Event()
    add = own.add
    monkeypatch.setattr(own, "add", lambda records: (checked.set(), release.wait(60), add(records)))
    gallery.identify(image(1, 2))
    (path / "audit/.killed.part").write_text(name(1))
    assert checked.wait(60)
    other = Gallery(path)
    outlast = other._store.recorder.trail.leases.outlast
    monkeypatch.setattr(
        other._store.recorder.trail.leases,
        "outlast",
        lambda *a: (threading.Timer(0.5, release.set).start(), outlast(*a)),
    )
    other.erase(name(1))
    assert release.is_set() and name(1).encode() not in everything(path)


KILLED = """
import os, sys, time
from tests.support import image
from veinray import Gallery
gallery = Gallery(sys.argv[1])
gallery.identify(image(1, 2))
if sys.argv[2] == "kill":
    time.sleep(1)
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(("end", "status"), [("kill", -signal.SIGKILL), ("exit", 0)])
def test_a_record_outlives_an_exit_at_once_and_a_kill_after_a_second(gallery, path, start, end, status):
    assert subprocess.run([sys.executable, "-c", KILLED, path, end], cwd=ROOT).returncode == status
    assert facts(gallery.audit(since=start)) == [("identify", "match", name(1), None)]


def test_many_writers_lose_and_repeat_nothing_while_files_are_merged(path, start, monkeypatch):
    monkeypatch.setattr(trail, "_MERGE_AT", 5)

    def write(writer):
        store = Gallery(path)._store
        for number in range(25):
            recording.record(store, "show", 0, name(0), f"{writer} {number}")
            store.recorder.flush()
            store.recorder.trail.tidy()

    with ThreadPoolExecutor(3) as threads:
        writes, seen = [threads.submit(write, writer) for writer in range(3)], set()
        while not all(job.done() for job in writes):
            now = [record.decision for record in Gallery(path).audit(since=start)]
            assert len(now) == len(set(now)) and seen <= set(now)
            seen = set(now)
    assert [job.result() for job in writes] and len(Gallery(path).audit(since=start)) == 75
    Gallery(path)._store.recorder.trail.tidy()
    assert len(list((path / "audit").iterdir())) <= 7


def test_records_expire_and_outlive_the_sweep(gallery, path, monkeypatch):
    settle_audit()
    for age in (400, 40, 4):
        monkeypatch.setattr(recording, "now", lambda age=age: trail.now() - age * trail.DAY)
        recording.record(gallery._store, "show", 0, name(0), f"{age} days old")
    gallery.index()
    assert [r.decision for r in gallery.audit()[:2]] == ["40 days old", "4 days old"] and gallery.audit_days() == 365
    assert b"400 days" not in everything(path) and b"40 days" in everything(path)
    gallery.set_audit_days(30)
    assert b"40 days" not in everything(path) and Gallery(path).audit()[0].decision == "4 days old"
    with pytest.raises(UsageError):
        gallery.set_audit_days(0)


def test_records_wait_while_storage_fails_and_damage_is_named(gallery, path, start, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write", lambda *_, **__: (_ for _ in ()).throw(GalleryError("no space left")))
        assert gallery.identify(image(1, 2))[0].subject == name(1)
        gallery.close()
    assert "no space left" in caplog.text
    assert facts(gallery.audit(since=start)) == [("identify", "match", name(1), None)]
    settle_audit()
    flip_byte(file := max((path / "audit").glob("*.parquet")), 1)
    assert file.name in gallery.check().problems[0]
