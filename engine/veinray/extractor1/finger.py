"""A raw finger: trace both edges, then stretch what lies between them to a rectangle."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from veinray.errors import ImageError
from veinray.kernels.arrays import Array, Grey, kernel
from veinray.regions.region import Region, resample, shrink

_LONG_SIDE = 160
_MIN_WIDTH = 0.12  # of the frame
_MIN_EDGE = 0.012  # mean step in log brightness a pixel; sensor noise on an empty frame gives less
_INSET = 0.06  # of the finger's width on each side: the rim glows and shows no veins


@dataclass(frozen=True)
class _Edges:
    top: Array
    bottom: Array
    strength: float
    shape: tuple[int, ...]


def finger_region(capture: Grey, side: int) -> Region:
    """The finger laid across, whether it was captured across or upright."""
    small = shrink(capture, _LONG_SIDE)
    across, upright = _trace(small), _trace(np.ascontiguousarray(np.rot90(small)))
    if max(across.strength, upright.strength) < _MIN_EDGE:
        raise ImageError("no finger found (for ready regions, enrol with --cropped)", "no_finger")
    if across.strength >= upright.strength:
        return _straighten(capture, across, side)
    region = _straighten(np.ascontiguousarray(np.rot90(capture)), upright, side)
    return replace(region, outline=np.stack([1 - region.outline[:, 1], region.outline[:, 0]], 1))


def _trace(image: Grey) -> _Edges:
    """Follow the finger's core from left to right, then the first strong edge on either side of it."""
    height, width = image.shape
    light = cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigmaX=2, sigmaY=0.8)
    log = np.log(light + 0.25 * light.mean() + 1)
    step = cv2.Sobel(log, cv2.CV_32F, 0, 1, ksize=1) / 2

    # The core is a thick band that is lit and has no edge in it. Walls are lit too, but thin or at the frame.
    lit = np.minimum(log, np.log(1.5 * light.mean() + 1)) - 4 * np.abs(step)
    thick = cv2.erode(lit, np.ones((max(3, height // 6) | 1, 1), np.uint8))
    off_centre = np.linspace(-1, 1, height, dtype=np.float32)[:, None] ** 2
    core = _best_path(thick - 0.6 * off_centre, 0.1)

    top = _best_path(_first_edges(step, core), 0.01)
    bottom = height - 1 - _best_path(_first_edges(-step[::-1], height - 1 - core), 0.01)
    columns = np.arange(width)
    weaker, stronger = sorted(float(np.median(np.abs(step[edge, columns]))) for edge in (top, bottom))
    thickness = float(np.median(bottom - top))
    plausible = _MIN_WIDTH * height < thickness < width
    return _Edges(top, bottom, (0.8 * weaker + 0.2 * stronger) * plausible, image.shape)


@kernel
def _first_edges(step: Array, core: Array) -> Array:
    """Score each row above the core as its edge. An edge behind another, as a wall's is, scores low."""
    score = np.full(step.shape, -1, np.float32)
    for x in range(step.shape[1]):
        passed = 0.0
        for y in range(core[x], -1, -1):
            if y + 4 <= core[x]:
                passed = max(passed, step[y + 4, x])
            # Darkness outside is the usual case. Light outside counts for less, since a glowing rim looks alike.
            score[y, x] = min(max(step[y, x], -0.4 * step[y, x]), 0.2) - 1.5 * min(passed, 0.2)
    return score


@kernel
def _best_path(score: Array, bend: float) -> Array:
    """By dynamic programming, the row in each column of the best path that moves a row at a time, at cost `bend`."""
    height, width = score.shape
    total = np.empty((width, height), np.float32)
    total[0] = score[:, 0]
    for x in range(1, width):
        for y in range(height):
            beside = max(total[x - 1, max(y - 1, 0)], total[x - 1, min(y + 1, height - 1)])
            total[x, y] = score[y, x] + max(total[x - 1, y], beside - bend)
    path = np.empty(width, np.int64)
    path[-1] = total[-1].argmax()
    for x in range(width - 2, -1, -1):
        path[x] = y = path[x + 1]
        for other in (max(y - 1, 0), min(y + 1, height - 1)):
            if total[x, other] - bend > max(total[x, y], total[x, path[x]] - bend):
                path[x] = other
    return path


def _straighten(capture: Grey, edges: _Edges, side: int) -> Region:
    width = edges.shape[1]
    columns = np.linspace(-1, 1, width)
    x = (np.arange(side) + 0.5) / side * 2 - 1
    top, bottom = (_smooth(columns, edge) for edge in (edges.top, edges.bottom))
    tilt = np.arctan(np.polyfit(x, (top(x) + bottom(x)) / 2, 1)[0] / (width / 2))
    x *= np.cos(tilt)  # the same length of finger at any tilt
    offset = ((np.arange(side)[:, None] + 0.5) / side - 0.5) * (1 - 2 * _INSET) * (bottom(x) - top(x)) * np.cos(tilt)
    return resample(
        capture,
        np.ones(edges.shape, np.uint8),
        (x + 1) * width / 2 - 0.5 - offset * np.sin(tilt),
        (top(x) + bottom(x)) / 2 + offset * np.cos(tilt),
    )


def _smooth(columns: Array, edge: Array) -> np.poly1d:
    """A cubic through an edge, ignoring outliers."""
    curve = np.poly1d(np.polyfit(columns, edge, 1))
    for _ in range(3):
        curve = np.poly1d(np.polyfit(columns, edge, 3, w=1 / (1 + ((edge - curve(columns)) / 3) ** 2)))
    return curve
