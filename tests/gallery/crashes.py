"""Kill enrolment, erasure and compaction at random moments: python -m tests.gallery.crashes [KILLS]"""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support import ROOT, contents, hands, image, name
from veinray import Gallery
from veinray.cluster import bulk
from veinray.errors import UnknownSubjectError
from veinray.gallery import enrolment

BEFORE = set(range(7))
OPERATIONS = {
    "enroll": (lambda gallery: gallery.enroll(hands(range(18))), set(range(18))),
    "erase": (lambda gallery: gallery.erase(name(1), name(4)), BEFORE - {1, 4}),
    "compact": (lambda gallery: gallery.index(), BEFORE),
}


def victim(operation, path):
    """It commits after every image, so that most moments fall in a commit."""
    patch = pytest.MonkeyPatch()  # which fails if a name is gone
    patch.setattr(enrolment, "_COMMIT_EVERY", 0)
    patch.setattr(bulk, "BATCH", 1)
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as rehearsal:
        for _ in range(2):
            copy = Gallery(shutil.copytree(path, tempfile.mktemp(dir=rehearsal)))
            start = time.perf_counter()
            OPERATIONS[operation][0](copy)
            seconds = time.perf_counter() - start
    print(seconds, flush=True)
    OPERATIONS[operation][0](Gallery(path))
    print("done", flush=True)


def run(folder, kills):
    """Returns how many kills fell inside an operation; those that came too late are repeated."""
    moments, landed = random.Random(0), 0
    for subject in BEFORE:
        Gallery(folder / "start").enroll(hands([subject]), modality="dorsal")
    for attempt in range(4 * kills):
        operation = list(OPERATIONS)[landed % 3]
        path = shutil.copytree(folder / "start", folder / str(attempt))
        with subprocess.Popen(
            [sys.executable, "-m", __spec__.name, operation, path], stdout=subprocess.PIPE, cwd=ROOT
        ) as process:
            time.sleep(moments.random() * float(process.stdout.readline()))
            process.kill()
            landed += not process.stdout.read() and process.wait() == -signal.SIGKILL
        recover(path, operation)
        shutil.rmtree(path)
        if landed == kills:
            break
    return landed


def recover(path, operation):
    (repeat, after), gallery = OPERATIONS[operation], Gallery(path)
    present = {int(sample.subject[-3:]) for sample in gallery.list()}
    assert BEFORE <= present <= after if operation == "enroll" else present in (BEFORE, after)
    assert all("erasure has not finished" in problem for problem in gallery.check().problems)
    assert gallery.identify(image(0, 1))[0].subject == name(0)
    try:
        result = repeat(gallery)
    except UnknownSubjectError:
        assert present == after
    if operation == "enroll":
        assert (result.already_there, result.enrolled) == (len(present), len(after - present))
    assert [sample.subject for sample in gallery.list()] == [name(subject) for subject in sorted(after)]
    assert gallery.check().whole and gallery._store.present() == gallery._store.snapshot().files()
    assert not any(name(subject).encode() in data for subject in BEFORE - after for data in contents(path).values())


if __name__ == "__main__":
    if len(sys.argv) == 3:
        victim(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            print(run(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 50), "kills, and nothing was lost")
