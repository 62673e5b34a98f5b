"""A raw finger: find its two edges, and stretch what lies between them to a square."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander

from veinray.errors import ImageError
from veinray.kernels.arrays import Array
from veinray.regions.network import MASK, Kind, Sighting, look_at
from veinray.regions.region import Region
from veinray.regions.sampling import Sampler, Window, as_pairs
from veinray.regions.skin import skin_region

WIDTH_SHARE = 0.88  # of a finger's width, about its middle, that a region's rows span: the rim shows no veins

# A region's length is the geometric mean of the length in view and this many widths. The first alone changes when the
# frame cuts the finger; the second alone suits only sensors that show about that much of it.
_USUAL_LENGTH = 2.4
_FULL_WIDTH = 0.7  # of the usual width: where the finger is narrower than this, it has ended
_DEGREE = 2  # of the curve through an edge
_OUTLIER = 0.03  # of the finger's width: a point this far from the curve counts half
_PLACES = (np.arange(MASK) + 0.5) / MASK - 0.5  # of a mask's rows and columns, in sides from its middle


@dataclass(frozen=True)
class Finger:
    """A finger that runs from left to right in a window. Lengths are in the window's sides, from its middle."""

    window: Window
    mask: Array
    top: Array  # the coefficients of each edge's polynomial
    bottom: Array
    start: float
    end: float


def find_finger(capture: Sampler, first: Sighting) -> Finger:
    """Look along the finger that was `first` seen in the whole capture."""
    whole, rows_and_columns = Window.round_all(capture.shape), np.nonzero(_largest_part(first.masks[Kind.FINGER]) > 0.5)
    heading = complex(np.exp(0.5j * np.angle(first.axis)))
    if abs(heading.imag) > abs(heading.real):  # an upright finger's top goes to the left, as in a ready region
        heading *= np.sign(heading.imag)
    points = (_PLACES[rows_and_columns[1]] + 1j * _PLACES[rows_and_columns[0]]) / heading
    start, end = points.real.min(), points.real.max()
    extent = max(min(1.15 * (end - start), 1), end - start, 1.3 * np.ptp(points.imag), 0.3)
    window = Window(
        whole.place(heading * complex((start + end) / 2, points.imag.mean())), whole.right * heading * extent
    )

    both = [look_at(capture, window, mirrored).masks[Kind.FINGER] for mirrored in (False, True)]
    mask = _largest_part((both[0] + both[1]) / 2)
    return _trace(window, mask, capture.inside(window, MASK))


def finger_region(capture: Sampler, finger: Finger, side: int) -> Region:
    window, scale = finger.window, abs(finger.window.right)
    middle, half = (finger.bottom + finger.top) / 2, (finger.bottom - finger.top) / 2
    centre = (finger.start + finger.end) / 2
    width = 2 * polyval(centre, half)
    frame = capture.shape[1 if abs(window.right.real) >= abs(window.right.imag) else 0] / scale
    length = np.sqrt(min(finger.end - finger.start, frame) * _USUAL_LENGTH * width)

    # The region is squeezed more along the finger than across it, so several samples are averaged for each column.
    step = max(WIDTH_SHARE * width * scale / side, 1)
    samples = max(1, round(length * scale / side / step))
    along = centre + length * _evenly(samples * side) / 2
    axis = along + 1j * polyval(along, middle)
    radius = WIDTH_SHARE * polyval(along, half) * 1j * np.exp(1j * np.arctan(np.gradient(axis.imag, along)))
    rows = _evenly(side).astype(np.float32)[:, None]
    points = window.place(axis).astype(np.complex64) + rows * (window.right * radius).astype(np.complex64)
    pixels = cv2.resize(capture.read(points, step), (side, side), interpolation=cv2.INTER_AREA)

    points = points[:, samples // 2 :: samples]
    in_mask = (points - window.centre) * (MASK / window.right) + (1 + 1j) * (MASK - 1) / 2
    # The mask is widened, since the rows reach nearly to the finger's edges and it is not exact there.
    skin = (
        cv2.remap(
            cv2.dilate(finger.mask, np.ones((3, 1))),
            as_pairs(in_mask),
            None,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        > 0.5
    )
    skin &= cv2.remap(np.ones(capture.shape, np.uint8), as_pairs(points), None, cv2.INTER_NEAREST) > 0
    return skin_region(pixels, skin, capture.shares(np.concatenate([points[0], points[-1, ::-1]])))


def _evenly(count: int) -> Array:
    """The middles of `count` equal parts of -1 to 1."""
    return (2 * np.arange(count) + 1) / count - 1


def _largest_part(mask: Array) -> Array:
    count, labels, sizes, _ = cv2.connectedComponentsWithStats((mask > 0.5).view(np.uint8))
    if count < 2:
        raise ImageError("no finger found", "no_finger")
    largest = labels == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()
    return mask * cv2.dilate(largest.view(np.uint8), None)


def _trace(window: Window, mask: Array, inside: Array) -> Finger:
    thickness = mask.sum(0)
    middle = _PLACES @ mask / (thickness + 1e-6)
    thickness /= MASK
    width = float(np.median(thickness[thickness > 0.3 * thickness.max()]))
    full = thickness > _FULL_WIDTH * width
    if full.sum() < MASK // 6:
        raise ImageError("no finger found", "no_finger")
    seen = np.clip((thickness / width - 0.2) / 0.6, 0, 1)
    first, last = np.flatnonzero(full)[[0, -1]]
    start, end = (
        _PLACES[first] + (0.5 - seen[: first + 1].sum()) / MASK,
        _PLACES[last] + (seen[last:].sum() - 0.5) / MASK,
    )

    curves = []
    for outward in (-1, 1):
        edge = middle + outward * thickness / 2
        beyond = np.clip((edge + 0.5) * MASK + outward, 0, MASK - 1).astype(int)
        weights = full * np.where(inside[beyond, np.arange(MASK)], 1, 0.05)  # the frame's edge is not the finger's
        curves.append(_curve(edge, weights, _OUTLIER * width))
    return Finger(window, mask, curves[0], curves[1], start, end)


def _curve(edge: Array, weights: Array, outlier: float) -> Array:
    """A polynomial through an edge, by least squares that ignore outliers."""
    powers, trust = polyvander(_PLACES, _DEGREE), weights
    for _ in range(4):
        weighted = powers.T * trust
        curve = np.linalg.solve(weighted @ powers, weighted @ edge)
        trust = weights / (1 + ((edge - powers @ curve) / outlier) ** 2)
    return curve
