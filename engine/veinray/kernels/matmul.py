"""Matrix products on one core, in a fixed order.

BLAS rounds a row differently by what else is in its batch, and its threads spin against the workers'.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.simd import LANES, load, splat, store

ROWS = 6  # multiplied at once: 6 x 16 sums fill 12 of AVX2's 16 registers


class FixedMatrix:
    """A right-hand side that is used many times, packed once into panels of 16 columns."""

    def __init__(self, matrix: Array) -> None:
        depth, self._width = matrix.shape
        count = -(-self._width // LANES)
        self._panels = aligned((count, depth, LANES))
        self._panels[:] = (
            np.pad(matrix, ((0, 0), (0, -self._width % LANES))).reshape(depth, count, LANES).swapaxes(0, 1)
        )

    def apply(self, rows: Array) -> Array:
        """`rows @ matrix`."""
        padded = np.zeros((len(rows) + -len(rows) % ROWS, rows.shape[1]), np.float32)
        padded[: len(rows)] = rows
        return _multiply(padded, self._panels)[: len(rows), : self._width]


def aligned(shape: tuple[int, ...]) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    buffer = np.empty(size + LANES, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(shape)


@kernel
def multiply_six(left: Array, row: int, panels: Array, start: int, depth: int) -> Any:
    """Six rows of `left`, from `row`, times the (depth, 16) panel at offset `start`."""
    a = b = c = d = e = f = splat(0)
    for k in range(depth):
        w = load(panels, start + k * LANES)
        a = a + w * splat(left[np.uint64(row), k])
        b = b + w * splat(left[np.uint64(row + 1), k])
        c = c + w * splat(left[np.uint64(row + 2), k])
        d = d + w * splat(left[np.uint64(row + 3), k])
        e = e + w * splat(left[np.uint64(row + 4), k])
        f = f + w * splat(left[np.uint64(row + 5), k])
    return a, b, c, d, e, f


@kernel
def store_six(array: Array, at: int, step: int, six: Any) -> None:
    for i in range(6):
        store(array, at + i * step, six[i])


@kernel
def _multiply(left: Array, panels: Array) -> Array:
    count, depth, _ = panels.shape
    out = np.empty((len(left), count * LANES), np.float32)
    for panel in range(count):
        for row in range(0, len(left), ROWS):
            six = multiply_six(left, row, panels, panel * depth * LANES, depth)
            store_six(out, (row * count + panel) * LANES, count * LANES, six)
    return out


_LIMITING = threading.Lock()


@contextmanager
def repeatable_blas() -> Iterator[None]:
    """One thread, since BLAS rounds differently with each number of them, and a Ray job gets fewer than a shell."""
    with _LIMITING, threadpool_limits(1):
        yield
