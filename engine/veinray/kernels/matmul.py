"""Matrix products on one core, in a fixed order.

BLAS rounds a row differently by what else is in its batch, and its threads spin against the workers'.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.extending import register_jitable
from threadpoolctl import threadpool_limits

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.simd import LANES, load, splat, store, wide_registers

ROWS = 6  # multiplied at once: 6 x 16 sums fill 12 of AVX2's 16 registers
_STRIP = 128  # rows of a matrix that stay in cache while they are packed


class FixedMatrix:
    """A right-hand side that is used many times, packed once into panels of 16 columns."""

    def __init__(self, matrix: Array) -> None:
        self._width, self._panels = matrix.shape[1], in_panels(matrix)

    def apply(self, rows: Array) -> Array:
        """`rows @ matrix`."""
        padded = np.zeros((len(rows) + -len(rows) % ROWS, rows.shape[1]), np.float32)
        padded[: len(rows)] = rows
        out = np.empty((len(padded), len(self._panels) * LANES), np.float32)
        multiply_rows(padded, len(rows), self._panels, out)
        return out[: len(rows), : self._width]


def in_panels(matrix: Array) -> Array:
    """(depth, width) as (panels, depth, 16), with zeros after the last column."""
    depth, width = matrix.shape
    panels = aligned((-(-width // LANES), depth, LANES))
    whole = width // LANES
    for top in range(0, depth, _STRIP):
        strip = matrix[top : top + _STRIP, : whole * LANES]
        panels[:whole, top : top + _STRIP] = strip.reshape(len(strip), whole, LANES).swapaxes(0, 1)
    if whole < len(panels):
        panels[-1] = np.pad(matrix[:, whole * LANES :], ((0, 0), (0, -width % LANES)))
    return panels


@register_jitable
def aligned(shape: tuple[int, ...]) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = 1
    for length in shape:
        size *= length
    buffer = np.empty(size + LANES, np.float32)
    start = -np.intp(buffer.ctypes.data) % 64 // 4
    return buffer[start : start + size].reshape(shape)


@kernel
def multiply_six(
    left: Array, row: int, panels: Array, start: int, second: int, depth: int, out: Array, at: int, step: int
) -> None:
    """Six rows of `left`, from `row`, times the (depth, 16) panels at offsets `start` and `second`.

    The products go side by side into `out`, from offset `at`, in rows `step` apart. A `second` below 0 is left out.
    """
    if second >= 0 and wide_registers():
        first_sums, second_sums = _times_two_panels(left, row, panels, start, second, depth)
        store_six(out, at, step, first_sums)
        store_six(out, at + LANES, step, second_sums)
        return
    store_six(out, at, step, _times_panel(left, row, panels, start, depth))
    if second >= 0:
        store_six(out, at + LANES, step, _times_panel(left, row, panels, second, depth))


@kernel
def _times_panel(left: Array, row: int, panels: Array, start: int, depth: int) -> Any:
    a = b = c = d = e = f = splat(0)
    for k in range(depth):
        w, (p, q, r, s, t, u) = load(panels, start + k * LANES), _column(left, row, k)
        a, b, c, d, e, f = a + w * p, b + w * q, c + w * r, d + w * s, e + w * t, f + w * u
    return a, b, c, d, e, f


@kernel
def _times_two_panels(left: Array, row: int, panels: Array, start: int, second: int, depth: int) -> Any:
    """The same sums in the same order. Each value of `left` is loaded once for both, which is 1.6 times as quick."""
    a = b = c = d = e = f = g = h = i = j = m = n = splat(0)
    for k in range(depth):
        w, v = load(panels, start + k * LANES), load(panels, second + k * LANES)
        p, q, r, s, t, u = _column(left, row, k)
        a, b, c, d, e, f = a + w * p, b + w * q, c + w * r, d + w * s, e + w * t, f + w * u
        g, h, i, j, m, n = g + v * p, h + v * q, i + v * r, j + v * s, m + v * t, n + v * u
    return (a, b, c, d, e, f), (g, h, i, j, m, n)


@kernel
def _column(left: Array, row: int, k: int) -> Any:
    a, b, c = splat(left[np.uint64(row), k]), splat(left[np.uint64(row + 1), k]), splat(left[np.uint64(row + 2), k])
    d, e = splat(left[np.uint64(row + 3), k]), splat(left[np.uint64(row + 4), k])
    return a, b, c, d, e, splat(left[np.uint64(row + 5), k])


@kernel
def store_six(array: Array, at: int, step: int, six: Any) -> None:
    for i in range(6):
        store(array, at + i * step, six[i])


@kernel
def multiply_rows(left: Array, rows: int, panels: Array, out: Array) -> None:
    """The first `rows` of `left`, and the rest of their last six, times a matrix that is `in_panels`."""
    count, depth, _ = panels.shape
    for panel in range(0, count, 2):
        start, second = panel * depth * LANES, (panel + 1) * depth * LANES if panel + 1 < count else -1
        for row in range(0, rows, ROWS):
            multiply_six(left, row, panels, start, second, depth, out, (row * count + panel) * LANES, count * LANES)


_LIMITING = threading.Lock()


@contextmanager
def repeatable_blas() -> Iterator[None]:
    """One thread, since BLAS rounds differently with each number of them, and a Ray job gets fewer than a shell."""
    with _LIMITING, threadpool_limits(1):
        yield
