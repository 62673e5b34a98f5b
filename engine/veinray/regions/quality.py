"""How well a region will match, and whether it is of any use."""

import math

import numpy as np

from veinray.errors import ImageError
from veinray.regions.measures import Measures

# For each measure, its values and the factor that they put on the quality. The factors follow how far a mate's score
# fell when real fingers and hands were blurred, smeared, striped, compressed, dimmed, clipped or given noise.
_FACTORS = {
    "skin": ((0, 0.5, 0.9), (0, 0.7, 1)),
    "clipped": ((0, 0.3, 0.7, 1), (1, 0.92, 0.65, 0.2)),
    "contrast": ((-45, -35, -25, -5), (0.25, 0.65, 0.9, 1)),
    "softness": ((9, 16, 20, 25, 35), (1, 0.97, 0.86, 0.68, 0.35)),
    "clarity": ((0, 3, 6, 9, 13, 20), (0.05, 0.35, 0.7, 0.9, 0.96, 1)),
    "streaks": ((3, 7, 15, 25), (1, 0.98, 0.6, 0.3)),
    "ripple": ((0.08, 0.2, 0.6), (1, 0.7, 0.3)),
    "evenness": ((0, 0.4, 0.6, 0.75), (0.1, 0.4, 0.72, 1)),
}

# Past these limits a mate scores as a stranger does. Anything better is kept, however low its quality.
_LEAST_SKIN = 0.2
_MOST_CLIPPED = 0.8
_LEAST_CONTRAST = -48  # decibels; the faintest real finger has -29
_LEAST_CLARITY = 1.5  # decibels; pure noise has 0, and the grainiest real palm 5
_DARK = 12  # a mean grey below which the few levels left are the cause of any fault
_SOME_COARSE_CONTRAST = -40  # decibels: there is a picture, and only its detail is missing


def assess(measures: Measures) -> float:
    """From 0 to 1, falling with whatever lowers a mate's score. Raises an ImageError if the region is useless."""
    _require_usable(measures)
    return math.prod(float(np.interp(getattr(measures, name), *curve)) for name, curve in _FACTORS.items())


def _require_usable(measures: Measures) -> None:
    if measures.clipped > _MOST_CLIPPED:
        raise ImageError("overexposed: nearly all of the skin is white", "overexposed")
    if measures.skin < _LEAST_SKIN:
        raise ImageError("too little skin in view", "too_little_skin")
    faint, noisy = measures.contrast < _LEAST_CONTRAST, measures.clarity < _LEAST_CLARITY
    if (faint or noisy) and measures.brightness < _DARK:
        raise ImageError("underexposed: the skin is too dark to show veins", "underexposed")
    if faint and measures.coarse_contrast > _SOME_COARSE_CONTRAST:
        raise ImageError("blurred: no detail as fine as a vein is left", "blurred")
    if faint:
        raise ImageError("blank: no detail the size of a vein", "blank")
    if noisy:
        raise ImageError("noisy: no veins stand out from the noise", "noisy")
