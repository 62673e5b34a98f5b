"""Fitting the upper tail of strangers' best scores, deaf to the duplicates that real galleries hold."""

import numpy as np

from veinray.arrays import Array

_TAIL = 0.4  # the share of searches whose best scores are fitted
_SURPRISE = 0.03  # a score that all searches together would reach this rarely is the same person twice


def fit_tail(scores: Array) -> tuple[float, float]:
    """The location and scale of a Gumbel law for a search's best score, from each search's few best, best first.

    The best of many impostors follows this law if their tail is exponential. Real tails fall somewhat faster,
    so it errs toward a higher threshold where it extrapolates.
    """
    low, high = np.quantile(scores[:, 0], [0.2, 0.65])  # duplicates would have to be a third of all to move these
    scale = max((high - low) / (_reduced(0.65) - _reduced(0.2)), 1e-3)
    location = high - scale * _reduced(0.65)
    for _ in range(3):
        ceiling = location + scale * np.log(len(scores) / _SURPRISE)
        best = np.sort(np.where(scores < ceiling, scores, -np.inf).max(1))
        best = best[np.isfinite(best)]
        count = max(int(_TAIL * len(best)), 2)
        if len(best) <= count:
            break
        # Match the tail's mean and its start to those of the law at the same ranks.
        expected = _reduced((np.arange(len(best)) + 0.56) / (len(best) + 0.12))
        scale = max((best[-count:].mean() - best[-count - 1]) / (expected[-count:].mean() - expected[-count - 1]), 1e-3)
        location = best[-count - 1] - scale * expected[-count - 1]
    return float(location), float(scale)


def _reduced(share: Array | float) -> Array:
    return -np.log(-np.log(share))
