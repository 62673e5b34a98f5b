"""Error rates as ISO/IEC 19795-1 defines them. A score at or above the threshold is accepted."""

from collections.abc import Callable

import numpy as np

from veinray.kernels.arrays import Array
from veinray.results import Estimate

_RESAMPLES = 200
_Z = 1.96  # 95%


class Tradeoff:
    """False accepts against false rejects, at every threshold. Scores of minus infinity are never accepted."""

    def __init__(self, genuine: Array, impostor: Array) -> None:
        scores = np.concatenate([genuine, impostor])
        self._order = np.argsort(-scores, kind="stable")
        self._genuine = self._order < len(genuine)
        ranked = scores[self._order]
        self._steps = np.flatnonzero(np.r_[ranked[1:] != ranked[:-1], True] & np.isfinite(ranked))

    def curve(self, weights: Array | None = None) -> tuple[Array, Array]:
        """FAR and FRR as the threshold falls from infinity. `weights` list the genuine scores' first."""
        weight = np.ones(len(self._order)) if weights is None else weights[self._order]
        accepted, false = np.cumsum(weight * self._genuine), np.cumsum(weight * ~self._genuine)
        return np.r_[0, false[self._steps] / max(false[-1], 1)], np.r_[
            1, 1 - accepted[self._steps] / max(accepted[-1], 1)
        ]


def equal_error_rate(far: Array, frr: Array) -> float:
    """The rate at which FAR equals FRR, by interpolation."""
    return float(np.interp(0, far - frr, frr))


def frr_at(far: Array, frr: Array, limit: float) -> float:
    """The least FRR whose FAR is at most `limit`."""
    return float(frr[far <= limit * (1 + 1e-9)].min())  # sums of weights are rounded


def far_at_zero_frr(far: Array, frr: Array) -> float:
    return float(far[frr <= 0].min(initial=1))


def with_intervals(measure: Callable[[Array], dict[str, float]], subjects: int, trials: int) -> dict[str, Estimate]:
    """95% intervals for rates. `measure` is given how many times to count each subject.

    One subject's trials fail together, so subjects are resampled. A bootstrap of no errors has no width, so each
    interval also covers Wilson's for that many trials.
    """
    random = np.random.default_rng(0)
    values = measure(np.ones(subjects))
    draws = [
        measure(np.bincount(random.integers(subjects, size=subjects), minlength=subjects)) for _ in range(_RESAMPLES)
    ]
    estimates = {}
    for name, value in values.items():
        low, high = np.quantile([draw[name] for draw in draws], [0.025, 0.975])
        least = wilson(value, trials)
        estimates[name] = Estimate(value, min(float(low), least.low), max(float(high), least.high))
    return estimates


def wilson(rate: float, trials: int) -> Estimate:
    centre = (rate + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
    half = _Z * (rate * (1 - rate) / trials + _Z**2 / (4 * trials**2)) ** 0.5 / (1 + _Z**2 / trials)
    return Estimate(rate, min(max(centre - half, 0), rate), max(min(centre + half, 1), rate))
