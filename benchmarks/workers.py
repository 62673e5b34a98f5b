"""What a second worker gains, and what Ray costs: python -m benchmarks.workers [IMAGES]"""

import multiprocessing
import sys
import tempfile
from contextlib import contextmanager
from functools import partial

from benchmarks.processes import python, veinray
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


def enroll_bare(path, manifest):
    @contextmanager
    def pool(context, settings, *_, **__):
        BareProcesses.worker = context.worker(settings)
        yield BareProcesses()

    Context.pool = pool
    Gallery(path).enroll(manifest, modality="dorsal")


if __name__ == "__main__":
    images = int(sys.argv[1]) if sys.argv[1:] else 5000
    with tempfile.TemporaryDirectory() as folder:
        manifest, _ = synth(folder, modality="dorsal", subjects=images // 5, samples=5, seed=12)
        one, two = (
            veinray(
                "enroll", f"{folder}/{n}", manifest, "--modality", "dorsal", "--workers", n, "--address", "local"
            ).seconds
            for n in (1, 2)
        )
        bare = python("-c", f"from benchmarks.workers import *; enroll_bare('{folder}/bare', '{manifest}')").seconds
    rows = [
        ("One Ray worker", duration(one), ""),
        ("Two Ray workers", duration(two), f"{one / two:.2f} times one"),
        ("Two bare processes", duration(bare), f"Ray costs {two / bare - 1:.1%}"),
    ]
    table(f"`enroll` of {images:,} images, whole process", ["Workers", "Time", ""], rows)
