"""The back of a hand: find its axis, its knuckles and its width."""

import cv2
import numpy as np

from veinray.errors import ImageError
from veinray.extractor1.hand import Hand, find_hand
from veinray.kernels.arrays import Array, Grey
from veinray.regions.region import Region

# Lengths in hand widths.
_EXTENT = 1.15  # the whole back, with a margin for a hand that rolls
_BEHIND_KNUCKLES = 0.6
_MEASURED = (0.2, 0.9)  # behind the knuckles: past their bumps, short of a sleeve


def dorsal_region(capture: Grey, side: int) -> Region:
    hand = find_hand(capture)
    centre, forward, width = hand_pose(hand)
    return hand.region(capture, centre, forward, _EXTENT * width, side)


def hand_pose(hand: Hand) -> tuple[Array, Array, float]:
    """The middle of the hand's body, the unit vector toward the fingers, and the body's width."""
    width = 2 * float(hand.depth.max())
    # Roll a ball inside the outline: what it cannot reach is fingers and thumb.
    ball = 0.2 * width
    body = cv2.distanceTransform((hand.depth < ball).astype(np.uint8), cv2.DIST_L2, 5) <= ball
    points = cv2.findNonZero(body.astype(np.uint8)).reshape(-1, 2).astype(np.float32)
    forward = _toward_fingers(hand, body, points, width)
    for _ in range(4):
        sideways = np.array([-forward[1], forward[0]], np.float32)
        along, across = points @ forward, points @ sideways
        knuckles = float(np.partition(along, -len(along) // 50)[-len(along) // 50]) + 0.05 * width
        behind = (knuckles - along) / width
        measured = (behind > _MEASURED[0]) & (behind < _MEASURED[1])
        if measured.sum() < 50:
            raise ImageError("no hand found", "no_hand")
        along, across = along[measured], across[measured]
        width = float(np.sqrt(12) * across.std())
        lean = float(np.mean((along - along.mean()) * across) / along.var())
        middle = knuckles - _BEHIND_KNUCKLES * width
        centre = middle * forward + (across.mean() + lean * (middle - along.mean())) * sideways
        # The midline is measured between cuts square to the old axis, so a full step would overshoot.
        turn = 0.6 * np.arctan(lean)
        forward = (np.cos(turn) * forward + np.sin(turn) * sideways).astype(np.float32)
    return centre, forward, width


def _toward_fingers(hand: Hand, body: Array, points: Array, width: float) -> Array:
    """Veins and the hand's sides run along its axis; three cues vote on which end is the wrist."""
    dx, dy = (cv2.Sobel(hand.image, cv2.CV_32F, *order)[body] for order in ((1, 0), (0, 1)))
    strength = dx * dx + dy * dy
    weight = 1 / (strength + strength.mean() / 4 + 1e-6)
    angle = 0.5 * np.arctan2(2 * (dx * dy) @ weight, (dx * dx - dy * dy) @ weight) + np.pi / 2
    axis = np.array([np.cos(angle), np.sin(angle)], np.float32)

    centre = points.mean(0)
    along = (points - centre) @ axis
    reach = (hand.contour - centre) @ axis
    x, y = hand.contour.T
    at_frame = (np.minimum(x, body.shape[1] - 1 - x) < 2) | (np.minimum(y, body.shape[0] - 1 - y) < 2)
    at_frame &= cv2.dilate(body.astype(np.uint8), None)[y.astype(int), x.astype(int)] > 0
    arm = -np.sign(reach[at_frame]).sum() / width  # the arm leaves the frame
    wider = ((along > 0.3 * along.max()).sum() / along.max() + (along < 0.3 * along.min()).sum() / along.min()) / width
    rest = cv2.findNonZero(hand.mask & ~body)  # knuckles and fingers stick out of the body
    bumps = 0 if rest is None else np.sign((rest.reshape(-1, 2) - centre) @ axis).sum() / width**2
    return axis if 3 * arm + 2 * wider + 5 * bumps >= 0 else -axis
