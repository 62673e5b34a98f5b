"""Ridge alignment: find the rotation, scale and shift that lay a probe's veins over a candidate's, and score them.

The candidate's map is cut into 4x4 blocks. Coarsely, each block is correlated with the probe at every shift, on
a quarter of its cells; a pose then only says at which shift each block should be read, so all poses cost little
more than one. Finely, the probe is warped to the best pose, and each block may stray a little, as skin does.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.cells import LIFT, add_products, as_cells, load_cells, no_cells, repeat_cell, store_cells
from veinray.kernels.simd import LANES, greatest, load, maximum, root, splat, store, total
from veinray.stages.blocks import SHIFTS, block_energies, column_energies, shifted_products, warp
from veinray.templates.ridges import COARSE, DIRECTIONS

CELLS = COARSE.cells
_DEGREES = (0, -5, 5, -10, 10)
_SCALES = (1, 0.92, 1.087)
_UPRIGHT = len(_DEGREES) * len(_SCALES)  # poses with no tilt. Only the best of them is tried tilted.
_BLOCK = 8
_BLOCKS = CELLS // _BLOCK
_SHIFT = 5  # cells each way, for the whole map
_HALF = LANES // 2  # a block's coarse shifts across fill one vector
_MOST_DOWN = 12  # and there is room for this many each way down
_ROW = LANES + _HALF  # of a block's products. A pose may read into the zeros between two rows,
_ROWS = 3 * _MOST_DOWN  # and into those above and below them
_STRAY = 2  # cells each way, for one block
_STRAY_COST = 0.035  # of correlation, for each squared cell
_DAMPING = 0.3  # a block with little in it, or little skin, cannot score high by chance
_PEAKED = 1.8  # times its chance: an impostor scores about 1.65
_RIM = 2  # empty cells round the probe
_SHARPEN = np.array([-1, 20, -1]) / 18  # undoes the blur of enlarging and warping it
_CENTRE = (CELLS - 1) / 2
_REGION_CENTRE = CELLS / 2 - 0.25  # a cell lies on the first of its two pixels

_NOT_SEARCHED = 1e30
_SEARCHED = np.where(abs(np.arange(LANES) - _HALF) <= _SHIFT, 0, -_NOT_SEARCHED).astype(np.float32)
_STRAY_COSTS = np.full((2 * _STRAY + 1, LANES), _NOT_SEARCHED, np.float32)
_STRAY_COSTS[:, : 2 * _STRAY + 1] = _STRAY_COST * (np.mgrid[-_STRAY : _STRAY + 1, -_STRAY : _STRAY + 1] ** 2).sum(0)


@dataclass(frozen=True)
class PoseRange:
    """What is searched, besides rotation, scale and a shift across."""

    aspect: float = 1  # the width of a cell over its height, on the skin
    down: int = _SHIFT  # cells each way: 5 or 9
    tilt: float = 0  # of shear, and of squeeze


def align(probe: Array, candidates: Array, searched: PoseRange) -> tuple[Array, Array, Array]:
    """Each candidate's score, about 0 to 1, and its pose and chance as `FOUND` describes them."""
    # The probe is enlarged bicubically once, so that each warp need only be bilinear.
    framed = cv2.copyMakeBorder(probe.astype(np.float32), *4 * [_RIM], cv2.BORDER_CONSTANT)
    enlarged = cv2.resize(cv2.sepFilter2D(framed, -1, _SHARPEN, _SHARPEN), None, None, 2, 2, cv2.INTER_CUBIC)
    enlarged = cv2.addWeighted(enlarged, 1, enlarged, 0, 0, dtype=cv2.CV_8S).clip(-126, 126)
    enlarged[-2:], enlarged[:, -2:] = 0, 0
    given = np.array(probe, order="C"), enlarged, np.ascontiguousarray(candidates)
    return _align(*given, searched.down, *_poses(searched))


@kernel
def blur(maps: Array) -> Array:
    """Each contiguous map's correlation with itself one cell away: under 0.45 for a sharp image, 0.6 if defocused."""
    found, row = np.empty(len(maps), np.float32), CELLS * DIRECTIONS
    for index in range(len(maps)):
        values = maps[index].ravel()
        beside = _product(values[:-DIRECTIONS], values[DIRECTIONS:]) + _product(values[:-row], values[row:])
        found[index] = beside / (2 * _product(values, values) + 1e-6)
    return found


@kernel
def _product(left: Array, right: Array) -> int:
    sums = np.int32(0)
    for at in range(len(left)):
        sums = np.int32(sums + np.int32(left[at]) * np.int32(right[at]))
    return int(sums)


@cache
def _poses(searched: PoseRange) -> tuple[Array, Array, Array]:
    """For each pose: its matrix, where it reads each block's products, and how it mixes the directions."""
    aspect, tilt = searched.aspect, searched.tilt
    tilts = [(0, 1), *([(tilt, 1), (-tilt, 1), (0, 1 + tilt), (0, 1 / (1 + tilt))] if tilt else [])]
    transforms = np.array(
        [
            scale
            * np.array([[np.cos(turn), -np.sin(turn) / aspect], [np.sin(turn) * aspect, np.cos(turn)]])
            @ np.array([[squeeze, shear], [0, 1]])
            for shear, squeeze in tilts
            for turn in np.radians(_DEGREES)
            for scale in _SCALES
        ]
    )
    blocks = np.array([(x, y) for y, x in np.ndindex(_BLOCKS, _BLOCKS)]) * _BLOCK + (_BLOCK - CELLS) / 2
    across, down = np.rint(blocks @ transforms.transpose(0, 2, 1) - blocks).astype(np.int64).transpose(2, 0, 1)
    places = (np.arange(_BLOCKS**2) * _ROWS + _ROWS // 2 + down) * _ROW + across
    angles = np.arange(DIRECTIONS) * np.pi / DIRECTIONS
    turned = transforms @ np.stack([np.cos(angles), np.sin(angles)])
    apart = (np.arctan2(turned[:, 1], turned[:, 0])[:, None] - angles[:, None] + np.pi / 2) % np.pi - np.pi / 2
    mixes = np.maximum(1 - np.abs(apart) * DIRECTIONS / np.pi, 0)
    return transforms, np.ascontiguousarray(places), np.rint(LIFT * mixes.mT).astype(np.int8, order="C")


@kernel
def _align(
    probe: Array, enlarged: Array, candidates: Array, down: int, transforms: Array, places: Array, mixes: Array
) -> tuple[Array, Array, Array]:
    still = np.zeros((CELLS + 4 * _MOST_DOWN, CELLS + LANES, DIRECTIONS), np.int8)  # as if warped, but not moved
    for y, x, direction in np.ndindex(CELLS, CELLS, DIRECTIONS):
        still[y + _MOST_DOWN, x + _HALF, direction] = min(round(float(probe[y, x, direction]) / 2), LIFT - 1)
    volume = np.zeros((_BLOCKS**2, _ROWS, _ROW), np.float32)
    warped = np.zeros((CELLS + SHIFTS, CELLS + LANES, DIRECTIONS), np.int8)
    scores, maps = np.empty(len(candidates), np.float32), np.empty((len(candidates), 2, 3), np.float32)
    chances, own = np.empty_like(scores), np.empty((_BLOCKS, _BLOCKS), np.float32)
    energy = _product(still.ravel(), still.ravel())
    for index in range(len(candidates)):
        candidate = candidates[index]
        _correlate_blocks(still, candidate, 1, down + 3, volume)
        pose = _best_pose(volume, down, places, 0, _UPRIGHT, 1)
        pose = _best_pose(volume, down, places, pose, len(places), _UPRIGHT)
        shift_y, shift_x = _best_shift(volume, down, places, pose)
        (a, b), (c, d) = transforms[pose]
        x = min(max(round((d * shift_x - b * shift_y) / (a * d - b * c)), -_HALF), _HALF)
        y = min(max(round((a * shift_y - c * shift_x) / (a * d - b * c)), -down - 3), down + 3)
        u, v, centre = x - _STRAY - _CENTRE, y - _STRAY - _CENTRE, 2 * (_CENTRE + _RIM) + 0.5
        matrix = 2 * a, 2 * b, centre + 2 * (a * u + b * v), 2 * c, 2 * d, centre + 2 * (c * u + d * v)
        warp(enlarged, matrix, warped[: CELLS + 2 * _STRAY])
        _turn_directions(warped[: CELLS + 2 * _STRAY], mixes[pose])
        scores[index] = _match_blocks(warped, candidate, block_energies(candidate, 0, _BLOCK, own))
        scale = 1 / np.sqrt(energy * own.sum() + 1e-6)
        chances[index] = scale * _spread(volume)
        if scores[index] > _PEAKED * chances[index]:  # a mate's peak would count, so turn the candidate half round
            _correlate_blocks(still, candidate, -1, _HALF, volume)
            chances[index] = scale * _spread(volume)
        for axis in range(2):
            p, q = transforms[pose, axis]
            maps[index, axis, 0], maps[index, axis, 1] = p, q
            offset = _REGION_CENTRE - _CENTRE
            maps[index, axis, 2] = (p * (x + offset) + q * (y + offset) - offset) / CELLS
    return scores, maps, chances


@kernel
def _spread(volume: Array) -> float:
    """The length of the blocks' products over 16x16 shifts."""
    sums = splat(0)
    for block, dy in np.ndindex(_BLOCKS**2, 2 * _HALF):
        products = load(volume, (block * _ROWS + _ROWS // 2 - _HALF + dy) * _ROW)
        sums = sums + products * products
    return np.sqrt(total(sums))


@kernel
def _correlate_blocks(still: Array, candidate: Array, way: int, reach: int, volume: Array) -> None:
    """Fill volume[block, _ROWS // 2 + dy, _HALF + dx], for dx from -8 and dy from -`reach`.

    A `way` of -1 turns the candidate half round.
    """
    products = np.empty((SHIFTS, LANES), np.float32)
    for block in range(_BLOCKS**2):
        top, left = block // _BLOCKS * _BLOCK, block % _BLOCKS * _BLOCK
        corner = top * CELLS + left if way > 0 else CELLS**2 - 1 - top * CELLS - left
        for start in range(-reach, reach, 2 * SHIFTS):
            for first in (start, start + 1):
                at = (top + _MOST_DOWN + first) * still.shape[1] + left
                shifted_products(still, at, candidate, corner, way, _BLOCK, 2, products)
                for k in range(min(SHIFTS, (reach - first + 1) // 2)):
                    row = block * _ROWS + _ROWS // 2 + first + 2 * k
                    store(volume, row * _ROW, maximum(load(products, k * LANES), splat(0)))


@kernel
def _agreement(volume: Array, places: Array, pose: int, dy: int) -> Any:
    """The sum of the blocks' products at each shift across."""
    sums = load(_SEARCHED, 0)
    for block in range(_BLOCKS**2):
        sums = sums + load(volume, places[np.uint64(pose), block] + dy * _ROW)
    return sums


@kernel
def _best_pose(volume: Array, down: int, places: Array, first: int, end: int, step: int) -> int:
    """The best of a range of poses."""
    best, found = np.float32(0), first
    for pose in range(first, end, step):
        peaks = splat(0)
        for dy in range(-down, down + 1):
            peaks = maximum(peaks, _agreement(volume, places, pose, dy))
        if greatest(peaks) > best:
            best, found = greatest(peaks), pose
    return found


@kernel
def _best_shift(volume: Array, down: int, places: Array, pose: int) -> tuple[int, int]:
    """Its y and x."""
    best, found, sums = np.float32(0), (0, 0), np.empty(LANES, np.float32)
    for dy in range(-down, down + 1):
        agreement = _agreement(volume, places, pose, dy)
        if greatest(agreement) > best:
            store(sums, 0, agreement)
            best, found = greatest(agreement), (dy, int(sums.argmax()) - _HALF)
    return found


@kernel
def _turn_directions(warped: Array, mix: Array) -> None:
    """Turn a warped map's directions as its places were turned."""
    p, q, r, s, zero = repeat_cell(mix, 0), repeat_cell(mix, 1), repeat_cell(mix, 2), repeat_cell(mix, 3), no_cells()
    for at in range(0, warped.size // DIRECTIONS, LANES):
        cells = load_cells(warped, at)
        a, b = add_products(zero, p, cells), add_products(zero, q, cells)
        store_cells(warped, at, as_cells(a, b, add_products(zero, r, cells), add_products(zero, s, cells)))


@kernel
def _match_blocks(warped: Array, candidate: Array, own: Array) -> float:
    """The mean over the blocks of the best normalised correlation near their place, less the cost of straying."""
    strays, wide = 2 * _STRAY + 1, warped.shape[1]
    columns = np.empty((_BLOCKS, strays, wide), np.float32)
    for row, dy, part in np.ndindex(_BLOCKS, strays, wide // LANES):
        at = (row * _BLOCK + dy) * wide + part * LANES
        column_energies(warped, at, _BLOCK, columns, (row * strays + dy) * wide + part * LANES)
    mean_energy = np.float32(0)
    for row, x in np.ndindex(_BLOCKS, CELLS):
        mean_energy += columns[row, _STRAY, _STRAY + x] / _BLOCKS**2
    floor = splat(_DAMPING * np.sqrt(own.mean() * mean_energy) + 1e-6)
    score, products = 0.0, np.empty((SHIFTS, LANES), np.float32)
    for row, column in np.ndindex(_BLOCKS, _BLOCKS):
        top, left, best = row * _BLOCK, column * _BLOCK, splat(0)
        shifted_products(warped, top * wide + left, candidate, top * CELLS + left, 1, _BLOCK, 1, products)
        for dy in range(strays):
            energies = splat(0)
            for x in range(left, left + _BLOCK):
                energies = energies + load(columns, (row * strays + dy) * wide + x)
            both = splat(1 - _DAMPING) * root(splat(own[row, column]) * energies) + floor
            best = maximum(best, load(products, dy * LANES) / both - load(_STRAY_COSTS, dy * LANES))
        score += greatest(best)
    return score / _BLOCKS**2
