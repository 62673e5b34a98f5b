"""Ridge maps: how strongly a dark line runs through each place, in each of four directions."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel, quantile
from veinray.kernels.simd import LANES, load, splat, store

DIRECTIONS = 4  # six matched no better, and four cells of four fill one vector
OFF_SKIN = 255  # of a packed cell; the strengths have length 1 at most, so four maxima cannot occur
_REACH = 6  # of the filters, in pixels
_RIM = 7 / 128  # of the region's side: the skin is eroded by a square this wide, since its outline is dark too


@dataclass(frozen=True)
class RidgeScale:
    """The filters run on the region at twice `cells` pixels a side."""

    cells: int  # a multiple of 16
    sigma: float  # across a line, in those pixels
    elongation: float  # along it, as a multiple of `sigma`
    softness: float  # responses below this share of the median are mostly noise, and are not scaled up

    @cached_property
    def filters(self) -> Array:
        """Second derivatives of an elongated Gaussian, one a column."""
        y, x = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1, 1) / self.sigma
        angle = np.arange(DIRECTIONS) * np.pi / DIRECTIONS
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        bell = np.exp(-((along / self.elongation) ** 2 + across**2) / 2)
        filters = bell * (across**2 - (bell * across**2).sum(0) / bell.sum(0))
        return (filters / np.abs(filters).sum(0)).astype(np.float32)


COARSE = RidgeScale(cells=32, sigma=1.4, elongation=1.6, softness=0.5)


def ridge_map(pixels: Grey, skin: Array, scale: RidgeScale = COARSE) -> Grey:
    """(cells, cells, 4), from 1 to 255 on skin and 0 off it. Direction k runs k * 45 degrees from x toward y."""
    size, on = (2 * scale.cells,) * 2, skin.view(np.uint8)
    # On the log image a vein has the same contrast under any light.
    log = cv2.LUT(pixels, np.log(np.arange(256, dtype=np.float32) + np.float32(0.05 * cv2.mean(pixels, on)[0] + 1)))
    log = cv2.resize(log, size, interpolation=cv2.INTER_AREA)
    inner = np.ones(size, bool)
    if not skin.all():
        inner = cv2.erode(on * np.uint8(255), np.ones((int(_RIM * len(skin)) | 1,) * 2, np.uint8))
        inner = cv2.resize(inner, size, interpolation=cv2.INTER_AREA) > 252
        if not inner[::2, ::2].any():
            return np.zeros((scale.cells, scale.cells, DIRECTIONS), np.uint8)
        log = _carried_outward(log, inner)
    # Bright lines are the gaps between veins, and tendons and joints that everybody has.
    dark = np.maximum(filter_bank(cv2.copyMakeBorder(log, *4 * [_REACH], cv2.BORDER_REPLICATE), scale.filters), 0)
    energy, on_skin = np.einsum("kyx,kyx->yx", dark, dark), inner[::2, ::2]
    gain = 254 / np.sqrt(energy + np.float32(scale.softness**2 * quantile(energy[on_skin], 0.5) + 1e-9)) * on_skin
    return cv2.copyTo(cv2.convertScaleAbs(cv2.merge(list(dark * gain)), beta=1), on_skin.astype(np.uint8))


def _carried_outward(log: Array, inner: Array) -> Array:
    """With the skin's brightness beyond it too, or the outline would be the strongest ridge."""
    weight = inner.astype(np.float32)
    near = cv2.GaussianBlur(log * weight, (11, 11), 1.5) + np.float32(1e-4 * cv2.mean(log, inner.view(np.uint8))[0])
    outside = near / (cv2.GaussianBlur(weight, (11, 11), 1.5) + np.float32(1e-4))
    return cv2.copyTo(log, inner.view(np.uint8), outside)


@kernel
def filter_bank(padded: Array, filters: Array) -> Array:
    """Correlate at every second pixel, giving a plane for each direction. BLAS would wake its threads for this."""
    size, stride = 2 * _REACH + 1, padded.shape[1] // 2
    cells = stride - _REACH
    phases = np.stack((padded[:, ::2], padded[:, 1::2]))
    out = np.empty((DIRECTIONS, cells, cells), np.float32)
    for y in range(cells):
        for x in range(0, cells, LANES):
            a = b = c = d = splat(0)
            for dy in range(size):
                for dx in range(size):
                    pixels, tap = (
                        load(phases, (dx % 2 * len(padded) + 2 * y + dy) * stride + x + dx // 2),
                        dy * size + dx,
                    )
                    a, b = a + splat(filters[tap, 0]) * pixels, b + splat(filters[tap, 1]) * pixels
                    c, d = c + splat(filters[tap, 2]) * pixels, d + splat(filters[tap, 3]) * pixels
            for direction, sums in enumerate((a, b, c, d)):
                store(out, (direction * cells + y) * cells + x, sums)
    return out


@kernel
def pack(ridges: Grey) -> Grey:
    """A ridge map as one byte a cell: each direction's strength in two bits, direction 0 lowest."""
    cells = np.empty(ridges.shape[:2], np.uint8)
    for y, x in np.ndindex(*cells.shape):
        code = 0
        for direction in range(DIRECTIONS):
            code |= (ridges[y, x, direction] * 3 + 127) // 255 << 2 * direction
        cells[y, x] = code if ridges[y, x, 0] else OFF_SKIN
    return cells


# The strengths, from 0 to 1, that each packed byte stands for.
STRENGTHS = (np.arange(256)[:, None] >> 2 * np.arange(DIRECTIONS) & 3).astype(np.float32) / 3
STRENGTHS[OFF_SKIN] = 0
