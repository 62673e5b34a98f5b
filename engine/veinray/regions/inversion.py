"""Whether a region is a negative, with its veins brighter than its skin."""

import cv2
import numpy as np

from veinray.regions.measures import VEIN_SIGMA
from veinray.regions.region import SIDE, Region, square

_SHADING = (15, 15)  # what is smoother than this is lighting
_MARGIN = np.ones((17, 17), np.uint8)  # the filters reach this far, and the skin's outline is no vein
_LARGEST = 3  # standard deviations: a speck or a glint counts for no more than this


def looks_inverted(region: Region) -> float:
    """Above 0 if narrow lines are bright more than dark. Upright vein images give about -0.3, and negatives 0.3.

    Veins are narrow and the gaps between them wide, so the curvature across them is skewed. It is taken down the
    columns, because a finger's bright joints and creases run that way. Judge by the mean over a batch.
    """
    smooth = cv2.GaussianBlur(square(region.pixels, SIDE).astype(np.float32), (0, 0), VEIN_SIGMA)
    smooth -= cv2.blur(cv2.blur(smooth, _SHADING), _SHADING)
    inner = cv2.erode(square(region.skin.view(np.uint8), SIDE), _MARGIN, borderValue=0) > 0
    curvature = cv2.Sobel(smooth, -1, 0, 2)[inner]
    if not curvature.size or curvature.std() < 1e-3:
        return 0.0
    bounded = np.tanh((curvature - curvature.mean()) / (_LARGEST * curvature.std()))
    bounded -= bounded.mean()
    return float(-(bounded * bounded * bounded).mean() / bounded.std() ** 3)
