"""A crowd to hide real palms in: mirrored and warped real images, synthetic ones, then made-up templates."""

from dataclasses import replace
from datetime import UTC, datetime

import cv2
import numpy as np

from benchmarks import changes
from benchmarks.real import RUNTIME, RealSet, Sample
from veinray import Capture
from veinray.evaluation.trials import extract_probes
from veinray.kernels.arrays import unit_rows
from veinray.settings import Modality, Settings
from veinray.stages.extraction import region_of
from veinray.store.segments import label_table, make_table
from veinray.synthesis.capturing import captures

EACH = 3  # samples a subject


def mirrored(real: RealSet) -> list[Sample]:
    """Every subject, flipped each way and both. Its samples are from both sessions."""
    chosen = [c for c in real.captures("all") if c.name.endswith(("s1_04.jpg", "s1_05.jpg", "s2_06.jpg"))]
    samples = []
    for axis in (0, 1, -1):
        renamed = [replace(capture, subject=f"mirror {axis} of {capture.subject}") for capture in chosen]
        samples += real.changed(
            renamed,
            lambda image, random, axis=axis: changes.moved(
                cv2.flip(image, axis), random, 2, 0.01, 0.02, cv2.BORDER_REFLECT
            ),
        )
    return samples


def synthetic_regions(subjects: int, each: int, seed: int):
    """Each subject's number, with each of its ready regions."""
    raw = Settings.of("palm")
    return [
        (n, region_of(image, raw).standard) for n in range(subjects) for image in captures(Modality.PALM, seed, n, each)
    ]


def synthetic(real: RealSet, subjects: int) -> list[Sample]:
    drawn = [Capture(region, f"synthetic {n}") for n, region in synthetic_regions(subjects, EACH, 5)]
    return list(zip(drawn, extract_probes(RUNTIME, real.settings, drawn), strict=True))


class MadeUp:
    """Descriptors are Gaussian, with the donors' covariance between and within subjects. The rest is a patchwork."""

    def __init__(self, donors: list[Sample]):
        self.templates = np.array([probe.views[0] for _, probe in donors])
        grouped = unit_rows(self.templates["descriptor"].astype(np.float32)).reshape(-1, EACH, 7168)
        self.mean, centres = grouped.mean((0, 1)), grouped.mean(1)
        self.between, self.within = centres - self.mean, (grouped - centres[:, None]).reshape(-1, 7168)
        self.random, self.count = np.random.default_rng(0), 0

    def _gaussian(self, deviations, count):
        basis = deviations[self.random.choice(len(deviations), 384, replace=False)]
        return self.random.standard_normal((count, 384), np.float32) @ (basis / np.float32(384**0.5))

    def table(self, rows: int):
        random, made = self.random, np.empty(rows, self.templates.dtype)
        descriptors = self._gaussian(self.within, rows)
        descriptors += (self.mean + self._gaussian(self.between, -(-rows // EACH))).repeat(EACH, 0)[:rows]
        descriptors *= 255 / descriptors.max(1, keepdims=True)
        made["descriptor"] = descriptors.clip(0, 255, out=descriptors)
        for quarter in range(4):
            donors, band = random.integers(len(self.templates), size=rows), slice(64 * quarter, 64 * quarter + 64)
            for field in ("histograms", "centres"):
                made[field][:, band] = self.templates[field][donors, band]
            for field in ("ridges", "fine_ridges", "texture"):
                half = made[field].shape[1] // 2
                square = [slice(half * at, half * at + half) for at in divmod(quarter, 2)]
                made[field][:, *square] = self.templates[field][donors, *square]
        made["distribution"] = self.templates["distribution"][donors]
        self.count += 1
        now, hashes = datetime.now(UTC), random.bytes(16 * rows)
        subjects = (f"made up {self.count}-{row // EACH}" for row in range(rows))
        labels = [
            (hashes[16 * row : 16 * row + 16], s, None, None, f"/images/{s}/{row}.png", 1.0, now)
            for row, s in enumerate(subjects)
        ]
        return make_table(label_table(labels), made)
