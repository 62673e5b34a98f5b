"""What a score means: how the parts are fused, and how rarely a stranger reaches a given score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veinray.results import Candidate, Parts

DEFAULT_FPIR = 0.001
DEFAULT_FMR = 0.0001
FALSE_PAIRS = 0.1  # expected in a whole run of dedupe
REFERENCE_RATE = 0.001
LEAST_RATE = 1e-15  # far beyond what any gallery can show, and well within floating point

_SHARP = 0.44  # the most blur that a sound image has. Two with more show only broad shading, which strangers share.
_CHANCE_POWER = 3  # 1 would only undo the chance correlation, and blurred strangers share their large creases too
# Poor images can agree at one scale, and mates agree at all. So no part may lead the other ridge stages' best by more
_LEAD = 2  # deviations,
_SURE, _SURE_GAIN = 3, 2  # except that a ridge stage may gain so many more for each by which they exceed this


class _Table(NamedTuple):
    """A calibration as arrays with a row for each stage, since a search fuses a few scores many times."""

    means: NDArray[Any]
    deviations: NDArray[Any]
    mixes: NDArray[Any]
    veins: NDArray[Any]  # the rows of the ridge stages, coarsest first
    others: NDArray[Any]  # for each stage and each of those: 0, or NaN for itself
    gains: NDArray[Any]


@dataclass(frozen=True)
class Calibration:
    """A stranger exceeds `level` against one template with chance REFERENCE_RATE, and e times less for each `decay`.

    The dictionaries are keyed by stage. Weights apply to a part once it is standardised.
    """

    means: dict[str, float]  # of impostors' parts
    deviations: dict[str, float]
    mixes: list[dict[str, float]]  # the score is the best of these weighted sums, each of which has deviation 1
    pruning: dict[str, float]  # the weights when choosing what to align
    appearance: list[str]  # the stages that may not outrun the others, since they score poor images alike
    chance: float  # the most chance correlation that sound images have; above it, the coarse ridges count less
    level: float
    decay: float

    def standardise(self, parts: NDArray[Any]) -> NDArray[Any]:
        """(stages, ...): each part in deviations above a typical impostor's, or NaN if its stage has not run."""
        table, flat = self._table, parts.reshape(-1)
        scores = np.array([flat[name] for name in self.means], float)
        if len(table.veins):
            scores[table.veins] *= np.fmin((1 - flat["blur"]) / (1 - _SHARP), 1) ** 2
            scores[table.veins[0]] *= (self.chance / np.fmax(flat["chance"], self.chance)) ** _CHANCE_POWER
        scores = (scores - table.means) / table.deviations
        if len(table.veins):
            support = np.fmax.reduce(scores[table.veins] + table.others, 1)
            limits = support + _LEAD + table.gains * np.maximum(support - _SURE, 0)
            scores = np.where(scores > limits, limits, scores)
        return scores.reshape(len(scores), *parts.shape)

    def fuse(self, parts: NDArray[Any]) -> NDArray[Any]:
        """A score for each record of parts. A stage that has not run counts as it would for a typical impostor."""
        scores = self.standardise(parts.reshape(-1))
        return (self._table.mixes * np.where(np.isnan(scores), 0, scores)).sum(1).max(0).reshape(parts.shape)

    @cached_property
    def _table(self) -> _Table:
        names = list(self.means)
        veins = np.flatnonzero([name not in self.appearance for name in names])
        others = np.where(np.arange(len(names))[:, None] == veins, np.nan, 0)

        def column(values: dict[str, float]) -> NDArray[Any]:
            return np.array([[values.get(name, 0)] for name in names], float)

        gains = column({names[at]: _SURE_GAIN for at in veins})
        mixes = np.array([*map(column, self.mixes)])
        return _Table(column(self.means), column(self.deviations), mixes, veins, others[..., None], gains)

    def promise(self, parts: NDArray[Any]) -> NDArray[Any]:
        """The order in which shortlisted templates deserve to be aligned."""
        return np.add.reduce([parts[name] * (weight / self.deviations[name]) for name, weight in self.pruning.items()])

    def candidates(
        self, labels: Sequence[tuple[str, str | None, str]], parts: NDArray[Any], samples: float
    ) -> list[Candidate]:
        """From each comparison's subject, instance and sample, and its parts. A subject has so many `samples`."""
        columns = (parts[field.name].astype(float).round(4).tolist() for field in fields(Parts))
        shown: list[Any] = [[None if math.isnan(part) else part for part in row] for row in zip(*columns, strict=True)]
        return [
            Candidate(subject, *self.rounded(score, samples), instance, sample, Parts(*own))
            for (subject, instance, sample), score, own in zip(labels, self.fuse(parts).tolist(), shown, strict=True)
        ]

    def rounded(self, score: float, samples: float) -> tuple[float, float]:
        """A score and its false-match rate, as results give them."""
        return round(score, 3), float(f"{self.false_match_rate(score, samples):.2g}")

    def threshold(self, rate: float, templates: float) -> float:
        """The score that a stranger exceeds with chance `rate`, against any of so many templates."""
        return self.level + self.decay * math.log(REFERENCE_RATE * templates / -math.log1p(-rate))

    def false_match_rate(self, score: float, templates: float) -> float:
        """The inverse of `threshold`."""
        return -math.expm1(-REFERENCE_RATE * templates * math.exp(min((self.level - score) / self.decay, 50)))
