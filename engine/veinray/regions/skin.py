"""Keeping a region to its skin."""

import cv2
import numpy as np

from veinray.errors import ImageError
from veinray.kernels.arrays import Array, Grey
from veinray.regions.region import Region

_COARSE = (32, 32)  # the fill is smooth, so it is computed small
_LEAST_SKIN = 0.1  # of the region: too little to compare, and too little to fill the rest from


def skin_region(pixels: Grey, skin: Array, outline: Array) -> Region:
    """A region in which all that is not skin is filled from the skin, so that no background can be matched."""
    if np.count_nonzero(skin) < _LEAST_SKIN * skin.size:
        raise ImageError("too little skin in view", "too_little_skin")
    return Region(pixels if skin.all() else _filled(pixels, skin), skin, outline)


def _filled(pixels: Grey, skin: Array) -> Grey:
    """Each pixel off the skin gets the mean of the nearest skin."""
    known = skin.astype(np.float32)
    sums = cv2.resize(cv2.merge([pixels * known, known]), _COARSE, interpolation=cv2.INTER_AREA)
    spread = cv2.GaussianBlur(sums, (0, 0), 0.8) + 0.01 * cv2.GaussianBlur(sums, (0, 0), 3) + 1e-4 * sums.mean((0, 1))
    fill = cv2.resize(spread[..., 0] / spread[..., 1], pixels.shape, interpolation=cv2.INTER_LINEAR)
    feather = len(pixels) // 32 | 1
    own = np.maximum(2 * cv2.blur(known, (feather, feather)) - 1, 0) * known
    return cv2.convertScaleAbs(fill + own * (pixels - fill))
