"""What a score means: how the parts are fused, and how rarely a stranger reaches a given score."""

import math
from dataclasses import dataclass
from typing import Any

DEFAULT_FPIR = 0.001
DEFAULT_FMR = 0.0001
FALSE_PAIRS = 0.1  # expected in a whole run of dedupe
REFERENCE_RATE = 0.001


@dataclass(frozen=True)
class Calibration:
    """A stranger exceeds `level` against one template with chance REFERENCE_RATE, and e times less for each `decay`."""

    means: list[float]  # of impostors' descriptor, superpixel and ridge scores
    gains: list[float]  # of those parts in the fused score
    pruning: list[float]  # of the first two, when choosing what to align
    level: float
    decay: float

    def fuse(self, parts: Any) -> Any:
        """(n, 3) parts to n scores."""
        return ((parts - self.means) * self.gains).sum(-1)

    def threshold(self, rate: float, templates: float) -> float:
        """The score that a stranger exceeds with chance `rate`, against any of so many templates."""
        return self.level + self.decay * math.log(REFERENCE_RATE * templates / -math.log1p(-rate))

    def false_match_rate(self, score: float, templates: float) -> float:
        """The inverse of `threshold`."""
        return -math.expm1(-REFERENCE_RATE * templates * math.exp(min((self.level - score) / self.decay, 50)))
