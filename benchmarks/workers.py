"""What a second worker gains, and what Ray costs: python -m benchmarks.workers [IMAGES]"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.processes import python
from benchmarks.report import duration, table
from veinray import Gallery, synth
from veinray.cluster.runtime import Runtime


class BareProcesses:
    """Forked processes in place of Ray's actors, with no retries. All else in the enrolment is the same."""

    size = 2
    worker = None

    def map(self, task, batches, shared, lost):
        with multiprocessing.get_context("fork").Pool(self.size) as pool:
            yield from pool.imap(partial(_run, task, shared), batches)


def _run(task, shared, batch):
    return task(BareProcesses.worker, batch, shared)


def enroll(path, manifest, workers):
    """In a process of its own. It leaves, beside the gallery, when each batch arrived."""
    arrivals = []

    @contextmanager
    def progress(label, total):
        yield lambda count: arrivals.append((time.perf_counter(), count))

    @contextmanager
    def bare(runtime, settings, *_, **__):
        BareProcesses.worker = runtime.worker(settings)
        yield BareProcesses()

    if workers is None:
        Runtime.pool = bare
    Gallery(path, workers=workers, address="local", progress=progress).enroll(manifest, modality="dorsal")
    Path(f"{path}.json").write_text(json.dumps(arrivals))


def measure(manifest, workers, cores):
    """The whole process's seconds, images a second from the first batches' arrival to the last's, and driver memory."""
    pin = f"import os; os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[:cores]})"
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/g"
        call = f"from benchmarks.workers import enroll; enroll({path!r}, {str(manifest)!r}, {workers})"
        cost = python("-c", f"{pin}; {call}")
        (start, _), *later = json.loads(Path(f"{path}.json").read_text())[1:]
    return cost.seconds, sum(count for _, count in later) / (later[-1][0] - start), cost.driver


ONE, SPARE, TWO, BARE = RUNS = {
    "One Ray worker, on one core": (1, 1),
    "One Ray worker, with a core to spare": (1, 2),
    "Two Ray workers, on two cores": (2, 2),
    "Two bare processes, on two cores": (None, 2),
}

if __name__ == "__main__":
    images, results = int(sys.argv[1]) if sys.argv[1:] else 5000, {name: [] for name in RUNS}
    with tempfile.TemporaryDirectory() as folder:
        manifest, _ = synth(folder, modality="dorsal", subjects=images // 5, samples=5, seed=12)
        for name in (TWO, BARE, ONE, SPARE, BARE, TWO):  # mirrored, so that a drift in the machine's speed cancels
            results[name].append(measure(manifest, *RUNS[name]))
            print(name, results[name][-1], file=sys.stderr)
    one, spare, two, bare = means = [np.mean(runs, axis=0) for runs in results.values()]
    rows = [(name, duration(whole), f"{rate:.1f}") for name, (whole, rate, _) in zip(RUNS, means, strict=True)]
    for name, single in (("Two workers over one on one core", one), ("Two workers over one with a spare core", spare)):
        rows.append((name, f"{single[0] / two[0]:.2f}x", f"{two[1] / single[1]:.2f}x"))
    rows.append(("Ray's cost", f"{two[0] / bare[0] - 1:.1%}", f"{bare[1] / two[1] - 1:.1%}"))
    table(f"Enrolling {images:,} images", ["", "Whole process", "Images a second, once running"], rows)
    print(f"\nThe driver's peak private memory, with two Ray workers: {two[2]:.2f} GB.")
