"""Searching a scratch gallery with labelled probes, and keeping what the measures need from each search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from veinray.decision.calibration import DEFAULT_FPIR
from veinray.evaluation.trials import Comparisons, Extracted, ScratchGallery
from veinray.inputs.capture import Capture
from veinray.kernels.threads import chunks
from veinray.results import Candidate, Identification
from veinray.workers.tasks import Probe

RANKS = 10  # candidates in a search, as `identify` lists by default
FPIRS = (0.001, 0.01, 0.1)
# Random impostor pairs in a whole evaluation. They only need to show the bulk of the distribution, because each
# search's candidates give its upper tail.
_IMPOSTOR_PAIRS = 5000
_LEAST_IMPOSTORS = 2  # for each probe
_BATCH = 256  # searches between updates of the progress display


@dataclass(frozen=True)
class Decided:
    """What `identify` makes of a search at one FPIR."""

    threshold: float | None  # None if the probe was rejected
    accepted: bool  # the decision is `match`, with the right subject
    stranger_named: bool  # with the probe's subject left out, it is `match` or `ambiguous`


@dataclass(frozen=True)
class LabelledSearch:
    """A search with one image whose subject is known."""

    capture: Capture
    found: Identification
    decided: dict[float, Decided]  # by FPIR
    compared: Comparisons
    impostors: int  # the other subjects in the gallery; 0 if the probe was rejected
    shortlisted: bool  # whether the mate passed the first step
    rank: float  # of the mate among the candidates; infinite if it is not one
    full_rank: int | None  # beyond the list, by exhaustive search; None if there is no mate to compare

    @property
    def mate_score(self) -> float:
        """Minus infinity unless the mate is at rank 1."""
        return self.found.candidates[0].score if self.rank == 1 else -np.inf

    @property
    def wrong_candidates(self) -> list[Candidate]:
        return [candidate for candidate in self.found.candidates if candidate.subject != self.capture.subject]

    @property
    def best_wrong(self) -> float:
        return max((candidate.score for candidate in self.wrong_candidates), default=-np.inf)

    def impostor_scores(self) -> tuple[list[float], list[float]]:
        """Those of the wrong candidates, and those of the sampled impostors that are not candidates."""
        scores = dict(zip(self.compared.subjects, self.compared.scores.tolist(), strict=True))
        scores.pop(self.capture.subject or "", None)
        listed = [scores.pop(candidate.subject, candidate.score) for candidate in self.wrong_candidates]
        return listed, list(scores.values())


def search_all(gallery: ScratchGallery, asked: Sequence[Extracted], total: int) -> Iterator[LabelledSearch]:
    """`total` counts the searches of the whole evaluation, which share the sampled impostor pairs."""
    mates, probes = [capture.subject or "" for capture, _ in asked], [probe for _, probe in asked]
    answers = (found for batch in chunks(probes, _BATCH) for found in gallery.identify(batch, RANKS, DEFAULT_FPIR))
    comparisons = list(gallery.compare(probes, mates, max(_IMPOSTOR_PAIRS // total, _LEAST_IMPOSTORS)))
    for (capture, probe), mate, found, compared in zip(asked, mates, answers, comparisons, strict=True):
        names = [candidate.subject for candidate in found.candidates]
        rank = full_rank = names.index(mate) + 1 if mate in names else None
        if rank is None and compared.mate:
            (everyone,) = gallery.identify([probe], len(gallery.subjects), DEFAULT_FPIR, exhaustive=True)
            full_rank = max([c.subject for c in everyone.candidates].index(mate), len(names)) + 1
        yield LabelledSearch(
            capture=capture,
            found=found,
            decided=_decide(gallery, probe, mate, found.candidates),
            compared=compared,
            impostors=0 if probe.views is None else len(gallery.subjects) - bool(compared.mate),
            shortlisted=mate in names or gallery.is_shortlisted(probe, mate),
            rank=rank or np.inf,
            full_rank=full_rank,
        )


def _decide(gallery: ScratchGallery, probe: Probe, mate: str, candidates: list[Candidate]) -> dict[float, Decided]:
    decide, others = gallery.decider([probe]), [c for c in candidates if c.subject != mate]
    decided = {}
    for fpir in FPIRS:
        mated, stranger = decide([candidates], fpir), decide([others], fpir)
        accepted = mated.decision == "match" and mated.candidates[0].subject == mate
        decided[fpir] = Decided(mated.threshold, accepted, stranger.decision in ("match", "ambiguous"))
    return decided
