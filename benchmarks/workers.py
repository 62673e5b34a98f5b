"""What a second worker gains in a whole `veinray enroll`: python -m benchmarks.workers [IMAGES]"""

import os
import sys
import tempfile

from benchmarks.processes import veinray
from benchmarks.report import RATIOS, ratio, table
from veinray import synth

TARGET = 1.8


def seconds(manifest, workers: int, cores: int) -> float:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])  # which the command inherits
    try:
        with tempfile.TemporaryDirectory() as folder:
            return veinray("enroll", f"{folder}/g", manifest, "--modality", "dorsal", "--workers", workers).seconds
    finally:
        os.sched_setaffinity(0, allowed)


def measure(images: int = 10_000) -> tuple[float, float, float]:
    """The seconds of one worker on one core, of two on two, and of one with a core to spare, run back to back."""
    with tempfile.TemporaryDirectory() as folder:
        warm_up, _ = synth(f"{folder}/few", modality="dorsal", subjects=8, samples=5, seed=11)
        seconds(warm_up, 2, 2)  # so that no run compiles the kernels
        manifest, _ = synth(f"{folder}/all", modality="dorsal", subjects=images // 5, samples=5, seed=12)
        return seconds(manifest, 1, 1), seconds(manifest, 2, 2), seconds(manifest, 1, 2)


def rows(images: int = 10_000) -> list[tuple[str, ...]]:
    """For the table of targets."""
    alone, two, with_spare = measure(images)
    what = f"Two workers on two cores, whole process, {images:,} images"
    return [
        ratio(what, two, "one worker on one core", alone, TARGET),
        ratio(what, two, "one worker with a core to spare", with_spare, TARGET),
    ]


if __name__ == "__main__":
    table("A second worker", RATIOS, rows(*map(int, sys.argv[1:])))
