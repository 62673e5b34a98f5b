"""Fitting the upper tail of strangers' best scores, deaf to the duplicates that real galleries hold."""

import numpy as np

from veinray.kernels.arrays import Array

_TAIL = 0.4  # the share of searches whose best scores are fitted
_GAP = 5  # scales: an impostor leads the next by this much in one search of 150, and a duplicate nearly always
_SURPRISE = 0.2  # about how rarely all the searches together reach a score that is taken for a duplicate's
_LEAST_SCALE = 0.3  # scores are in standard deviations, and no tail has been seen to fall faster
_SECOND_BEST_QUARTILES = 1.03  # how many scales lie between the quartiles of a search's second-best score


def fit_tail(scores: Array) -> tuple[float, float]:
    """The location and scale of a Gumbel law for a search's best score, from each search's few best, best first.

    The best of many impostors follows this law if their tail is exponential. Real tails fall somewhat faster,
    so it errs toward a higher threshold where it extrapolates. Each search needs two scores; NaN pads the rest.
    """
    best = np.sort(_without_duplicates(scores))
    start = min(int((1 - _TAIL) * len(best)), len(best) - 2)
    # Match the tail's start and its mean to those of the law at the same ranks.
    expected = -np.log(-np.log((np.arange(len(best)) + 0.56) / (len(best) + 0.12)))
    scale = max((best[start + 1 :].mean() - best[start]) / (expected[start + 1 :].mean() - expected[start]), 1e-3)
    return float(best[start] - scale * expected[start]), float(scale)


def _without_duplicates(scores: Array) -> Array:
    """Each search's best score that is neither far above the next nor far above all other searches'.

    Second-best scores say what is far, since duplicates hardly move them.
    """
    low, middle, high = np.quantile(scores[:, 1], [0.25, 0.5, 0.75])
    scale = max((high - low) / _SECOND_BEST_QUARTILES, _LEAST_SCALE)
    apart = scores[:, :-1] - scores[:, 1:] > _GAP * scale
    apart |= (scores[:, :-1] > middle + scale * np.log(len(scores) / _SURPRISE)) & ~np.isnan(scores[:, 1:])
    return scores[np.arange(len(scores)), (apart * np.arange(1, scores.shape[1])).max(1)]
