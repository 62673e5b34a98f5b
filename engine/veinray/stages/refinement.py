"""Matching two finer ridge maps from a pose that is nearly right, while letting the skin stretch smoothly.

The candidate's map is cut into 6x6 blocks, and each is correlated with the warped probe at 9x9 shifts. A block's shift
is chosen mostly by its neighbours' correlations, so an impostor gains little from the search. The shifts then correct
the pose. The score is divided by how well these two maps correlate by chance, which is high when both are blurred or
striped alike.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel
from veinray.kernels.simd import LANES, greatest, load, maximum, neighbours, splat, store
from veinray.stages.blocks import LANE_NUMBERS, SHIFTS, block_energies, shifted_products, warp
from veinray.templates.ridges import DIRECTIONS, OFF_SKIN

_PASSES = 3
_BLOCKS = 6  # a side
_REACH = SHIFTS // 2  # cells each way
_ROWS = SHIFTS + 2  # a block's correlations: a vector for each vertical shift, between two empty ones
_NOTHING = -1e3  # the correlation at a shift that is not searched
_DAMPING = 0.3  # a block with little in it, or little skin, cannot score high by chance
_FULL = 0.6  # of the mean energy: a block with that much is taken to be skin in both maps
_LEVEL = 40  # between two of a packed direction's four strengths, in bytes
_SEARCHED = ((LANE_NUMBERS >= 1) & (LANE_NUMBERS <= SHIFTS)).astype(np.float32)  # the lanes that hold shifts
_ELSEWHERE = _NOTHING * (1 - _SEARCHED)


class Tuning(NamedTuple):
    promising: float  # the mean correlation from which another pass, at the corrected pose, is worth its time
    own_say: float  # the weight of a block's own correlation in choosing its shift; 1 would be a free search
    shift_cost: float  # of correlation, for each squared cell from the pose
    step_cost: float  # for each cell by which neighbouring blocks' shifts differ
    decay: float  # of a block's influence, for each block of distance
    chance: float  # the chance correlation of a block in ordinary images
    lead: float  # the most by which the mean correlation may exceed that of the weaker half of the blocks


def refine(probe: Array, candidates: Grey, poses: Array, tuning: Tuning) -> tuple[Array, Array]:
    """The scores of packed maps against a probe's filtered one, and their corrected poses."""
    poses = poses.copy()
    framed = cv2.copyMakeBorder(probe.clip(-126, 126), 1, 3, 1, 3, cv2.BORDER_CONSTANT)
    return _refine(framed, np.ascontiguousarray(candidates), poses, tuning), poses


@kernel
def _refine(probe: Array, candidates: Grey, poses: Array, tuning: Tuning) -> Array:
    cells = candidates.shape[1]
    candidate = np.empty((cells, cells, DIRECTIONS), np.int8)
    warped = np.zeros((cells + SHIFTS, cells + LANES, DIRECTIONS), np.int8)
    own, theirs = np.empty((_BLOCKS, _BLOCKS), np.float32), np.empty((_BLOCKS, _BLOCKS), np.float32)
    volume = np.full((_BLOCKS**2, _ROWS, LANES), _NOTHING, np.float32)
    by_chance = volume.copy()
    scores, found = np.empty(len(candidates), np.float32), np.empty(_BLOCKS**2, np.float32)
    for index in range(len(candidates)):
        _unpack(candidates[index], candidate)
        block_energies(candidate, 0, cells // _BLOCKS, own)
        for _ in range(_PASSES):
            warp(probe, _matrix(poses[index], cells), warped[:-1])
            block_energies(warped, _REACH * warped.shape[1] + _REACH + 1, cells // _BLOCKS, theirs)
            both = np.sqrt(own * theirs).ravel()
            gains = 1 / ((1 - _DAMPING) * both + _DAMPING * both.mean() + 1e-6)
            _correlate(warped, candidate, 1, gains, volume)
            support = _neighbours_support(volume, tuning)
            shifts = _choose_shifts(volume, support, tuning)
            for block in range(_BLOCKS**2):
                found[block] = volume[block, shifts[block, 1] + _REACH + 1, shifts[block, 0] + _REACH + 1]
            _correct_pose(poses[index], volume, shifts, found, cells)
            if found.mean() < tuning.promising:
                break
        # A block turned half round in its place has the same kind of texture, but is as another person's.
        _correlate(warped, candidate, -1, gains, by_chance)
        chance = np.mean(by_chance[:, 1:-1:_REACH, 1 : SHIFTS + 1] ** 2)
        # A mate agrees all over. Marks on the sensor agree in some blocks, and leave the others to chance.
        full = np.sort(found[both >= _FULL * both.mean()])
        excess = max(full.mean() - full[: (len(full) + 1) // 2].mean() - tuning.lead, 0) * len(full) / len(found)
        scores[index] = (found.mean() - excess) / np.sqrt(0.5 + chance / tuning.chance**2 / 2)
    return scores


@kernel
def _unpack(packed: Grey, out: Array) -> None:
    """The strengths less each direction's mean, and 0 off the skin. A cell's four bytes are worked on as one word."""
    codes, words = packed.ravel(), out.view(np.uint32).ravel()
    a = b = c = d = skin = np.int32(0)
    for at in range(len(codes)):
        code = np.int32(0 if codes[at] == OFF_SKIN else codes[at])
        a, b = np.int32(a + (code & 3)), np.int32(b + (code >> 2 & 3))
        c, d = np.int32(c + (code >> 4 & 3)), np.int32(d + (code >> 6))
        skin = np.int32(skin + (codes[at] != OFF_SKIN))
    offsets = 0  # 128 less each mean, so that no byte borrows from the next
    for direction, sums in enumerate((a, b, c, d)):
        offsets |= 128 - round(_LEVEL * sums / max(int(skin), 1)) << 8 * direction
    for at in range(len(codes)):
        bits = np.uint32(codes[at])
        levels = np.uint32(bits | bits << 6 | bits << 12 | bits << 18) & np.uint32(0x03030303)
        words[at] = 0 if bits == OFF_SKIN else np.uint32(levels * _LEVEL + offsets) ^ np.uint32(0x80808080)


@kernel
def _matrix(pose: Array, cells: int) -> tuple[float, float, float, float, float, float]:
    """From the warped map, whose first column is before the first shift, to the probe within its rim of one cell."""
    (a, b, c), (d, e, f) = pose.astype(np.float64)
    centre = cells / 2 - 0.25  # a cell lies on the first of its two pixels
    u, v = -_REACH - 1 - centre, -_REACH - centre
    return a, b, a * u + b * v + c * cells + centre + 1, d, e, d * u + e * v + f * cells + centre + 1


@kernel
def _correlate(warped: Array, candidate: Array, way: int, gains: Array, volume: Array) -> None:
    """volume[block, 1 + _REACH + dy, 1 + _REACH + dx]. A `way` of -1 turns each block half round."""
    cells = len(candidate)
    side, products = cells // _BLOCKS, np.empty((SHIFTS, LANES), np.float32)
    for block in range(_BLOCKS**2):
        top, left = block // _BLOCKS * side, block % _BLOCKS * side
        corner = top * cells + left + (way < 0) * (side - 1) * (cells + 1)
        shifted_products(warped, top * warped.shape[1] + left, candidate, corner, way, side, 1, products)
        for dy in range(SHIFTS):
            correlations = splat(gains[block]) * load(_SEARCHED, 0) * load(products, dy * LANES)
            store(volume, (block * _ROWS + 1 + dy) * LANES, correlations + load(_ELSEWHERE, 0))


@kernel
def _neighbours_support(volume: Array, tuning: Tuning) -> Array:
    """For each block and shift, how well all other blocks agree with it: passed along the rows, then the columns."""
    size, cost, decay = _ROWS * LANES, splat(tuning.step_cost), splat(tuning.decay)
    support, source, message = np.zeros_like(volume), volume, np.empty(size, np.float32)
    for step, line_step in ((1, _BLOCKS), (_BLOCKS, 1)):
        for line, backward in np.ndindex(_BLOCKS, 2):
            message[:] = 0
            for turn in range(_BLOCKS - 1):
                block = line * line_step + (_BLOCKS - 1 - turn if backward else turn) * step
                first, following = block * size, (block - step if backward else block + step) * size
                above, here = splat(_NOTHING), _allowing_a_step(message, source, first, LANES, cost)
                for at in range(LANES, size - LANES, LANES):
                    below = _allowing_a_step(message, source, first, at + LANES, cost)
                    passed = decay * maximum(here, maximum(above, below) - cost)
                    store(message, at, passed)
                    store(support, following + at, load(support, following + at) + passed)
                    above, here = here, below
        if step == 1:
            source = volume + support
    return support


@kernel
def _allowing_a_step(message: Array, source: Array, first: int, at: int, cost: Any) -> Any:
    """One row of what a block passes on, at each shift or at the one beside it."""
    agreement = load(message, at) + load(source, first + at)
    left, right = neighbours(agreement)
    return maximum(agreement, maximum(left, right) - cost)


@kernel
def _choose_shifts(volume: Array, support: Array, tuning: Tuning) -> Array:
    """Each block's x and y."""
    shifts, worths = np.zeros((_BLOCKS**2, 2), np.int64), np.empty((SHIFTS, LANES), np.float32)
    dx = load(LANE_NUMBERS, 0) - splat(1 + _REACH)
    for block in range(_BLOCKS**2):
        best, row = np.float32(_NOTHING), _REACH
        for y in range(SHIFTS):
            at, costs = (block * _ROWS + 1 + y) * LANES, splat(tuning.shift_cost) * (dx * dx + splat((y - _REACH) ** 2))
            worth = load(support, at) + splat(tuning.own_say) * load(volume, at) - costs + load(_ELSEWHERE, 0)
            store(worths, y * LANES, worth)
            if greatest(worth) > best:
                best, row = greatest(worth), y
        shifts[block, 0], shifts[block, 1] = worths[row].argmax() - 1 - _REACH, row - _REACH
    return shifts


@kernel
def _correct_pose(pose: Array, volume: Array, shifts: Array, found: Array, cells: int) -> None:
    """Fit an affine map to the blocks' shifts by least squares, trusting the blocks that correlate."""
    weights = np.maximum(found, 0) ** 2
    weights /= weights.sum() + 1e-9
    places, moves = np.empty((2, 2, _BLOCKS**2))
    for block in range(_BLOCKS**2):
        x, y = shifts[block, 0] + _REACH + 1, shifts[block, 1] + _REACH + 1
        places[0, block], places[1, block] = block % _BLOCKS, block // _BLOCKS
        moves[0, block] = shifts[block, 0] + _peak(volume[block, y, x - 1], found[block], volume[block, y, x + 1])
        moves[1, block] = shifts[block, 1] + _peak(volume[block, y - 1, x], found[block], volume[block, y + 1, x])
    places = (places + 0.5) / _BLOCKS - 0.5
    mean_x, mean_y = (weights * places[0]).sum(), (weights * places[1]).sum()
    u, v = places[0] - mean_x, places[1] - mean_y
    stiffness = 0.004  # beside a variance of 0.08 when all blocks count: it keeps a few from setting the slope
    uu, uv, vv = (weights * u * u).sum() + stiffness, (weights * u * v).sum(), (weights * v * v).sum() + stiffness
    before = pose.copy()
    for axis in range(2):
        move = weights * moves[axis] / cells
        along_u, along_v = (move * u).sum(), (move * v).sum()
        a, b = (vv * along_u - uv * along_v) / (uu * vv - uv**2), (uu * along_v - uv * along_u) / (uu * vv - uv**2)
        for column, change in enumerate((a, b, move.sum() - a * mean_x - b * mean_y)):
            pose[:, column] += before[:, axis] * change


@kernel
def _peak(before: float, at: float, after: float) -> float:
    """Where the parabola through three correlations peaks, within half a cell."""
    bend = 2 * at - before - after
    return min(max((after - before) / (2 * bend), -0.5), 0.5) if 1e-6 < bend < 100 else 0.0
