"""Plain convolution on the CPU, for the layers that Winograd's method does not suit.

Maps are (image, y, x, channel).
"""

import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel
from veinray.kernels.matmul import ROWS, aligned, in_panels, multiply_rows
from veinray.kernels.simd import LANES, load, maximum, splat, store

_AT_ONCE = 6 * ROWS  # places


class DirectConvolution:
    """One layer of any size and stride, padded with (size - 1) // 2 zeros, then optionally 2x2 max pooling, and then
    ReLU unless it is `linear`."""

    def __init__(self, weight: Array, bias: Array, pool: bool = False, stride: int = 1, linear: bool = False) -> None:
        """`weight` is (out, in, size, size), as torch stores it."""
        self._outputs, self._size, self._stride, self._shrink = len(weight), weight.shape[-1], stride, 2 if pool else 1
        self._panels = in_panels(weight.transpose(2, 3, 1, 0).reshape(-1, len(weight)))
        self._bias = in_panels(bias[None])
        self._floor = float(np.finfo(np.float32).min) if linear else 0.0

    def __call__(self, maps: Array) -> Array:
        out = _convolve(maps, self._panels, self._bias, self._size, self._stride, self._shrink, self._floor)
        return out[..., : self._outputs]


class GreyConvolution:
    """A first layer, of 3x3 and with ReLU, on grey images whose channels would be `grey * gain + shift`."""

    def __init__(self, weight: Array, bias: Array, pool: bool, gain: Array, shift: Array) -> None:
        self._taps, self._shrink = np.einsum("ocyx,c->yxo", weight, gain, order="C"), 2 if pool else 1
        # The shift is absent from the zero padding, so each of the nine kinds of border has its own constant.
        present = np.array([[0, 1, 1], [1, 1, 1], [1, 1, 0]], np.float32)
        shifts = np.einsum("yxo,ay,bx->abo", np.einsum("ocyx,c->yxo", weight, shift), present, present)
        self._constants = np.ascontiguousarray(shifts + bias)

    def __call__(self, images: Grey) -> Array:
        count, height, width = images.shape
        out = aligned((count, height // self._shrink, width // self._shrink, self._taps.shape[-1]))
        _convolve_grey(images.astype(np.float32)[..., None], self._taps, self._constants, self._shrink, out)
        return out


@kernel
def _convolve(maps: Array, panels: Array, bias: Array, size: int, stride: int, shrink: int, floor: float) -> Array:
    """A few places' patches are laid out as rows, which stay in cache while each panel passes over them."""
    out = aligned((len(maps), maps.shape[1] // (stride * shrink), maps.shape[2] // (stride * shrink), bias.size))
    count, height, width, outputs = out.shape
    places, pooled, depth, channels = count * height * width, shrink**2, panels.shape[1], maps.shape[-1]
    # Runs are copied in whole vectors, so there is room to read and to write past the last.
    padded = _padded(maps, (size - 1) // 2, size // 2 + -(-LANES // channels))
    _, tall, wide, _ = padded.shape
    patches, products = np.zeros((_AT_ONCE + LANES, depth), np.float32), np.empty((_AT_ONCE, outputs), np.float32)
    for first in range(0, places, _AT_ONCE // pooled):
        used, row = min(_AT_ONCE // pooled, places - first), 0
        for place in range(first, first + used):
            image, rest = divmod(np.uint32(place), np.uint32(height * width))
            top, left = divmod(rest, np.uint32(width))
            for y in range(top * shrink, (top + 1) * shrink):
                for x in range(left * shrink, (left + 1) * shrink):
                    for line in range(size):  # each line of a patch is one run of the maps
                        source = ((image * tall + y * stride + line) * wide + x * stride) * channels
                        for at in range(0, size * channels, LANES):
                            store(patches, row * depth + line * size * channels + at, load(padded, source + at))
                    row += 1
        multiply_rows(patches, row, panels, products)
        for place in range(used):
            for at in range(0, outputs, LANES):
                peak = load(products, place * pooled * outputs + at)
                for other in range(1, pooled):
                    peak = maximum(peak, load(products, (place * pooled + other) * outputs + at))
                store(out, (first + place) * outputs + at, maximum(peak + load(bias, at), splat(floor)))
    return out


@kernel
def _convolve_grey(images: Array, taps: Array, constants: Array, shrink: int, out: Array) -> None:
    (count, height, width, _), (_, out_height, out_width, outputs) = images.shape, out.shape
    padded = _padded(images, 1, 1).reshape(count, height + 2, width + 2)
    for image, top, first in np.ndindex(count, out_height, outputs // LANES):
        for left in range(out_width):
            peak = splat(0)
            for y in range(top * shrink, (top + 1) * shrink):
                for x in range(left * shrink, (left + 1) * shrink):
                    border = ((y > 0) + (y == height - 1)) * 3 + (x > 0) + (x == width - 1)
                    value = load(constants, border * outputs + first * LANES)
                    for dy in range(3):
                        for dx in range(3):
                            pixel = padded[image, np.uint64(y + dy), np.uint64(x + dx)]
                            value = value + splat(pixel) * load(taps, (dy * 3 + dx) * outputs + first * LANES)
                    peak = maximum(peak, value)
            store(out, ((image * out_height + top) * out_width + left) * outputs + first * LANES, peak)


@kernel
def _padded(maps: Array, before: int, after: int) -> Array:
    count, height, width, channels = maps.shape
    padded = np.zeros((count, before + height + after, before + width + after, channels), np.float32)
    for image, y in np.ndindex(count, height):
        source, target = maps[image, y].ravel(), padded[image, before + y, before:].ravel()
        for at in range(len(source)):
            target[at] = source[at]
    return padded
