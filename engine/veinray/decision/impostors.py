"""Calibrating from a gallery's own samples, each searched as if its subject were a stranger.

An encoder makes the samples that it was fitted on look more distinct than any stranger is. So the probes here
always come from subjects that the encoder in use has not seen.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from veinray.decision.calibration import REFERENCE_RATE, Calibration
from veinray.decision.priors import Prior, prior_for
from veinray.decision.tail import fit_tail
from veinray.index.cache import SegmentCache, build_cache, owner_keys
from veinray.index.encoder import Encoder
from veinray.kernels.arrays import Array
from veinray.search.cascade import Cascade
from veinray.search.shard import Shard
from veinray.search.shards import OneShard
from veinray.settings import Settings

_FOLDS = 5
_MIN_SUBJECTS = 3  # to leave one out and still have a pair
_RANDOM_PAIRS = 4000
SEARCHES = 600
KEPT = 5  # subjects of each search, so that some remain when duplicates are set aside

# The numbers of subjects at which the gallery counts as much as the prior.
_TRUST_MOMENTS = 3
_TRUST_FITTED_PARTS = 10  # descriptors and superpixels mean little until whitening and codebook have seen variety
_TRUST_TAIL = 14


@dataclass(frozen=True)
class Trial:
    """Probes to search a shard with, each with its own subject left out."""

    shard: Shard
    probes: Array
    owners: Array


def cross_fitted(
    encoder: Encoder, labels: pa.Table, templates: Array, subjects: Array, classes: Array, searches: int
) -> list[Trial]:
    """Split the subjects, numbered from 0, into folds; refit without a fold, and search the rest with it."""
    count = int(subjects.max()) + 1
    owners = owner_keys(labels["subject"].to_pylist())
    trials = []
    for fold in range(min(_FOLDS, count) if count >= _MIN_SUBJECTS else 0):
        held = subjects % _FOLDS == fold
        rest, probes = templates[~held], spread_over(subjects, held, searches)
        blind = encoder.fitted(rest, subjects[~held], classes[~held])
        entries = blind.encode(rest)
        cache = SegmentCache("", build_cache(labels.filter(~held), entries), len(entries), entries.dtype)
        trials.append(Trial(Shard([cache], encoder.settings), blind.encode(templates[probes]), owners[probes]))
        searches -= len(probes)
        if searches <= 0:
            break
    return trials


def spread_over(subjects: Array, allowed: Array, count: int) -> Array:
    """Up to `count` allowed places in a list that is grouped by subject: everyone's first before anyone's second."""
    turn = np.arange(len(subjects)) - subjects.searchsorted(subjects)
    places = np.flatnonzero(allowed)
    return places[np.argsort(turn[places], kind="stable")[:count]]


def calibrate(trials: list[Trial], settings: Settings, subjects: int) -> Calibration:
    calibration = _standardise(prior_for(settings), _random_pairs(trials), subjects)
    found, sizes = [], []
    for trial in trials:
        owners = trial.shard.owners
        cascade = Cascade(OneShard(trial.shard), settings, calibration, len(np.unique(owners)), len(owners))
        found += cascade.search(trial.probes, KEPT, left_out=trial.owners)
        sizes += [len(owners)] * len(trial.probes)
    return with_tail(calibration, found, float(np.mean(sizes or 1)), subjects)


def with_tail(calibration: Calibration, found: list[Array], templates: float, subjects: int) -> Calibration:
    """Its tail moved toward that of these searches among so many templates, as far as so many subjects justify."""
    lists = [calibration.fuse(scored["parts"]) for scored in found if len(scored) > 1]
    if len(lists) < 3:
        return calibration
    location, decay = fit_tail(np.array([np.pad(s, (0, KEPT - len(s)), constant_values=np.nan) for s in lists]))
    # Blend where the evidence is, at the score that a stranger's best reaches, and carry that to the reference.
    trust, reach = _trust(subjects, _TRUST_TAIL), float(np.log(REFERENCE_RATE * templates))
    location = trust * location + (1 - trust) * (calibration.level + calibration.decay * reach)
    decay = trust * decay + (1 - trust) * calibration.decay
    return replace(calibration, level=location - decay * reach, decay=decay)


def _trust(subjects: int, half: int) -> float:
    return subjects**2 / (subjects**2 + half**2)


def _random_pairs(trials: list[Trial]) -> Array:
    """The parts of impostor comparisons. Subjects are drawn by their keys, so where they are stored changes nothing."""
    random, parts = np.random.default_rng(0), [np.empty((0, 3), np.float32)]
    for trial in trials:
        owners = trial.shard.owners
        subjects = np.unique(owners)
        for at in range(min(len(trial.probes), _RANDOM_PAIRS // 20 // len(trials))):
            drawn = random.choice(
                subjects, min(len(subjects), max(2, 20 * len(subjects) // len(owners))), replace=False
            )
            rows = trial.shard.rows_of(drawn[drawn != trial.owners[at]])
            parts.append(trial.shard.compare(trial.probes[at], rows)["parts"])
    pairs = np.concatenate(parts).astype(np.float64)
    return pairs[np.lexsort(pairs.T)]


def _standardise(prior: Prior, pairs: Array, subjects: int) -> Calibration:
    means, deviations, weights = np.array(prior.means), np.array(prior.deviations), np.array(prior.weights)
    trust = _trust(subjects, _TRUST_MOMENTS) if len(pairs) else 0
    if weights[2]:
        weights[:2] *= _trust(subjects, _TRUST_FITTED_PARTS) if trust else 0
    spread = float(np.linalg.norm(weights))
    if trust:
        # The fitted parts change too much with the gallery's size for a prior to help, where they are not alone.
        share = np.array([1, 1 if weights[2] else trust, trust])
        low, middle, high = np.quantile(pairs, [0.1587, 0.5, 0.8413], axis=0)  # duplicates would inflate a variance
        means = share * middle + (1 - share) * means
        deviations = np.maximum(share * (high - low) / 2 + (1 - share) * deviations, deviations / 20)
        fused = np.quantile(pairs / deviations @ weights, [0.1587, 0.8413])
        spread = trust * float(fused[1] - fused[0]) / 2 + (1 - trust) * spread
    gains, pruning = weights / deviations / spread, np.array(prior.pruning) / deviations[:2]
    return Calibration(means.tolist(), gains.tolist(), pruning.tolist(), prior.level, prior.decay)
