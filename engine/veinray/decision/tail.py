"""Fitting the upper tail of impostors' best scores, ignoring the duplicates that real galleries hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veinray.decision.calibration import REFERENCE_RATE, Calibration
from veinray.decision.fusion import trust
from veinray.kernels.arrays import Array
from veinray.settings import Settings

KEPT = 5  # subjects of each search, so that some remain when duplicates are set aside
_TAIL = 0.4  # the share of searches whose best scores are fitted
_GAP = 5  # scales: an impostor leads the next by this much in one search of 150, and a duplicate nearly always
_SURPRISE = 0.2  # about how rarely all the searches together reach a score that is taken for a duplicate's
_LEAST_SCALE = 0.3  # scores are in standard deviations, and no tail has been seen to fall faster
# A low threshold is the worse error, so the fit is raised by about its own uncertainty.
_LOCATION_MARGIN = 1.3  # over the root of the number of subjects
_SCALE_MARGIN = 1.15
_ROUNDS = 4
_TRUST = 14  # the number of subjects at which the gallery's own location counts as much as the prior
_TRUST_SCALE = 100  # likewise, of searches, for the scale, which is far noisier
_MOST_EACH = 3  # searches by one subject that count toward that


def with_tail(
    calibration: Calibration, found: Sequence[Array], templates: float, subjects: int, settings: Settings
) -> Calibration:
    """Its tail moved toward that of these searches' scores among so many templates, as far as `subjects` justify."""
    lists = [np.pad(scores, (0, KEPT - len(scores)), constant_values=np.nan) for scores in found if len(scores) > 1]
    # Blend where the evidence is, at the score that a stranger's best reaches, and carry that to the reference.
    reach = float(np.log(REFERENCE_RATE * templates))
    prior = np.array([calibration.level + calibration.decay * reach, calibration.decay])
    location, decay = fit_tail(np.array(lists).reshape(-1, KEPT), *prior)
    location = float(prior[0] + trust(subjects, _TRUST) * (location - prior[0]))
    decay = max(decay, _LEAST_SCALE)
    if lists and settings.reliance.margins:
        location, decay = location + _LOCATION_MARGIN / subjects**0.5, decay * _SCALE_MARGIN
    searches = min(len(lists), _MOST_EACH * subjects)
    decay = calibration.decay + searches / (searches + _TRUST_SCALE) * (decay - calibration.decay)
    return replace(calibration, level=location - decay * reach, decay=decay)


def fit_tail(scores: Array, location: float, scale: float) -> tuple[float, float]:
    """The location and scale of a Gumbel law for a search's best score, from each search's few best, best first.

    The best of many impostors follows this law if their tail is exponential. Real tails fall somewhat faster, so it
    errs toward a higher threshold where it extrapolates. It starts from a guess, and each round sets aside what the
    last fit makes implausible, so any number of duplicates can be among the scores. NaN pads the short lists.
    """
    for _ in range(_ROUNDS):
        best = np.sort(_without_duplicates(scores, location, max(scale, _LEAST_SCALE)))
        if len(best) < 3:
            break
        start = min(int((1 - _TAIL) * len(best)), len(best) - 2)
        # Match the tail's start and its mean to those of the law at the same ranks.
        expected = -np.log(-np.log((np.arange(len(best)) + 0.56) / (len(best) + 0.12)))
        scale = max((best[start + 1 :].mean() - best[start]) / (expected[start + 1 :].mean() - expected[start]), 1e-3)
        location = best[start] - scale * expected[start]
    return float(location), float(scale)


def _without_duplicates(scores: Array, location: float, scale: float) -> Array:
    """Each search's best score that is neither far above the next nor far above the law. Some searches have none."""
    apart = scores > location + scale * np.log(max(len(scores), 1) / _SURPRISE)
    apart[:, :-1] |= (scores[:, :-1] - scores[:, 1:] > _GAP * scale) & (scores[:, :-1] > location)
    first = (apart * np.arange(1, scores.shape[1] + 1)).max(1, initial=0)
    best = np.c_[scores, np.full(len(scores), np.nan)][np.arange(len(scores)), first]
    return best[~np.isnan(best)]
