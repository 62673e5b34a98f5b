"""The ridge map: how strongly a dark line runs through each place, in each of four directions."""

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel
from veinray.kernels.simd import LANES, load, splat, store

CELLS, DIRECTIONS = 32, 4  # six directions matched no better, and four cells of four fill one vector

_SIDE = 2 * CELLS  # the filters run on the region at this size
_SIGMA = 1.4  # across a vein, at that size
_ELONGATION = 1.6
_REACH = 6
_SOFTNESS = 0.5  # responses below this share of the median are mostly noise, and are not scaled up


def ridge_map(pixels: Grey, skin: Array) -> Grey:
    """(32, 32, 4), from 1 to 255 on skin and 0 off it. Direction k runs k * 45 degrees from x toward y."""
    # On the log image a vein has the same contrast under any light.
    log = np.log(pixels.astype(np.float32) + np.float32(0.05 * pixels[skin].mean() + 1))
    log = cv2.resize(log, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    inner = cv2.erode(skin.astype(np.uint8), np.ones((7, 7), np.uint8)).astype(np.float32)
    inner = cv2.resize(inner, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) > 0.99
    if not inner.all():  # carry the skin's brightness outward, or the outline would be the strongest ridge
        weight = inner.astype(np.float32)
        near = cv2.GaussianBlur(log * weight, (0, 0), 1.5) + np.float32(1e-4) * log[inner].mean()
        log = np.where(inner, log, near / (cv2.GaussianBlur(weight, (0, 0), 1.5) + np.float32(1e-4)))

    padded = cv2.copyMakeBorder(log, *4 * [_REACH], cv2.BORDER_REPLICATE)
    # Bright lines are the gaps between veins, and tendons and joints that everybody has.
    dark = np.maximum(filter_bank(padded, FILTERS), 0)
    energy, on_skin = np.einsum("yxk,yxk->yx", dark, dark), inner[::2, ::2]
    strength = dark / np.sqrt(energy + _SOFTNESS**2 * np.median(energy[on_skin]) + 1e-9)[..., None]
    return (np.rint(1 + 254 * strength) * on_skin[..., None]).astype(np.uint8)


@kernel
def filter_bank(padded: Array, filters: Array) -> Array:
    """Correlate at every second pixel. BLAS would wake its threads for this, under workers that fill the cores."""
    size, stride = 2 * _REACH + 1, padded.shape[1] // 2
    phases = np.stack((padded[:, ::2], padded[:, 1::2]))
    out = np.empty((DIRECTIONS, CELLS, CELLS), np.float32)
    for direction, y in np.ndindex(DIRECTIONS, CELLS):
        left = right = splat(0)
        for dy in range(size):
            for dx in range(size):
                at, tap = (
                    (dx % 2 * len(padded) + 2 * y + dy) * stride + dx // 2,
                    splat(filters[dy * size + dx, direction]),
                )
                left, right = left + tap * load(phases, at), right + tap * load(phases, at + LANES)
        store(out, (direction * CELLS + y) * CELLS, left)
        store(out, (direction * CELLS + y) * CELLS + LANES, right)
    return np.ascontiguousarray(out.transpose(1, 2, 0))


def _filters() -> Array:
    """Second derivatives of an elongated Gaussian, one a column."""
    y, x = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1, 1) / _SIGMA
    angle = np.arange(DIRECTIONS) * np.pi / DIRECTIONS
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    bell = np.exp(-((along / _ELONGATION) ** 2 + across**2) / 2)
    filters = bell * (across**2 - (bell * across**2).sum(0) / bell.sum(0))
    return (filters / np.abs(filters).sum(0)).astype(np.float32)


FILTERS = _filters()
