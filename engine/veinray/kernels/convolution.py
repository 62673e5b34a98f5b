"""Convolution on the CPU as a matrix product, for the layers that Winograd's method does not suit.

Maps are (image, y, x, channel).
"""

import numpy as np

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.matmul import ROWS, aligned, in_panels, multiply_rows
from veinray.kernels.simd import LANES, load, maximum, splat, store

_AT_ONCE = 6 * ROWS  # places


class DirectConvolution:
    """One layer of any size and stride, padded with (size - 1) // 2 zeros, and then ReLU unless it is `linear`."""

    def __init__(self, weight: Array, bias: Array, stride: int = 1, linear: bool = False) -> None:
        """`weight` is (out, in, size, size), as torch stores it."""
        self._outputs, self._size, self._stride = len(weight), weight.shape[-1], stride
        self._panels = in_panels(weight.transpose(2, 3, 1, 0).reshape(-1, len(weight)))
        self._bias = in_panels(bias[None])
        self._floor = float(np.finfo(np.float32).min) if linear else 0.0

    def __call__(self, maps: Array) -> Array:
        count, height, width, _ = maps.shape
        out = aligned((count, height // self._stride, width // self._stride, self._bias.size))
        _convolve(maps, self._panels, self._bias, self._size, self._stride, self._floor, out)
        return out[..., : self._outputs]


@kernel
def _convolve(maps: Array, panels: Array, bias: Array, size: int, stride: int, floor: float, out: Array) -> None:
    """A few places' patches are laid out as rows, which stay in cache while each panel passes over them."""
    count, height, width, outputs = out.shape
    places, depth, channels = count * height * width, panels.shape[1], maps.shape[-1]
    # Runs are copied in whole vectors, so there is room to read and to write past the last.
    padded = _padded(maps, (size - 1) // 2, size // 2 + -(-LANES // channels))
    _, tall, wide, _ = padded.shape
    patches, products = np.zeros((_AT_ONCE + LANES, depth), np.float32), np.empty((_AT_ONCE, outputs), np.float32)
    for first in range(0, places, _AT_ONCE):
        used = min(_AT_ONCE, places - first)
        for row in range(used):
            image, rest = divmod(np.uint32(first + row), np.uint32(height * width))
            y, x = divmod(rest, np.uint32(width))
            for line in range(size):  # each line of a patch is one run of the maps
                source = ((image * tall + y * stride + line) * wide + x * stride) * channels
                for at in range(0, size * channels, LANES):
                    store(patches, row * depth + line * size * channels + at, load(padded, source + at))
        multiply_rows(patches, used, panels, products)
        for row in range(used):
            for at in range(0, outputs, LANES):
                value = load(products, row * outputs + at) + load(bias, at)
                store(out, (first + row) * outputs + at, maximum(value, splat(floor)))


@kernel
def _padded(maps: Array, before: int, after: int) -> Array:
    count, height, width, channels = maps.shape
    padded = np.zeros((count, before + height + after, before + width + after, channels), np.float32)
    for image, y in np.ndindex(count, height):
        source, target = maps[image, y].ravel(), padded[image, before + y, before:].ravel()
        for at in range(len(source)):
            target[at] = source[at]
    return padded
