"""Taking the sensor's own marks out of an image. Two strangers share them, and they would match as veins do.

An image that has none is returned as it is.
"""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, quantile
from veinray.regions.region import Region

_LOG = np.log(np.arange(256, dtype=np.float32) + 8)  # the offset keeps the noise of dark pixels small
_SPIKE = 4.5  # times the mean of the frequencies around it; a long straight vein gives up to 4.4
_STRIPED = 0.012  # the share of the detail's power that spikes must hold
_UNEVEN_LINES = 0.012  # the usual difference in log gain between a line and its neighbours; skin's is under 0.005
_STEEP = 5  # times the upper quartile of the gradient: veins lie under the skin, and none has such an edge
_STEEP_IN_A_FINGER = 3  # light passes through it, which blurs its veins more
_LEAST_SLOPE = 1.2  # of log brightness over the side: the least quartile, so that a flat image's edges do not count
_SPECK_SIZES = (1.2, 2.6)  # Gaussian sigmas, in a region of 96 pixels
_ROUND = 0.12  # of `_roundness`: a disc at two thirds of the brightness around it has 0.14
_LEAST_MARKED = 0.015  # of the region: fewer marks cannot make a match, and may be the skin's own
_LONG_EDGE = 0.25  # of its side: but a thin edge this long can
_MOST_MASKED = 0.5  # of the skin: any more, and these are the picture and not marks on it


def without_line_gains(capture: Grey) -> Grey:
    """Some sensors give each column, or each row, a gain of its own."""
    for axis in (0, 1):
        profile = np.log(cv2.reduce(capture, axis, cv2.REDUCE_AVG, dtype=cv2.CV_32F) + 8)
        steps = np.abs(np.diff(profile.ravel(), 2)) / 2
        if (usual := quantile(steps, 0.5)) > _UNEVEN_LINES:
            gains = (profile - cv2.GaussianBlur(profile, (0, 0), 6)).clip(-4 * usual, 4 * usual)
            capture = cv2.convertScaleAbs(capture * np.exp(-gains))
    return capture


def without_artefacts(region: Region, finger: bool = False) -> Region:
    return _without_specks(_without_stripes(region), _STEEP_IN_A_FINGER if finger else _STEEP)


def _without_stripes(region: Region) -> Region:
    """Stripes at any angle, and lines with their own gain, are spikes in the spectrum. Skin's is smooth."""
    side, log = len(region.pixels), cv2.LUT(region.pixels, _LOG)
    detail = log - cv2.blur(log, (side // 8 | 1,) * 2)
    spectrum = cv2.dft(detail * _taper(side), flags=cv2.DFT_COMPLEX_OUTPUT)
    size = np.fft.fftshift(cv2.magnitude(*cv2.split(spectrum))) * _sharpening(side)
    spikes = (size > _SPIKE * cv2.blur(size, (9, 9))).view(np.uint8)
    if cv2.norm(size, cv2.NORM_L2SQR, spikes) <= _STRIPED * cv2.norm(size, cv2.NORM_L2SQR):
        return region
    waves = cv2.copyTo(cv2.dft(detail, flags=cv2.DFT_COMPLEX_OUTPUT), np.fft.ifftshift(cv2.dilate(spikes, None)))
    stripes = cv2.idft(waves, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
    return replace(region, pixels=cv2.add(cv2.exp(log - stripes), -8.0, dtype=cv2.CV_8U))


def _without_specks(region: Region, steepness: float) -> Region:
    """Dirt on the glass and a shadow's edge are rounder or steeper than any vein. They count as not skin."""
    side, skin = len(region.pixels), region.skin.view(np.uint8)
    log = cv2.resize(cv2.LUT(region.pixels, _LOG), (96, 96), interpolation=cv2.INTER_AREA)
    inner = cv2.erode(cv2.resize(skin, log.shape), np.ones((7, 7), np.uint8), borderValue=0)
    detail = log - cv2.blur(log, (9, 9))
    slope = cv2.magnitude(*(cv2.Sobel(detail, -1, *order, scale=len(log) / 8) for order in ((1, 0), (0, 1))))
    if not len(sampled := slope[::2, ::2][inner[::2, ::2] > 0]):
        return region
    steep = (slope > steepness * max(quantile(sampled, 0.75), _LEAST_SLOPE)) & inner
    marks = cv2.morphologyEx(steep, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    long_edge = cv2.connectedComponentsWithStats(marks)[2][1:, 2:4].max(initial=0) > len(log) * _LONG_EDGE
    for sigma in _SPECK_SIZES:
        marks |= cv2.dilate((_roundness(log, sigma) > _ROUND) & inner, None, iterations=round(sigma))
    if marks.mean() < _LEAST_MARKED and not long_edge:
        return region
    clean = region.skin & (cv2.resize(marks, (side, side)) == 0)
    return replace(region, skin=clean) if clean.sum() > (1 - _MOST_MASKED) * region.skin.sum() else region


def _roundness(log: Array, sigma: float) -> Array:
    """The Hessian's lesser eigenvalue, at this scale: above 0 in a dark spot, and about 0 along a line."""
    smooth = cv2.GaussianBlur(log, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order, scale=sigma**2 / 8) for order in ((2, 0), (0, 2), (1, 1)))
    return xx + yy - cv2.magnitude(xx - yy, 2 * xy)


@cache
def _taper(side: int) -> Array:
    """It falls to 0 at the border, which would otherwise be the strongest line in the spectrum."""
    return cv2.createHanningWindow((side, side), cv2.CV_32F)


@cache
def _sharpening(side: int) -> Array:
    """The weight of each frequency, with 0 in the middle: skin's spectrum falls about as fast as this rises."""
    return np.hypot(*np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]).astype(np.float32)
