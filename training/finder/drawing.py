"""What every kind of scene is drawn with. A picture is float32 light, where 1 is about the brightness of skin."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from veinray.kernels.arrays import Array
from veinray.regions.network import VIEW, Kind

Y, X = np.mgrid[:VIEW, :VIEW].astype(np.float32)
MIDDLE = (VIEW - 1) / 2
_SUBPIXEL = 4  # bits of OpenCV's fixed-point coordinates


@dataclass(frozen=True)
class Scene:
    kind: Kind
    light: Array
    inside: Array  # 1 where the view shows the capture
    mask: Array = field(default_factory=lambda: np.zeros_like(X))  # how much of each pixel is the hand or finger
    centre: complex = 0  # x + iy, from the middle of the view
    forward: complex = 1  # toward the fingertips, as long as the hand or finger is wide
    upright: bool = False  # the finder turned this view itself, so it only ever sees it this way up


class Canvas:
    """Shapes drawn at twice the view's size, for smooth edges. Points are x + iy from the middle of the view."""

    def __init__(self) -> None:
        self._pixels = np.zeros((2 * VIEW, 2 * VIEW), np.uint8)

    def polygon(self, points: Array, value: float = 1) -> None:
        cv2.fillPoly(self._pixels, [self._fixed(points)], 255 * value, shift=_SUBPIXEL)

    def line(self, points: Array, thickness: float, value: float = 1) -> None:
        thickness = max(1, round(2 * thickness))
        cv2.polylines(self._pixels, [self._fixed(points)], False, 255 * value, thickness, shift=_SUBPIXEL)

    def picture(self) -> Array:
        return cv2.resize(self._pixels, (VIEW, VIEW), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)

    @staticmethod
    def _fixed(points: Array) -> Array:
        pairs = np.ascontiguousarray(points, np.complex128).view(np.float64).reshape(-1, 2)
        return ((2 * pairs + (VIEW - 0.5)) * 2**_SUBPIXEL).astype(np.int32)


def chance(random: Generator, probability: float) -> bool:
    return random.random() < probability


def sign(random: Generator) -> int:
    return 1 if chance(random, 0.5) else -1


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def jitter(random: Generator, spread: float) -> complex:
    return complex(random.normal(0, spread), random.normal(0, spread))


def direction(radians: float) -> complex:
    return complex(np.exp(1j * radians))


def axes(centre: complex, forward: complex) -> tuple[Array, Array]:
    """How far each pixel is ahead of `centre` and beside it, in lengths of `forward`."""
    x, y, step = X - float(MIDDLE + centre.real), Y - float(MIDDLE + centre.imag), complex(1 / forward)
    return x * step.real - y * step.imag, x * step.imag + y * step.real


def blur(picture: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def ramp(distance: Array, softness: float) -> Array:
    """0 where `distance` is negative and 1 where it is positive, changing over `softness`."""
    return np.clip(distance * float(1 / softness) + 0.5, 0, 1)


def paint(picture: Array, cover: Array, light: Array | float) -> Array:
    return picture + cover * (light - picture)


def mottle(random: Generator, cells: int, strength: float) -> Array:
    """A smooth random factor about 1, with `cells` bumps across the view and a log spread of up to `strength`."""
    coarse = random.standard_normal((cells, cells), np.float32) * random.uniform(0, strength)
    return np.exp(cv2.resize(coarse, (VIEW, VIEW), interpolation=cv2.INTER_CUBIC))


def wandering_lines(
    random: Generator, count: int, centre: complex, reach: complex, spread: float, thickness: float
) -> Array:
    """Lines like veins, from 0 to 1, about as long as `reach` and within about `spread` radians of it."""
    turns = random.normal(0, spread, (count, 1)) + random.normal(0, random.uniform(0.08, 0.35), (count, 7)).cumsum(1)
    lines = (reach * random.uniform(0.08, 0.25, (count, 1)) * np.exp(1j * turns)).cumsum(1)
    lines += centre + abs(reach) * random.normal(0, 0.3, (count, 2)).view(complex) - lines.mean(1, keepdims=True)
    canvas = Canvas()
    for line, weight in zip(lines, np.sort(random.uniform(0.35, 1, count)), strict=True):
        canvas.line(line, thickness * weight, weight)
    return blur(canvas.picture(), 0.4 + thickness * random.uniform(0.1, 0.5))
