"""Collecting impostor scores from a gallery's own samples, each searched as if its subject were a stranger.

An encoder makes the samples that it was fitted on look more distinct than any stranger is. So the probes here
always come from subjects that the encoder in use has not seen.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from veinray.decision.calibration import Calibration
from veinray.decision.duplicates import repeated_subjects
from veinray.decision.fusion import fit_fusion
from veinray.decision.tail import KEPT, with_tail
from veinray.index.cache import SegmentCache, build_cache, owner_keys
from veinray.index.encoder import Encoder
from veinray.kernels.arrays import Array
from veinray.kernels.threads import cores, ordered_map
from veinray.search.cascade import Cascade
from veinray.search.comparison import compare_entries
from veinray.search.shard import Shard
from veinray.search.shards import OneShard
from veinray.settings import Settings
from veinray.stages.catalogue import PARTS, stages_of
from veinray.stages.ridges import Ridges
from veinray.stages.stage import Step

SEARCHES = 400
_FOLDS = 5
_MIN_SUBJECTS = 3  # to leave one out and still have a pair
_RANDOM_PAIRS = 1500
_WORTH_REFINING, _SAME_HAND = 4, 8  # in deviations by the priors, which no impostor has been seen to reach
_PAIRS_EACH = 10  # of those for one probe


@dataclass(frozen=True)
class Trial:
    """Probes to search a shard with, each with its own subject left out."""

    shard: Shard
    probes: Array  # (n, 1): the threshold allows for a second view as it does for more templates
    owners: Array


def repeats(templates: Array, subjects: Array, settings: Settings) -> Array:
    """Which of these templates' subjects, numbered from 0, have another's hand. Nothing is fitted on them yet."""
    firsts = templates[subjects.searchsorted(np.arange(subjects[-1] + 1))]
    if not settings.ridges or len(firsts) < _MIN_SUBJECTS:
        return np.zeros(len(firsts), bool)
    one = np.zeros(1, int)  # a fit on one sample is nearly no fit, and gives appearance no weight
    encoder = Encoder(settings).fitted(firsts[:1], one, one)
    prior, entries = fit_fusion(encoder.stages, np.empty(0, PARTS), 1), encoder.encode(firsts)

    def same(subject: int, others: Array) -> Array:
        probe = encoder.probes(firsts[subject, None, None])[0]
        aligned = prior.standardise(compare_entries(encoder.stages, probe, entries[others], [Step.ALIGN])[0])
        matches = aligned[list(prior.means).index(Ridges.name)] > _WORTH_REFINING
        matches[matches] = prior.fuse(compare_entries(encoder.stages, probe, entries[others[matches]])[0]) > _SAME_HAND
        return matches

    return repeated_subjects(len(firsts), same)


def cross_fitted(
    encoder: Encoder, labels: pa.Table, templates: Array, subjects: Array, classes: Array, searches: int
) -> list[Trial]:
    """Split the subjects, numbered from 0, into folds; refit without a fold, and search the rest with it."""
    count = int(subjects.max()) + 1
    owners = owner_keys(labels["subject"].to_pylist())
    folds = []
    for fold in range(min(_FOLDS, count) if count >= _MIN_SUBJECTS else 0):
        held = subjects % _FOLDS == fold
        if len(probes := spread_over(subjects, held, searches)):
            folds.append((held, probes))
            searches -= len(probes)

    def trial(fold: tuple[Array, Array]) -> Trial:
        held, probes = fold
        rest = templates[~held]
        blind = encoder.fitted(rest, subjects[~held], classes[~held])
        entries = blind.encode(rest)
        cache = SegmentCache("", build_cache(labels.filter(~held), entries), len(entries), entries.dtype)
        return Trial(Shard([cache], encoder.settings), blind.probes(templates[probes, None]), owners[probes])

    return list(ordered_map(trial, folds, cores()))


def spread_over(subjects: Array, allowed: Array, count: int) -> Array:
    """Up to `count` allowed places in a list that is grouped by subject: everyone's first before anyone's second."""
    turn = np.arange(len(subjects)) - subjects.searchsorted(subjects)
    places = np.flatnonzero(allowed)
    return places[np.argsort(turn[places], kind="stable")[:count]]


def calibrate(trials: list[Trial], settings: Settings, subjects: int) -> Calibration:
    """With no trials, the prior."""
    calibration = fit_fusion(stages_of(settings), _random_pairs(trials), subjects)
    found, sizes = [], []
    for trial in trials:
        owners = trial.shard.owners
        cascade = Cascade(OneShard(trial.shard), settings, calibration, len(np.unique(owners)), len(owners))
        found += impostor_scores(cascade, trial.probes, trial.owners)
        sizes += [len(owners)] * len(trial.probes)
    return with_tail(calibration, found, float(np.mean(sizes or 1)), subjects, settings)


def impostor_scores(cascade: Cascade, probes: Array, owners: Array) -> list[Array]:
    """Each probe's few best scores among the subjects other than its own."""
    return [cascade.calibration.fuse(scored["parts"]) for scored in cascade.search(probes, KEPT, left_out=owners)]


def _random_pairs(trials: list[Trial]) -> Array:
    """The parts of impostor comparisons. Subjects are drawn by their keys, so where they are stored changes nothing."""
    random, work = np.random.default_rng(0), []
    for trial in trials:
        shard, subjects = trial.shard, np.unique(trial.shard.owners)
        count = min(len(subjects), max(2, _PAIRS_EACH * len(subjects) // len(shard.owners)))
        for at in range(min(len(trial.probes), _RANDOM_PAIRS // _PAIRS_EACH // len(trials))):
            drawn = random.choice(subjects, count, replace=False)
            work.append((shard, trial.probes[at], shard.rows_of(drawn[drawn != trial.owners[at]])))
    compared = ordered_map(lambda job: job[0].compare(*job[1:])["parts"], work, cores())
    return np.concatenate([np.empty(0, PARTS), *compared])
