"""The driver's own CPU time and memory in a large enrolment: python -m benchmarks.driver [TEMPLATES ...]

The manifest, Ray's actors, the segments, the caches and the commits are real. Extraction is a stand-in that reads no
image, so two workers keep up the pace of dozens. Its templates are made up and lack the ridge maps, to spare the disk;
only the fit reads any in the driver.
"""

import hashlib
import multiprocessing
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.first_release import empty_gallery
from benchmarks.report import duration, table
from veinray import Gallery
from veinray.cluster import bulk
from veinray.cluster.connection import connect
from veinray.drafts import fitting, preparation
from veinray.gallery import enrolment
from veinray.settings import Settings
from veinray.stages.catalogue import template_type
from veinray.workers import enrolling

TARGET = 30e-6  # seconds for each template
SAMPLES = 3  # of each subject. The manifest lists everyone's first, then everyone's second, which is the harder order.
_DEFAULT = Settings.of("palm", cropped=True)
SETTINGS = replace(_DEFAULT, ridges=False, superpixels=replace(_DEFAULT.superpixels, grid=4))


@dataclass(frozen=True)
class Figures:
    templates: int
    each: float  # CPU seconds of all the driver's threads for each template, without the fits and the start
    fits: float  # CPU seconds of fitting and calibrating, which have a cap on their samples
    start: float  # CPU seconds of imports, and of starting Ray
    commits: int
    at_start: float  # GB of private memory
    peak: float  # outside the fits
    peak_in_fits: float


def made_up(regions, settings, network):
    random, templates = np.random.default_rng(), np.zeros(len(regions), template_type(settings))
    templates["descriptor"][:, :448] = random.integers(0, 4, (len(regions), 448), np.uint8) * 80
    for field in ("histograms", "centres"):
        templates[field] = random.integers(0, 4, templates[field].shape, np.uint8)
    templates["distribution"] = 1 / 16
    return templates


def stand_in_batch(worker, batch, order):
    with patch.multiple(
        enrolling,
        read_capture=lambda capture: capture.path.encode(),
        content_hash=lambda path: hashlib.md5(path).digest(),
        find_usable_region=lambda pixels, settings: (None, 1.0),
        extract=made_up,
    ):
        return enrolling.enrol_batch(worker, batch, order)


def private_gigabytes():
    """Mapped files are the system's to keep or drop."""
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e9


class Meter:
    """Counts the process's CPU time and peak memory, by whether it is fitting."""

    def __init__(self):
        self.seconds, self.peaks = [0.0, 0.0], [0.0, 0.0]
        self._fitting, self._since, self._own = False, time.process_time(), 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def switch(self, fitting):
        now = time.process_time() - self._own
        self.seconds[self._fitting] += now - self._since
        before, self._fitting, self._since = self._fitting, fitting, now
        return before

    def counted(self, function, fitting):
        def wrapped(*arguments, **options):
            before = self.switch(fitting)
            try:
                return function(*arguments, **options)
            finally:
                self.switch(before)

        return wrapped

    def _watch(self):
        while True:
            self.peaks[self._fitting] = max(self.peaks[self._fitting], private_gigabytes())
            self._own = time.thread_time()
            time.sleep(0.1)


def _enrol(folder, templates):
    """In a process of its own."""
    path = Path(folder, "gallery")
    empty_gallery(path, SETTINGS)
    connect("local")
    start, at_start, meter = time.process_time(), private_gigabytes(), Meter()
    bulk.enrol_batch = stand_in_batch
    enrolment._TURNS_BEFORE_FIT = enrolment._TURNS_WORTH_A_FIT = 0  # commit all along, as a run of hours does
    for name in ("refit", "recalibrate"):
        setattr(preparation, name, meter.counted(getattr(preparation, name), fitting=True))
    # These parts of a fit grow with the gallery, so they count for each template.
    for owner, name in ((fitting, "build_caches"), (fitting, "read_templates"), (fitting.SubjectRows, "of")):
        setattr(owner, name, meter.counted(getattr(owner, name), fitting=False))
    report = Gallery(path, address="local").enroll(Path(folder, "enroll.csv"))
    meter.switch(False)
    info = Gallery(path).info()
    assert report.enrolled == info.templates == templates and info.subjects == -(-templates // SAMPLES)
    outside, fits = meter.seconds
    return Figures(templates, outside / templates, fits, start, info.version, at_start, *meter.peaks)


def measure(templates=100_000) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/enroll.csv", "w") as manifest:
            print("path,subject,instance,session", file=manifest)
            for session, subject in (divmod(row, -(-templates // SAMPLES)) for row in range(templates)):
                print(f"images/{subject:09}/session-{session}.png,person-{subject:09},left,{session}", file=manifest)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_enrol, folder, templates).result()


def row(templates=100_000) -> tuple[str, ...]:
    """For the table of targets."""
    each = measure(templates).each
    what = f"The driver's CPU time for each of {templates:,} templates, with stand-in extraction and without the fit"
    return what, duration(each), "", "", "", f"at most {duration(TARGET)}" + (", **missed**" if each > TARGET else "")


if __name__ == "__main__":
    from benchmarks.driver import measure  # by its module's name, so that other processes can import the stand-ins

    header = ["Templates", "Commits", "CPU for each", "Fits", "Start", "Memory at the start", "Peak", "Peak in a fit"]
    table(
        "The driver",
        [*header, "Growth for each"],
        (
            (
                f"{f.templates:,}",
                f.commits,
                *map(duration, (f.each, f.fits, f.start)),
                *(f"{gigabytes:.2f} GB" for gigabytes in (f.at_start, f.peak, f.peak_in_fits)),
                f"{(f.peak - f.at_start) * 1e9 / f.templates:,.0f} bytes",
            )
            for f in map(measure, map(int, sys.argv[1:] or (100_000, 1_000_000)))
        ),
    )
