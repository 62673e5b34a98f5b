"""From the searches of an evaluation to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from veinray.decision.calibration import DEFAULT_FPIR
from veinray.evaluation.metrics import Tradeoff, equal_error_rate, far_at_zero_frr, frr_at, with_intervals
from veinray.evaluation.searches import FPIRS, RANKS, LabelledSearch
from veinray.kernels.arrays import Array
from veinray.results.evaluations import Estimate, OperatingPoint, RejectPoint

_SET_ASIDE = np.r_[0, 0.01, 0.02, np.arange(1, 11) / 20]  # at most these shares, for the error-against-reject curve


@dataclass(frozen=True)
class PairScores:
    """The 1:1 scores of some searches. A candidate has weight 1, and the sampled impostors stand for all others."""

    genuine: Array
    impostor: Array
    weights: Array  # the genuine scores' first
    searches: Array  # the search that each score came from, in the same order

    @staticmethod
    def of(searches: Sequence[LabelledSearch]) -> "PairScores":
        genuine = [
            (search.compared.scores[search.compared.subjects.index(mate.subject)], 1.0, at)
            for at, search in enumerate(searches)
            if (mate := search.compared.mate)
        ]
        listed, sampled = zip(*(search.impostor_scores() for search in searches), strict=True)
        unlisted = sum(search.impostors for search in searches) - sum(map(len, listed))
        impostor = [
            (score, weight, at)
            for lists, weight in ((listed, 1), (sampled, unlisted / max(sum(map(len, sampled)), 1)))
            for at, own in enumerate(lists)
            for score in own
        ]
        scores, weights, places = np.array(genuine + impostor).reshape(-1, 3).T
        return PairScores(scores[: len(genuine)], scores[len(genuine) :], weights, places.astype(int))

    @property
    def impostor_weights(self) -> Array:
        return self.weights[len(self.genuine) :]

    def det(self) -> tuple[Array, Array]:
        return Tradeoff(self.genuine, self.impostor).curve(self.weights)


def open_set(searches: Sequence[LabelledSearch]) -> Tradeoff:
    """FPIR against FNIR. Each search without its mate stands in for a stranger's."""
    return Tradeoff(np.array([s.mate_score for s in searches]), np.array([s.best_wrong for s in searches]))


def operating_points(searches: Sequence[LabelledSearch]) -> list[OperatingPoint]:
    subjects, points = [search.capture.subject or "" for search in searches], []
    for fpir in FPIRS:
        decided = [search.decided[fpir] for search in searches]
        threshold = round(float(np.mean([d.threshold for d in decided if d.threshold is not None])), 3)
        missed, named = [not d.accepted for d in decided], [d.stranger_named for d in decided]
        points.append(OperatingPoint(fpir, threshold, share_of(missed, subjects), share_of(named, subjects)))
    return points


def share_of(events: Sequence[bool], subjects: Sequence[str]) -> Estimate:
    """The share of searches in which something happened. `subjects` says whose each search is."""
    names, owners = np.unique(subjects, return_inverse=True)
    happened = np.array(events)
    return with_intervals(
        lambda counts: {"share": float(np.average(happened, weights=counts[owners]))}, len(names), len(events)
    )["share"]


def rates(searches: Sequence[LabelledSearch], pairs: PairScores) -> dict[str, Estimate]:
    subjects, owners = np.unique([search.capture.subject or "" for search in searches], return_inverse=True)
    verification, identification = Tradeoff(pairs.genuine, pairs.impostor), open_set(searches)
    shares: dict[str, Array] = {f"rank_{k}": np.array([s.rank <= k for s in searches]) for k in (1, 5, RANKS)}
    shares["shortlist_recall"] = np.array([search.shortlisted for search in searches])
    shares["accepted"] = np.array([search.decided[DEFAULT_FPIR].accepted for search in searches])
    shares["false_positives"] = np.array([search.decided[DEFAULT_FPIR].stranger_named for search in searches])

    def rates_of(counts: Array) -> dict[str, float]:
        far, frr = verification.curve(counts[owners][pairs.searches] * pairs.weights)
        fpir, fnir = identification.curve(np.tile(counts[owners], 2))
        return (
            {name: float(np.average(share, weights=counts[owners])) for name, share in shares.items()}
            | {f"fnir_at_fpir_{limit}": frr_at(fpir, fnir, limit) for limit in FPIRS}
            | {
                "eer": equal_error_rate(far, frr),
                "frr_at_zero_far": frr_at(far, frr, 0),
                "far_at_zero_frr": far_at_zero_frr(far, frr),
            }
        )

    return with_intervals(rates_of, len(subjects), len(searches))


def error_against_reject(searches: Sequence[LabelledSearch], qualities: dict[str, float | None]) -> list[RejectPoint]:
    """Among the searches that have a mate to compare. `qualities` are those of the enrolled samples."""
    mated = [(search, search.compared.mate) for search in searches if search.compared.mate]
    missed = np.array([not search.decided[DEFAULT_FPIR].accepted for search, _ in mated])
    probes = np.array([search.found.quality for search, _ in mated], float)
    mates = np.array([qualities[mate.sample] for _, mate in mated], float)
    return reject_curve("probe", probes, missed) + reject_curve("pair", np.minimum(probes, mates), missed)


def reject_curve(quality_of: Literal["probe", "pair"], quality: Array, missed: Array) -> list[RejectPoint]:
    """Each point is a limit that a station could apply, so equal qualities are kept or set aside together."""
    limits = np.unique(np.sort(quality)[(_SET_ASIDE * len(quality)).astype(int)])
    return [
        RejectPoint(quality_of, limit, float(np.mean(quality < limit)), float(missed[quality >= limit].mean()))
        for limit in limits.tolist()
    ]
