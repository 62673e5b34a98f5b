"""Taking the sensor's own marks out of a region. Two strangers share them, and they would match as veins do.

A region that has none is returned as it is.
"""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from veinray.kernels.arrays import Array
from veinray.regions.region import Region

_LOG = np.log(np.arange(256, dtype=np.float32) + 8)  # the offset keeps the noise of dark pixels small
_SPIKE = 3.2  # times the mean of the frequencies around it: one of skin's in 3,000 reaches that by chance
_STRIPED = 0.025  # the share of the detail's power that spikes must hold
_STEEP = 5  # times the upper quartile of the gradient: veins lie under the skin, and none has such an edge
_LEAST_STEP = 6  # of log brightness over the region's side, so that the edges of a flat, clean image do not count
_MOST_MASKED = 0.5  # of the skin: any more, and the edges are the picture and not marks on it


def without_artefacts(region: Region) -> Region:
    return _without_specks(_without_stripes(region))


def _without_stripes(region: Region) -> Region:
    """Stripes at any angle, and lines with their own gain, are spikes in the spectrum. Skin's is smooth."""
    side, log = len(region.pixels), cv2.LUT(region.pixels, _LOG)
    detail = log - cv2.blur(log, (side // 8 | 1,) * 2)
    spectrum = cv2.dft(detail * _taper(side), flags=cv2.DFT_COMPLEX_OUTPUT)
    size = np.fft.fftshift(cv2.magnitude(*cv2.split(spectrum))) * _sharpening(side)
    spikes = (size > _SPIKE * cv2.blur(size, (9, 9))).view(np.uint8)
    if cv2.norm(size, cv2.NORM_L2SQR, spikes) <= _STRIPED * cv2.norm(size, cv2.NORM_L2SQR):
        return region
    stripes = np.fft.ifft2(np.fft.fft2(detail) * np.fft.ifftshift(cv2.dilate(spikes, None))).real
    return replace(region, pixels=np.rint(np.exp(log - stripes) - 8).clip(0, 255).astype(np.uint8))


def _without_specks(region: Region) -> Region:
    """Dirt on the glass and a shadow's edge are far steeper than any vein. They count as not skin."""
    side = len(region.pixels)
    log = cv2.blur(cv2.LUT(region.pixels, _LOG), (3, 3))
    slope = cv2.magnitude(*(cv2.Sobel(log, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))) * (side / 2)
    inner = cv2.erode(region.skin.view(np.uint8), _disc(side // 12)).view(bool)
    if not len(sampled := slope[::3, ::3][inner[::3, ::3]]):
        return region
    limit = max(_STEEP * np.partition(sampled, 3 * len(sampled) // 4)[3 * len(sampled) // 4], _LEAST_STEP)
    if not (steep := (slope > limit) & inner).any():
        return region
    skin = region.skin & (cv2.morphologyEx(steep.view(np.uint8), cv2.MORPH_CLOSE, _disc(side // 12)) == 0)
    return replace(region, skin=skin) if skin.sum() > (1 - _MOST_MASKED) * region.skin.sum() else region


def _disc(width: int) -> Array:
    return np.ones((width | 1,) * 2, np.uint8)


@cache
def _taper(side: int) -> Array:
    """It falls to 0 at the border, which would otherwise be the strongest line in the spectrum."""
    return cv2.createHanningWindow((side, side), cv2.CV_32F)


@cache
def _sharpening(side: int) -> Array:
    """The weight of each frequency, with 0 in the middle: skin's spectrum falls about as fast as this rises."""
    return np.hypot(*np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]).astype(np.float32)
