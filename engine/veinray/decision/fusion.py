"""Putting the stages' scores on one scale, from their priors and from a gallery's own impostor pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veinray.decision.calibration import Calibration
from veinray.kernels.arrays import Array
from veinray.stages.stage import Stage

_LEVEL, _DECAY = 3.8, 0.48  # of the impostors' tail before a gallery shows its own: a little above those measured
_CHANCE = 0.16  # likewise: above that of the smoothest sound images measured
_CHANCE_DEVIATIONS = 3.5  # above the middle of a gallery's own pairs
# The numbers of subjects at which the gallery counts as much as the prior.
_TRUST_MOMENTS = 3
_TRUST_APPEARANCE = 10  # descriptors and superpixels mean little until whitening and codebook have seen variety


def trust(subjects: int, half: int) -> float:
    """From 0 to 1: how far a gallery's own statistics replace a prior."""
    return subjects**2 / (subjects**2 + half**2)


def fit_fusion(stages: Sequence[Stage], pairs: Array, subjects: int) -> Calibration:
    """From the parts of random impostor pairs, of which there may be none. The tail is the prior's."""
    trusted = trust(subjects, _TRUST_MOMENTS) if len(pairs) else 0
    appearance = [stage.name for stage in stages if stage.appearance]
    minor = appearance if len(appearance) < len(stages) else []
    means, deviations, weights = {}, {}, {}
    for stage in stages:
        name, prior = stage.name, stage.prior
        # What is fitted for appearance changes too much with the gallery's size for a prior to help.
        share = 1 if trusted and (name in minor or not any(prior.weights)) else trusted
        middle, spread = _moments(pairs[name]) if trusted else (0, 0)
        means[name] = share * middle + (1 - share) * prior.mean
        deviations[name] = max(share * spread + (1 - share) * prior.deviation, prior.deviation / 20)
        say = (trust(subjects, _TRUST_APPEARANCE) if trusted else 0) if name in minor else 1
        weights[name] = [say * weight for weight in prior.weights]
    pruning = {stage.name: stage.prior.pruning for stage in stages if stage.prior.pruning}
    chance = _CHANCE
    if trusted and minor:
        middle, spread = _moments(pairs["chance"])
        chance += trust(subjects, _TRUST_APPEARANCE) * (middle + _CHANCE_DEVIATIONS * spread - chance)
    calibration = Calibration(means, deviations, [], pruning, appearance, chance, _LEVEL, _DECAY)

    mixes = []
    for column in dict.fromkeys(zip(*weights.values(), strict=True)):
        mix = dict(zip(weights, column, strict=True))
        spread = _prior_spread(mix, minor)
        if trusted:
            spread += trusted * (_moments(replace(calibration, mixes=[mix]).fuse(pairs))[1] - spread)
        mixes.append({name: weight / spread for name, weight in mix.items()})
    return replace(calibration, mixes=mixes)


def _prior_spread(mix: dict[str, float], minor: list[str]) -> float:
    """Of a weighted sum of standardised parts. Ridges at two scales see the same veins, and correlate by about half."""
    ridges = [weight for name, weight in mix.items() if name not in minor]
    return float(np.sqrt(sum(weight**2 for weight in mix.values()) + (sum(ridges) ** 2 - np.dot(ridges, ridges)) / 2))


def _moments(values: Array) -> tuple[float, float]:
    """The mean and deviation of a normal law, by quantiles, since duplicates would inflate a variance."""
    low, middle, high = np.quantile(values.astype(float), [0.1587, 0.5, 0.8413]).tolist()
    return middle, (high - low) / 2
