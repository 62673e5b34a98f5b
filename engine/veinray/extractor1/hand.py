"""The silhouette of a hand, which the dorsal and the palm regions both start from."""

from dataclasses import dataclass

import cv2
import numpy as np

from veinray.errors import ImageError
from veinray.kernels.arrays import Array, Grey
from veinray.regions.region import Region, resample, shrink

_LONG_SIDE = 192  # enough to keep the gaps between spread fingers open
_MIN_RADIUS = 0.06  # of the long side: a smaller hand has no veins left to see
_WALL = 2.0  # times as bright as the skin
_MIN_CONTRAST = 1.3  # skin against background
_NO_OUTLINE = "no hand found (for ready regions, enrol with --cropped)"


@dataclass(frozen=True)
class Hand:
    """A hand in a small copy of the capture."""

    image: Grey
    mask: Grey  # 1 on the hand
    contour: Array  # (n, 2) x and y
    depth: Array  # distance from the background or the frame

    def region(self, capture: Grey, centre: Array, forward: Array, extent: float, side: int) -> Region:
        """The square `extent` wide about `centre`, turned so that the fingers point up."""
        steps = ((np.arange(side, dtype=np.float32) + 0.5) / side - 0.5) * np.float32(extent)
        (x, y), (dx, dy) = centre.astype(np.float32), forward.astype(np.float32)
        return resample(capture, self.mask, x - steps * dy - steps[:, None] * dx, y + steps * dx - steps[:, None] * dy)


def find_hand(capture: Grey) -> Hand:
    """Segment the largest thick object that stands out from the background."""
    image = cv2.GaussianBlur(shrink(capture, _LONG_SIDE), (0, 0), 0.8)
    mask = _foreground(image)
    # Lit walls and cables are thin: an opening parts them from the hand.
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        raise ImageError("no hand found", "no_hand")
    contour = max(contours, key=lambda c: cv2.contourArea(c) ** 2 / len(c))
    mask = cv2.drawContours(np.zeros_like(mask), [contour], -1, 1, cv2.FILLED)
    depth = distance_inside(mask)
    framed = mask[[0, -1]].sum() + mask[:, [0, -1]].sum()  # uneven light has no outline of its own
    if depth.max() < _MIN_RADIUS * max(mask.shape) or framed > 0.65 * len(contour):
        raise ImageError(_NO_OUTLINE, "no_hand")
    return Hand(image, mask, contour[:, 0].astype(np.float32), depth)


def distance_inside(mask: Grey) -> Array:
    framed = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    return cv2.distanceTransform(framed, cv2.DIST_L2, 5)[1:-1, 1:-1]


def _foreground(image: Grey) -> Grey:
    height, width = image.shape
    middle = image[height // 4 : height - height // 4, width // 4 : width - width // 4]
    # What is far brighter than anything as thick as a hand is a lit wall, and must not take the threshold with it.
    thick = cv2.erode(
        cv2.blur(image, (7, 7)), np.ones(2 * [min(height, width) // 8 + 1], np.uint8), borderValue=0
    ).max()
    walls = cv2.dilate((image > _WALL * thick).astype(np.uint8), np.ones((5, 5), np.uint8))
    image = np.where(walls, image.min(), image)
    capped = np.minimum(image, np.uint8(1.2 * min(thick, 212)))
    _, bright = cv2.threshold(capped, 0, 1, cv2.THRESH_OTSU)
    if not 0 < bright.mean() < 1:
        raise ImageError("no hand found", "no_hand")
    high, low = cv2.mean(capped, bright)[0], cv2.mean(capped, 1 - bright)[0]
    if high < _MIN_CONTRAST * low + 2:
        raise ImageError(_NO_OUTLINE, "no_hand")
    rim = np.r_[bright[0], bright[-1], bright[:, 0], bright[:, -1]]
    if rim.mean() > 0.6 and (middle > (high + low) / 2).mean() < 0.5:  # a hand against a light
        return 1 - bright
    # Skin darkens as it curves away, so the outline lies nearer to the background's level than to the skin's.
    return (image > low + 0.3 * (high - low)).astype(np.uint8)
