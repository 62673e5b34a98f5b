"""An open palm: the valleys between the fingers fix its position, scale and rotation."""

from itertools import combinations

import numpy as np

from veinray.extractor1.dorsal import hand_pose
from veinray.extractor1.hand import Hand, find_hand
from veinray.kernels.arrays import Array, Grey
from veinray.regions.region import Region

# In distances between the index and the little finger's valleys.
_EXTENT = 1.5
_BELOW_VALLEYS = 0.9
_VALLEYS_TO_WIDTH = 0.6  # that distance, as a share of the palm's width


def palm_region(capture: Grey, side: int) -> Region:
    hand = find_hand(capture)
    found = _valley_pose(hand, 0.3) or _valley_pose(hand, 0.12)  # the frame may have cut the fingers short
    if found is None:  # closed fingers leave only the outline to go by
        centre, forward, width = hand_pose(hand)
        return hand.region(capture, centre, forward, _EXTENT * _VALLEYS_TO_WIDTH * width, side)
    between, forward, span = found
    return hand.region(capture, between - _BELOW_VALLEYS * span * forward, forward, _EXTENT * span, side)


def _valley_pose(hand: Hand, depth: float) -> tuple[Array, Array, float] | None:
    """Pick the three valleys that lie evenly in a row and open the same way, which the thumb's does not.

    `depth` is how deep a valley is expected to be, in radii of the palm.
    """
    radius = float(hand.depth.max())
    best, least = None, 1.5
    for trio in combinations(_valleys(hand.contour, max(3, round(depth * radius))), 3):
        for middle in range(3):
            (a, open_a), (b, open_b), (c, open_c) = trio[middle - 1], trio[middle], trio[(middle + 1) % 3]
            span = float(np.hypot(*(c - a)))
            if not 0.6 * radius < span < 1.8 * radius:
                continue
            forward = np.array([a[1] - c[1], c[0] - a[0]]) / span
            forward *= np.sign(forward @ open_b)
            uneven = np.hypot(*(b - (a + c) / 2)) / span
            cost = 2 * uneven + sum(1 - forward @ opening for opening in (open_a, open_b, open_c))
            if cost < least:
                best, least = ((a + c) / 2, forward, span), cost
    return best


def _valleys(contour: Array, arm: int) -> list[tuple[Array, Array]]:
    """The sharpest inward turns of the outline: for each, its floor and the direction in which it opens."""
    before, after = np.roll(contour, arm, 0) - contour, np.roll(contour, -arm, 0) - contour
    lengths = np.hypot(*before.T) * np.hypot(*after.T) + 1e-6
    inward = before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0] < 0  # outer contours run anticlockwise
    sharpness = np.where(inward, (before * after).sum(1) / lengths, -1)
    valleys: list[tuple[Array, Array]] = []
    while len(valleys) < 10 and sharpness.max() > -0.45:
        peak = int(sharpness.argmax())
        near = np.arange(peak - arm, peak + arm + 1) % len(contour)
        opening = before[peak] + after[peak]
        opening /= np.hypot(*opening) + 1e-6
        height = contour[near] @ opening
        valleys.append((contour[near][height < height.min() + 1.5].mean(0), opening))
        sharpness[near] = -1
    return valleys
