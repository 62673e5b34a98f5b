"""A raw finger: find its two edges, and stretch what lies between them to a square."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander

from veinray.errors import ImageError
from veinray.kernels.arrays import Array, Grey
from veinray.regions.network import MASK, Kind, Sighting, look_at
from veinray.regions.region import Region
from veinray.regions.sampling import Sampler, Window, as_pairs
from veinray.regions.skin import skin_region

WIDTH_SHARE = 0.88  # of a finger's width, about its middle, that a region's rows span: the rim shows no veins

# A region's length is the geometric mean of the length in view and this many widths. The first alone changes when the
# frame cuts the finger, and the second alone suits only sensors that show about that much of it.
_USUAL_LENGTH = 2.4
_FULL_WIDTH = 0.7  # of the usual width: where the finger is narrower than this, its edges are those of an end
_DEGREE = 2  # of the curve through an edge
_OUTLIER = 0.03  # of the finger's width: a point this far from the curve counts half
_PLACES = (np.arange(MASK) + 0.5) / MASK - 0.5  # of a mask's rows and columns, in sides from its middle


@dataclass(frozen=True)
class Finger:
    """A finger that runs from left to right in a window. Lengths are in the window's sides, from its middle."""

    window: Window
    mask: Array
    middle: Array  # the coefficients of a polynomial
    radius: Array  # likewise
    start: float
    end: float


def find_finger(capture: Sampler, first: Sighting) -> Finger:
    """Look along the finger that was `first` seen in the whole capture."""
    window = _window_along(Window.round_all(capture.shape), first)
    plain, mirrored = (look_at(capture, window, mirrored).masks[Kind.FINGER] for mirrored in (False, True))
    return _trace(window, _largest_part((plain + mirrored) / 2), capture.inside(window, MASK))


def finger_region(capture: Sampler, finger: Finger, side: int) -> Region:
    """The finger laid across, its rows evenly spaced between its edges."""
    window, scale = finger.window, abs(finger.window.right)
    centre = (finger.start + finger.end) / 2
    width = 2 * polyval(centre, finger.radius)
    # A tilted finger shows no more of its length than a straight one, though the frame's diagonal is longer.
    frame = capture.shape[1 if abs(window.right.real) >= abs(window.right.imag) else 0] / scale
    length = np.sqrt(min(finger.end - finger.start, frame) * _USUAL_LENGTH * width)

    # The region is squeezed more along the finger than across it, so several samples are averaged for each column.
    step = max(WIDTH_SHARE * width * scale / side, 1)
    samples = max(1, round(length * scale / side / step))
    points = _grid(finger, centre + length / 2 * _evenly(samples * side), side)
    pixels = cv2.resize(capture.read(points, step), (side, side), interpolation=cv2.INTER_AREA)

    points = points[:, samples // 2 :: samples]
    outline = capture.shares(np.concatenate([points[0], points[-1, ::-1]]))
    return skin_region(pixels, _on_finger(finger, points) & capture.holds(points), outline)


def _window_along(whole: Window, first: Sighting) -> Window:
    """A window that the finger crosses from left to right, through the middle."""
    heading = complex(np.exp(0.5j * np.angle(first.axis)))
    if abs(heading.imag) > abs(heading.real):  # an upright finger's top goes to the left, as in a ready region
        heading *= np.sign(heading.imag)
    rows, columns = np.nonzero(_largest_part(first.masks[Kind.FINGER]) > 0.5)
    points = (_PLACES[columns] + 1j * _PLACES[rows]) / heading
    centre = complex((points.real.min() + points.real.max()) / 2, points.imag.mean())
    length, width = np.ptp(points.real), np.ptp(points.imag)
    side = max(length, min(1.15 * length, 1), 1.3 * width, 0.3)  # with a margin, unless that is all beyond the frame
    return Window(whole.centre + whole.right * heading * centre, whole.right * heading * side)


def _largest_part(mask: Array) -> Array:
    count, labels, sizes, _ = cv2.connectedComponentsWithStats((mask > 0.5).view(np.uint8))
    if count < 2:
        raise ImageError("no finger found", "no_finger")
    largest = labels == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()
    return mask * cv2.dilate(largest.view(np.uint8), None)


def _trace(window: Window, mask: Array, inside: Grey) -> Finger:
    """Fit a curve to each edge of the mask, and find its ends."""
    thickness = mask.mean(0)
    middle = _PLACES @ mask / (mask.sum(0) + 1e-6)
    width = float(np.median(thickness[thickness > 0.3 * thickness.max()]))
    full = thickness > _FULL_WIDTH * width
    if full.sum() < MASK // 6:
        raise ImageError("no finger found", "no_finger")
    first, last = np.flatnonzero(full)[[0, -1]]
    present = np.interp(thickness / width, (0.2, 0.8), (0, 1))  # summed, it puts an end between two columns
    start = _PLACES[first] - (present[: first + 1].sum() - 0.5) / MASK
    end = _PLACES[last] + (present[last:].sum() - 0.5) / MASK

    def curve(outward: int) -> Array:
        edge = middle + outward * thickness / 2
        beyond = np.clip((edge + 0.5) * MASK + outward, 0, MASK - 1).astype(int)
        in_frame = np.where(inside[beyond, np.arange(MASK)], 1, 0.05)  # the frame's edge is not the finger's
        return _robust_polynomial(edge, full * in_frame, _OUTLIER * width)

    top, bottom = curve(-1), curve(1)
    if polyval((start + end) / 2, bottom - top) < width / 2:
        raise ImageError("no finger found", "no_finger")
    return Finger(window, mask, (bottom + top) / 2, (bottom - top) / 2, start, end)


def _robust_polynomial(edge: Array, weights: Array, outlier: float) -> Array:
    """Weighted least squares, repeated so as to ignore outliers."""
    powers, trust = polyvander(_PLACES, _DEGREE), weights
    for _ in range(4):
        weighted = powers.T * trust
        curve = np.linalg.solve(weighted @ powers, weighted @ edge)
        trust = weights / (1 + ((edge - powers @ curve) / outlier) ** 2)
    return curve


def _grid(finger: Finger, along: Array, rows: int) -> Array:
    """Points of the capture: a column for each place `along` the finger, square to its middle line."""
    line = along + 1j * polyval(along, finger.middle)
    across = WIDTH_SHARE * polyval(along, finger.radius) * 1j * np.exp(1j * np.arctan(np.gradient(line.imag, along)))
    line, across = finger.window.place(line).astype(np.complex64), (finger.window.right * across).astype(np.complex64)
    return line + _evenly(rows).astype(np.float32)[:, None] * across


def _on_finger(finger: Finger, points: Array) -> Array:
    in_mask = as_pairs((points - finger.window.centre) * (MASK / finger.window.right) + (1 + 1j) * (MASK - 1) / 2)
    widened = cv2.dilate(finger.mask, np.ones((3, 1)))  # the rows reach nearly to the edges, where it is not exact
    return cv2.remap(widened, in_mask, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) > 0.5


def _evenly(count: int) -> Array:
    """The middles of `count` equal parts of -1 to 1."""
    return (2 * np.arange(count) + 1) / count - 1
