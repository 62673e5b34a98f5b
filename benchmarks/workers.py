"""What a second worker gains, and what Ray costs: python -m benchmarks.workers [IMAGES]"""

import json
import multiprocessing
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.processes import python
from benchmarks.report import duration, table
from veinray import Gallery, synth
from veinray.gallery.context import Context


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
    def bare(context, settings, *_, **__):
        BareProcesses.worker = context.worker(settings)
        yield BareProcesses()

    if workers is None:
        Context.pool = bare
    Gallery(path, workers=workers, address="local", progress=progress).enroll(manifest, modality="dorsal")
    Path(f"{path}.json").write_text(json.dumps(arrivals))


def measure(folder, manifest, workers):
    """The whole process's seconds, and images a second from the first batches' arrival to the last's."""
    path = f"{folder}/{workers}"
    cost = python("-c", f"from benchmarks.workers import enroll; enroll({path!r}, {str(manifest)!r}, {workers})")
    (start, _), *later = json.loads(Path(f"{path}.json").read_text())[1:]
    return cost.seconds, sum(count for _, count in later) / (later[-1][0] - start)


if __name__ == "__main__":
    images = int(sys.argv[1]) if sys.argv[1:] else 5000
    with tempfile.TemporaryDirectory() as folder:
        manifest, _ = synth(folder, modality="dorsal", subjects=images // 5, samples=5, seed=12)
        one, two, bare = (measure(folder, manifest, workers) for workers in (1, 2, None))
    runs = {"One Ray worker": one, "Two Ray workers": two, "Two bare processes": bare}
    rows = [(name, duration(whole), f"{rate:.1f}") for name, (whole, rate) in runs.items()]
    rows.append(("Two workers over one", f"{one[0] / two[0]:.2f}x", f"{two[1] / one[1]:.2f}x"))
    rows.append(("Ray's cost", f"{two[0] / bare[0] - 1:.1%}", f"{bare[1] / two[1] - 1:.1%}"))
    table(f"Enrolling {images:,} images", ["", "Whole process", "Images a second, once running"], rows)
