"""From the searches of an evaluation to its figures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from veinray.errors import InputError
from veinray.evaluation.metrics import Tradeoff, equal_error_rate, far_at_zero_frr, frr_at, wilson, with_intervals
from veinray.evaluation.trials import Comparisons
from veinray.gallery.enrolment import rejection
from veinray.inputs.capture import Capture
from veinray.kernels.arrays import Array
from veinray.results import Evaluation, Identification
from veinray.settings import Settings
from veinray.workers.tasks import Probe

RANKS = 10
_FPIRS = (0.001, 0.01, 0.1)


@dataclass(frozen=True)
class Search:
    capture: Capture
    found: Identification
    compared: Comparisons
    rank: float  # of the mate among the candidates; infinite if it is not one
    full_rank: int | None  # beyond the list, by exhaustive search; None if the image was rejected

    @property
    def mate_score(self) -> float:
        """It counts only at rank 1."""
        return self.found.candidates[0].score if self.rank == 1 else -np.inf

    @property
    def best_wrong(self) -> float:
        return max((c.score for c in self.found.candidates if c.subject != self.capture.subject), default=-np.inf)


def measure(
    searches: list[Search], captures: list[Capture], probes: list[Probe], settings: Settings, protocol: str
) -> tuple[Evaluation, dict[str, Any]]:
    subjects, owners = np.unique([search.capture.subject or "" for search in searches], return_inverse=True)
    scores = np.concatenate([search.compared.scores for search in searches])
    mated = np.array([name == search.capture.subject for search in searches for name in search.compared.subjects], bool)
    if mated.all() or not mated.any():
        cause = next((f"; {probe.name}: {probe.problem}" for probe in probes if probe.problem), "")
        raise InputError(f"too few images could be used to give both genuine and impostor scores{cause}")
    score_owners = np.repeat(owners, [len(search.compared.scores) for search in searches])
    score_owners = np.r_[score_owners[mated], score_owners[~mated]]
    verification = Tradeoff(scores[mated], scores[~mated])
    identification = Tradeoff(np.array([s.mate_score for s in searches]), np.array([s.best_wrong for s in searches]))
    shares: dict[str, Array] = {f"rank_{k}": np.array([s.rank <= k for s in searches]) for k in (1, 5, RANKS)}
    shares["shortlist_recall"] = np.array([search.compared.shortlisted for search in searches])
    shares["accepted"] = np.array([search.found.subject == search.capture.subject for search in searches])
    shares["false_positives"] = np.array(
        [search.best_wrong >= (search.found.threshold or np.inf) for search in searches]
    )

    def rates_of(counts: Array) -> dict[str, float]:
        far, frr = verification.curve(counts[score_owners])
        fpir, fnir = identification.curve(np.tile(counts[owners], 2))
        return (
            {name: float(np.average(share, weights=counts[owners])) for name, share in shares.items()}
            | {f"fnir_at_fpir_{limit}": frr_at(fpir, fnir, limit) for limit in _FPIRS}
            | {
                "eer": equal_error_rate(far, frr),
                "frr_at_zero_far": frr_at(far, frr, 0),
                "far_at_zero_frr": far_at_zero_frr(far, frr),
            }
        )

    rates = with_intervals(rates_of, len(subjects), len(searches))
    rejections = [
        rejection(c, p.problem, p.code or "unreadable") for c, p in zip(captures, probes, strict=True) if p.problem
    ]
    rates["failure_to_acquire"] = wilson(len(rejections) / len(captures), len(captures))
    far, frr = verification.curve()
    evaluation = Evaluation(
        modality=str(settings.modality),
        profile=str(settings.profile),
        protocol=protocol,
        images=len(captures),
        subjects=len({capture.subject for capture in captures} - {None}),
        searches=len(searches),
        genuine_scores=int(mated.sum()),
        impostor_scores=int((~mated).sum()),
        rates=rates,
        lowest_perfect_rank=max(search.full_rank or 0 for search in searches),
        cmc=[float(np.mean([search.rank <= k for search in searches])) for k in range(1, RANKS + 1)],
        det=[[limit, frr_at(far, frr, limit)] for limit in np.geomspace(1 / (~mated).sum(), 1, 25).tolist()],
        rejections=rejections,
    )
    return evaluation, {
        "det": (far, frr),
        "open_set": identification.curve(),
        "genuine": scores[mated],
        "impostor": scores[~mated],
    }
