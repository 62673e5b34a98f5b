"""Random fields and curves, from which identities and capture conditions are drawn."""

import cv2
import numpy as np
from numpy.random import Generator

SIDE = 112  # of the network's input
CANVAS = 160  # an identity is drawn beyond the region, for a capture's pose to bring into view
_POINTS = 16  # along each curve
_SUBPIXEL = 4  # bits of OpenCV's fixed-point coordinates


def field(random: Generator, cells: int, side: int = CANVAS) -> np.ndarray:
    """Smooth noise with a deviation of about 1 and `cells` independent values along each side."""
    return cv2.resize(random.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def log_uniform(random: Generator, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def curves(random: Generator, starts: np.ndarray, headings: np.ndarray, length: float, wander: float) -> np.ndarray:
    """(n, points) curves of about `length` pixels. A point is x + iy, and headings are in radians."""
    shape = (len(starts), _POINTS)
    turns = random.normal(0, wander, shape)
    angles = headings[:, None] + 0.5 * turns.cumsum(1) + turns
    steps = length / _POINTS * random.uniform(0.6, 1.4, (len(starts), 1)) * np.exp(1j * angles)
    return starts[:, None] + steps.cumsum(1) - steps


def branches(random: Generator, parents: np.ndarray, count: int, length: float, wander: float) -> np.ndarray:
    """Curves that leave `parents` at random places."""
    parent, place = random.integers(len(parents), size=count), random.integers(_POINTS - 1, size=count)
    starts = parents[parent, place]
    turns = random.choice([-1, 1], count) * random.uniform(0.4, 1.5, count)
    return curves(random, starts, np.angle(parents[parent, place + 1] - starts) + turns, length, wander)


def scatter(random: Generator, count: int) -> np.ndarray:
    """Points anywhere on the canvas."""
    return random.uniform(0, CANVAS, count) + 1j * random.uniform(0, CANVAS, count)


def stroke(random: Generator, lines: np.ndarray, width: float) -> np.ndarray:
    """A canvas from 0 to 1 that holds `lines`, each with its own strength and a width near `width`."""
    canvas = np.zeros((CANVAS, CANVAS), np.uint8)
    points = np.rint(np.stack([lines.real, lines.imag], -1) * 2**_SUBPIXEL).astype(np.int32)
    strengths = np.sort(random.integers(100, 256, len(lines)))
    widths = np.rint(width * random.uniform(0.6, 1.3, len(lines))).clip(1).astype(int)
    for line, strength, thickness in zip(points, strengths.tolist(), widths.tolist(), strict=True):
        kind = cv2.LINE_AA if thickness == 1 else cv2.LINE_8  # wide lines are slow to antialias, and blurred anyway
        cv2.polylines(canvas, [line], False, strength, thickness, kind, _SUBPIXEL)
    return blur(canvas.astype(np.float32) / 255, max(0.45, 0.4 * width))
