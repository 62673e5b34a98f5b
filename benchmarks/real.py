"""The real sets. DATA holds a folder for each, with all.csv, enroll3.csv, enroll1.csv and probes.csv."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.first_release import as_first_release
from veinray.cluster.compute import Compute
from veinray.cluster.runtime import Runtime
from veinray.evaluation.trials import extract_probes
from veinray.inputs.capture import Capture
from veinray.inputs.images import read_image
from veinray.inputs.sources import Captures
from veinray.results import Identification
from veinray.settings import EXTRACTOR_VERSION, Settings
from veinray.workers.tasks import Probe

MAIN = ("dorsal", "palm", "finger")
RAW = ("finger-raw", "finger-lab", "finger-homemade", "palm-raw", "palm-poses")
RUNTIME = Runtime(Compute(workers=0))

Sample = tuple[Capture, Probe]


@dataclass(frozen=True)
class RealSet:
    data: Path
    name: str
    profile: str = "default"
    extractor: int = EXTRACTOR_VERSION
    framed: bool = False  # its ready regions are to be laid on frames, and so become raw captures

    @property
    def settings(self) -> Settings:
        cropped = self.name in ("palm", "finger") and not self.framed
        settings = Settings.of(self.name.partition("-")[0], cropped, self.profile)
        return as_first_release(settings) if self.extractor == 1 else settings

    def captures(self, manifest: str) -> list[Capture]:
        return list(Captures(self.data / self.name / f"{manifest}.csv", labelled=True))

    def mates(self, most: int) -> list[Capture]:
        """About so many probes of the enrolled subjects, evenly spread."""
        enrolled = {capture.subject for capture in self.captures("enroll1")}
        probes = [capture for capture in self.captures("probes") if capture.subject in enrolled]
        return probes[:: -(-len(probes) // most)]

    def by_subject(self) -> dict[str, list[Capture]]:
        own = defaultdict(list)
        for capture in self.captures("all"):
            own[capture.subject].append(capture)
        return own

    def samples(self, manifest: str) -> list[Sample]:
        return self.extracted(self.captures(manifest))

    def extracted(self, captures: Sequence[Capture]) -> list[Sample]:
        """Each file is extracted once."""
        known = _known(self)
        if new := [capture for capture in captures if capture.path not in known]:
            known |= zip((capture.path for capture in new), extract_probes(RUNTIME, self.settings, new), strict=True)
        return [(capture, known[capture.path]) for capture in captures]

    def changed(self, captures: Sequence[Capture], change: Callable) -> list[Sample]:
        """With `change(pixels, random)` applied to each image."""
        random = np.random.default_rng(0)
        altered = [replace(capture, image=change(read_image(capture.image), random)) for capture in captures]
        return list(zip(captures, extract_probes(RUNTIME, self.settings, altered), strict=True))


@cache
def _known(_: RealSet) -> dict[str, Probe]:
    return {}


@dataclass(frozen=True)
class Rates:
    """In percent, but for the counts. FNIR is at the threshold that 1% of searches' best wrong candidates exceed."""

    rank1: float
    fnir: float
    accepted: float
    false: int
    mated: int
    strangers: int

    @staticmethod
    def of(found: Sequence[Identification], probes: Sequence[Sample], enrolled: set[str]) -> "Rates":
        pairs = [(record, capture.subject) for record, (capture, _) in zip(found, probes, strict=True)]
        mated = sum(truth in enrolled for _, truth in pairs)
        hits = np.array(
            [r.candidates[0].score for r, truth in pairs if r.candidates and r.candidates[0].subject == truth]
        )
        wrong = sorted(
            max((c.score for c in r.candidates if c.subject != truth), default=-np.inf) for r, truth in pairs
        )
        percent = 100 / max(mated, 1)
        return Rates(
            len(hits) * percent,
            100 - (hits > wrong[-1 - len(wrong) // 100]).sum() * percent,
            sum(record.subject == truth for record, truth in pairs) * percent,
            sum(record.subject not in (None, truth) for record, truth in pairs),
            mated,
            len(pairs) - mated,
        )

    @property
    def right(self) -> int:
        return round(self.accepted * self.mated / 100)

    def __str__(self) -> str:
        return f"{self.rank1:.1f} / {abs(self.fnir):.1f}"


def search(gallery, probes: Sequence[Sample], fpir: float = 0.001, exhaustive: bool = False) -> Rates:
    found = gallery.identify([probe for _, probe in probes], 10, fpir, exhaustive)
    return Rates.of(found, probes, set(gallery.subjects.values()))
