"""Whether a region shows veins at all."""

import cv2
import numpy as np

from veinray.errors import ImageError
from veinray.kernels.arrays import Grey
from veinray.regions.region import SIDE, Region, square

MIN_QUALITY = 0.1  # each measure is scaled so that its limit falls here


def require_a_picture(capture: Grey) -> None:
    """Refuse what is plainly empty. Noise is judged here too: enlarged, it would look like veins."""
    if capture.min() >= 250:
        raise ImageError("saturated: the whole image is white")
    if int(capture.max()) - int(capture.min()) < 4:
        raise ImageError("blank: the whole image is one grey")
    step = cv2.norm(capture[:, 1:], capture[:, :-1]) / (2 * capture.size) ** 0.5
    if step > 0.8 * cv2.meanStdDev(capture)[1].item():
        raise ImageError("noisy: neighbouring pixels have nothing in common")


def assess(region: Region) -> float:
    """From 0 to 1: the worst of coverage, exposure, contrast and signal over noise. Raises if it is too low."""
    pixels = square(region.pixels, SIDE).astype(np.float32)
    skin = square(region.skin.astype(np.uint8), SIDE)
    inner = cv2.erode(skin, np.ones((13, 13), np.uint8), borderValue=0)
    if inner.mean() < 0.15:
        raise ImageError("too little skin in view")
    usable = inner & cv2.erode((pixels < 253).astype(np.uint8), np.ones((3, 3), np.uint8))

    fine, veins = cv2.GaussianBlur(pixels, (5, 5), 1), cv2.GaussianBlur(pixels, (11, 11), 2)
    signal = cv2.meanStdDev(cv2.Laplacian(veins, cv2.CV_32F), mask=usable)[1].item()
    noise = cv2.meanStdDev(pixels - fine, mask=usable)[1].item()
    measures = {
        "saturated: most of the skin is white": _scale(usable.sum() / inner.sum(), 0.3, 0.9),
        "blank: no detail the size of a vein": _scale(signal, 0.04, 0.3),
        "noisy: no veins stand out from the noise": _scale(signal / (noise + 1e-6), 0.085, 0.2),
    }
    for cause, quality in measures.items():
        if quality < MIN_QUALITY:
            raise ImageError(cause)
    return min(measures.values())


def _scale(value: float, limit: float, good: float) -> float:
    return float(np.interp(value, [0, limit, good], [0, MIN_QUALITY, 1]))
