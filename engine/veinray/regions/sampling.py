"""Reading a capture at any place, angle and scale. Points are x + iy, with pixel centres at whole numbers."""

from dataclasses import dataclass

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey


@dataclass(frozen=True)
class Window:
    """A square of the capture, at any angle."""

    centre: complex
    right: complex  # from its left side to its right

    @classmethod
    def round_all(cls, shape: tuple[int, ...]) -> "Window":
        return cls(complex(shape[1] - 1, shape[0] - 1) / 2, max(shape))

    def place(self, point: Array) -> Array:
        """Where points of the window, in sides from its middle, lie in the capture."""
        return self.centre + self.right * point

    def matrix(self, side: int, shrunk: int = 1) -> Array:
        """From the pixels of a picture of the window to those of the capture, which may have been shrunk."""
        step = self.right / side / shrunk
        first = (self.centre + 0.5 + 0.5j) / shrunk - (0.5 + 0.5j) - step * (1 + 1j) * (side - 1) / 2
        return np.array([[step.real, -step.imag, first.real], [step.imag, step.real, first.imag]])


class Sampler:
    """A capture, averaged before it is read so that every resolution gives the same picture."""

    def __init__(self, capture: Grey) -> None:
        self.shape = capture.shape
        self._halvings = [capture]

    def picture(self, window: Window, side: int, interpolation: int = cv2.INTER_LINEAR) -> Grey:
        """The window, `side` pixels across. Beyond the frame its edge is repeated."""
        image, shrunk = self._averaged(abs(window.right) / side)
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            image, window.matrix(side, shrunk), (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def inside(self, window: Window, side: int) -> Grey:
        """1 where the window's picture shows the capture, and 0 beyond the frame."""
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(np.ones(self.shape, np.uint8), window.matrix(side), (side, side), flags=flags)

    def read(self, points: Array, step: float) -> Grey:
        """The capture at a grid of complex64 points, about `step` pixels apart."""
        image, shrunk = self._averaged(step)
        points = (points + (0.5 + 0.5j)) * (1 / shrunk) - (0.5 + 0.5j)
        return cv2.remap(image, as_pairs(points), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def holds(self, points: Array) -> Array:
        """Whether each point is in the frame."""
        x, y = points.real + 0.5, points.imag + 0.5
        return (x >= 0) & (x <= self.shape[1]) & (y >= 0) & (y <= self.shape[0])

    def shares(self, points: Array) -> Array:
        """(n, 2): x and y as shares of the capture's width and height."""
        return (as_pairs(points) + np.float32(0.5)) / np.array(self.shape[::-1], np.float32)

    def _averaged(self, step: float) -> tuple[Grey, int]:
        """The capture with no detail finer than `step` pixels, and the factor by which it was shrunk."""
        level = int(np.log2(np.clip(step, 1, min(self.shape))))
        while len(self._halvings) <= level:
            last = self._halvings[-1]
            even = last[: len(last) // 2 * 2, : last.shape[1] // 2 * 2]
            self._halvings.append(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        image, rest = self._halvings[level], step / 2**level
        if rest > 1.2:  # below that, interpolation averages enough
            image = cv2.GaussianBlur(image, (3, 3), 0.4 * (rest**2 - 1) ** 0.5)
        return image, 2**level


def as_pairs(points: Array) -> Array:
    """Complex points as float32 x and y, on a last axis."""
    return np.ascontiguousarray(points, np.complex64).view(np.float32).reshape(*points.shape, 2)
