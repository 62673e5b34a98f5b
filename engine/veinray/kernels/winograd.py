"""3x3 convolution on the CPU by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a quarter of the multiplications.

Each 6x6 tile of the input is transformed, multiplied with the transformed filters at each of its 36 positions,
and transformed back to 4x4 outputs. The three steps run over a few tiles at a time, so they stay in cache.
Maps are (image, y, x, channel), with a multiple of 16 channels.
"""

from typing import Any

import numpy as np

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.matmul import ROWS, aligned, multiply_six, store_six
from veinray.kernels.simd import LANES, load, maximum, prefetch, splat, store


class Convolution:
    """One layer with padding 1, then ReLU, then optionally 2x2 max pooling."""

    def __init__(self, weight: Array, bias: Array, pool: bool) -> None:
        """`weight` is (out, in, 3, 3), as torch stores it."""
        outputs, inputs = weight.shape[:2]
        self._filters = aligned((outputs // LANES, 36, inputs, LANES))
        _transform_filters(weight, self._filters)
        self._bias, self._pool = bias, pool

    def __call__(self, maps: Array) -> Array:
        return _convolve(maps, self._filters, self._bias, self._pool)


@kernel
def _spread_filter(a: Any, b: Any, c: Any) -> Any:
    even, far = (a + c) * splat(-1 / 6), a * splat(1 / 24) + c * splat(1 / 6)
    return (
        a * splat(0.25),
        even - b * splat(1 / 6),
        even + b * splat(1 / 6),
        far + b * splat(1 / 12),
        far - b * splat(1 / 12),
        c,
    )


@kernel
def _spread_input(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    four, five = splat(4), splat(5)
    p, q, r, s = e - four * c, d - four * b, e - c, splat(2) * (d - b)
    return four * a - five * c + e, p + q, p - q, r + s, r - s, four * b - five * d + f


@kernel
def _gather_output(m: Array, at: int, step: int) -> Any:
    b, c, d, e = load(m, at + step), load(m, at + 2 * step), load(m, at + 3 * step), load(m, at + 4 * step)
    p, q, r, s = b + c, b - c, d + e, d - e
    return load(m, at) + p + r, q + splat(2) * s, p + splat(4) * r, q + splat(8) * s + load(m, at + 5 * step)


@kernel
def _transform_filters(weight: Array, filters: Array) -> None:
    inputs = weight.shape[1]
    taps, half = np.empty((9, LANES), np.float32), np.empty((18, LANES), np.float32)
    for block in range(len(filters)):
        for channel in range(inputs):
            for lane in range(LANES):
                for tap in range(9):
                    taps[tap, lane] = weight[block * LANES + lane, channel, tap // 3, tap % 3]
            for x in range(3):
                six = _spread_filter(load(taps, x * LANES), load(taps, (3 + x) * LANES), load(taps, (6 + x) * LANES))
                store_six(half, x * LANES, 3 * LANES, six)
            for y in range(6):
                at = 3 * y * LANES
                six = _spread_filter(load(half, at), load(half, at + LANES), load(half, at + 2 * LANES))
                store_six(filters, ((block * 36 + y * 6) * inputs + channel) * LANES, inputs * LANES, six)


@kernel
def _spread_line(source: Array, at: int, step: int) -> Any:
    a, b, c = load(source, at), load(source, at + step), load(source, at + 2 * step)
    return _spread_input(a, b, c, load(source, at + 3 * step), load(source, at + 4 * step), load(source, at + 5 * step))


@kernel
def _transform_tile(maps: Array, image: int, top: int, left: int, tiles: Array, slot: int, scratch: Array) -> None:
    _, height, width, channels = maps.shape
    inside = top >= 0 and left >= 0 and top + 6 <= height and left + 6 <= width
    plane = tiles.shape[1] * tiles.shape[2]
    for channel in range(0, channels, LANES):
        corner = ((image * height + top) * width + left) * channels + channel
        for x in range(6):
            if inside:
                six = _spread_line(maps, corner + x * channels, width * channels)
            else:
                for y in range(6):
                    real = 0 <= top + y < height and 0 <= left + x < width
                    value = load(maps, corner + (y * width + x) * channels) if real else splat(0)
                    store(scratch, (36 + y) * LANES, value)
                six = _spread_line(scratch, 36 * LANES, LANES)
            store_six(scratch, x * LANES, 6 * LANES, six)
        for y in range(6):
            six = _spread_line(scratch, y * 6 * LANES, LANES)
            store_six(tiles, y * 6 * plane + slot * tiles.shape[2] + channel, plane, six)


@kernel
def _multiply(tiles: Array, count: int, filters: Array, block: int, products: Array) -> None:
    """At each position, (tiles x inputs) times (inputs x 16 outputs), for this block of outputs and the next."""
    inputs = filters.shape[2]
    rows = tiles.reshape(-1, tiles.shape[2])
    groups = (count + ROWS - 1) // ROWS
    share = inputs // groups + 1
    for position in range(36):
        panel = (block * 36 + position) * inputs * LANES
        second = panel + 36 * inputs * LANES if block + 1 < len(filters) else -1
        for group in range(groups):
            for line in range(group * share, min((group + 1) * share, inputs)):
                prefetch(filters, panel + (inputs + line) * LANES)
                prefetch(filters, max(second, panel) + (inputs + line) * LANES)
            row = position * tiles.shape[1] + group * ROWS
            multiply_six(rows, row, filters, panel, second, inputs, products, row * 2 * LANES, 2 * LANES)


@kernel
def _convolve(maps: Array, filters: Array, bias: Array, pool: bool) -> Array:
    count, height, width, channels = maps.shape
    out_height, out_width, outputs = height >> pool, width >> pool, len(bias)
    out = aligned((count, out_height, out_width, outputs))
    # Small filters stay in cache, and then so should the tiles. Large ones are best read for many tiles at once.
    chunk = ROWS * (3 if channels <= 64 else 8 if channels <= 128 else 22)
    # The odd padding keeps the rows of a chunk out of each other's cache sets.
    tiles, products = aligned((36, chunk + 1, channels + LANES)), aligned((36, chunk + 1, 2 * LANES))
    down, across = (height + 3) // 4, (width + 3) // 4
    total = count * down * across
    plane = products.shape[1] * 2 * LANES
    scratch = np.empty((42, LANES), np.float32)
    places = np.empty((chunk, 3), np.int64)
    zero = splat(0)
    for first in range(0, total, chunk):
        used = min(chunk, total - first)
        for slot in range(used):
            image, rest = divmod(first + slot, down * across)
            top, left = rest // across * 4, rest % across * 4
            places[slot, 0], places[slot, 1], places[slot, 2] = image, top, left
            _transform_tile(maps, image, top - 1, left - 1, tiles, slot, scratch)
        tiles[:, used : used + -used % ROWS] = 0
        for block in range(len(filters)):
            if block % 2 == 0:
                _multiply(tiles, used, filters, block, products)
            offset = load(bias, block * LANES)
            for slot in range(used):
                image, top, left = places[slot, 0], places[slot, 1], places[slot, 2]
                for x in range(6):
                    four = _gather_output(products, x * plane + (2 * slot + block % 2) * LANES, 6 * plane)
                    for y in range(4):
                        store(scratch, (y * 6 + x) * LANES, four[y])
                if pool:
                    for y in range(min(2, out_height - top // 2)):
                        upper = _gather_output(scratch, y * 12 * LANES, LANES)
                        lower = _gather_output(scratch, (y * 12 + 6) * LANES, LANES)
                        at = ((image * out_height + top // 2 + y) * out_width + left // 2) * outputs + block * LANES
                        for x in range(min(2, out_width - left // 2)):
                            peak = maximum(
                                maximum(upper[2 * x], upper[2 * x + 1]), maximum(lower[2 * x], lower[2 * x + 1])
                            )
                            store(out, at + x * outputs, maximum(peak + offset, zero))
                else:
                    for y in range(min(4, height - top)):
                        four = _gather_output(scratch, y * 6 * LANES, LANES)
                        at = ((image * height + top + y) * width + left) * outputs + block * LANES
                        for x in range(4):
                            if left + x < width:
                                store(out, at + x * outputs, maximum(four[x] + offset, zero))
    return out
