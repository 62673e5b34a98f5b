import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import ROOT, answers, hands, wait_until
from veinray import Gallery
from veinray.cluster import compute, runtime
from veinray.drafts import spreading
from veinray.errors import ClusterError, InputError
from veinray.settings import Settings
from veinray.templates.weights import load_small_weights
from veinray.workers.processes import ProcessPool
from veinray.workers.tasks import call_each


def pool():
    return ProcessPool(Settings.of("palm"), load_small_weights(), 2)


def refuse(text):
    raise InputError(text)


def test_child_processes_give_what_threads_do_and_are_gone_afterwards(dataset, gallery, tmp_path, monkeypatch):
    expected, before = answers(gallery.identify(dataset / "probes.csv")), set(psutil.Process().children())
    monkeypatch.setattr(compute, "_PROCESS_SECONDS", 0)
    monkeypatch.setattr(spreading, "_MIN_ROWS_TO_SEND", 0)  # so that they also merge, sample and index the segments
    monkeypatch.setattr(runtime, "cores", lambda: 2)
    monkeypatch.delattr(runtime, "ThreadPool")
    other = Gallery(tmp_path / "other")
    report = other.enroll([dataset / "enroll.csv", *hands([0])], modality="dorsal")  # the last is a repeat
    assert (report.enrolled, report.already_there) == (24, 1)
    assert answers(other.identify(dataset / "probes.csv")) == expected
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("job", "item", "error", "words"), [(refuse, "x", InputError, "x"), (os._exit, 7, ClusterError, "status 7")]
)
def test_a_workers_error_or_death_reaches_the_caller(job, item, error, words):
    with pool() as workers, pytest.raises(error, match=words):
        list(workers.map(call_each, [[item]], job, None))


def sleep_in_workers():
    with pool() as workers:
        list(workers.map(call_each, [[0], [0]], time.sleep, None))
        print(flush=True)
        list(workers.map(call_each, [[600], [600]], time.sleep, None))


def test_busy_workers_end_when_their_parent_is_killed():
    script = "from tests.workers.test_processes import *; sleep_in_workers()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        time.sleep(0.2)
        parent.kill()
    assert len(children) == 2
    wait_until(lambda: all(not own.is_running() or own.status() == "zombie" for own in children), 20)
