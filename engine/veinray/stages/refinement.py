"""Matching two finer ridge maps from a pose that is nearly right, while letting the skin stretch smoothly.

The candidate's map is cut into 6x6 blocks, and each is correlated with the warped probe at 9x9 shifts. A block's shift
is chosen mostly by its neighbours' correlations, so an impostor gains little from the search. The shifts then correct
the pose. The score is divided by how well these two maps correlate by chance, which is high when both are blurred or
striped alike.
"""

from typing import NamedTuple

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel
from veinray.kernels.simd import LANES, load, load_quarter, maximum, splat, store, store_quarter, total
from veinray.templates.ridges import DIRECTIONS, OFF_SKIN, STRENGTHS

_PASSES = 3
_BLOCKS = 6  # a side
_REACH = 4  # cells each way
_SHIFTS = 2 * _REACH + 1
_ROWS = _SHIFTS + 2  # a block's correlations: a vector for each vertical shift, between two empty ones
_NOTHING = -1e3  # the correlation at a shift that is not searched
_DAMPING = 0.3  # a block with little in it, or little skin, cannot score high by chance
_FULL = 0.6  # of the mean energy: a block with that much is taken to be skin in both maps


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
    framed = cv2.copyMakeBorder(probe, 1, 3, 1, 3, cv2.BORDER_CONSTANT).astype(np.float32)
    return _refine(framed, np.ascontiguousarray(candidates), poses, tuning), poses


@kernel
def _refine(probe: Array, candidates: Grey, poses: Array, tuning: Tuning) -> Array:
    cells = candidates.shape[1]
    candidate = np.empty((cells, cells, DIRECTIONS), np.float32)
    turned = np.empty_like(candidate)
    warped = np.empty((cells + 2 * _REACH, cells + 2 * _REACH, DIRECTIONS), np.float32)
    volume = np.full((_BLOCKS**2, _ROWS, LANES), _NOTHING, np.float32)
    by_chance = volume.copy()
    scores, found = np.empty(len(candidates), np.float32), np.empty(_BLOCKS**2, np.float32)
    for index in range(len(candidates)):
        _unpack(candidates[index], candidate)
        own = _energies(candidate, 0)
        for _ in range(_PASSES):
            _warp(probe, poses[index], warped)
            both = np.sqrt(own * _energies(warped, _REACH))
            gains = 1 / ((1 - _DAMPING) * both + _DAMPING * both.mean() + 1e-6)
            _correlate(warped, candidate, gains, 1, volume)
            support = _neighbours_support(volume, tuning)
            shifts = _choose_shifts(volume, support, tuning)
            for block in range(_BLOCKS**2):
                found[block] = volume[block, shifts[block, 1] + _REACH + 1, shifts[block, 0] + _REACH + 1]
            _correct_pose(poses[index], volume, shifts, found, cells)
            if found.mean() < tuning.promising:
                break
        _turn_blocks(candidate, turned)
        _correlate(warped, turned, gains, _REACH, by_chance)
        chance = np.mean(by_chance[:, 1:-1:_REACH, 1 : _SHIFTS + 1] ** 2)
        # A mate agrees all over. Marks on the sensor agree in some blocks, and leave the others to chance.
        full = np.sort(found[both >= _FULL * both.mean()])
        excess = max(full.mean() - full[: (len(full) + 1) // 2].mean() - tuning.lead, 0) * len(full) / len(found)
        scores[index] = (found.mean() - excess) / np.sqrt(0.5 + chance / tuning.chance**2 / 2)
    return scores


@kernel
def _unpack(packed: Grey, out: Array) -> Array:
    """The strengths less each direction's mean, and 0 off the skin."""
    counts = np.zeros(256, np.float32)
    for code in packed.ravel():
        counts[code] += 1
    counts[OFF_SKIN] = 0
    levels = STRENGTHS - (STRENGTHS * counts.reshape(-1, 1)).sum(0) / max(counts.sum(), np.float32(1))
    levels[OFF_SKIN] = 0
    source, target = levels.view(np.complex128).ravel(), out.view(np.complex128).ravel()  # a cell at a time
    for at, code in enumerate(packed.ravel()):
        target[at] = source[code]
    return out


@kernel
def _turn_blocks(cells: Array, out: Array) -> None:
    """Each block turned half round in its place: the same kind of texture, but another person's."""
    side, source, target = len(cells) // _BLOCKS, cells.view(np.complex128), out.view(np.complex128)
    for top in range(0, len(cells), side):
        for left in range(0, len(cells), side):
            for y in range(side):
                for x in range(side):
                    target[np.uint64(top + y), np.uint64(left + x), 0] = source[
                        np.uint64(top + side - 1 - y), np.uint64(left + side - 1 - x), 0
                    ]


@kernel
def _energies(cells: Array, margin: int) -> Array:
    wide = len(cells)
    side, energies = (wide - 2 * margin) // _BLOCKS, np.empty(_BLOCKS**2, np.float32)
    for block in range(_BLOCKS**2):
        corner, sums = ((margin + block // _BLOCKS * side) * wide + margin + block % _BLOCKS * side), splat(0)
        for row in range(side):
            for column in range(0, side * DIRECTIONS, LANES):
                values = load(cells, (corner + row * wide) * DIRECTIONS + column)
                sums = sums + values * values
        energies[block] = total(sums)
    return energies


@kernel
def _warp(probe: Array, pose: Array, out: Array) -> None:
    """Resample bilinearly. `probe` has one empty cell before its own, and three after."""
    cells, stride = len(probe) - 4, len(probe) * DIRECTIONS
    centre, limit = cells / 2 - 0.25, np.float32(cells + 1)  # a cell lies on the first of its two pixels
    places, across, down = np.empty(len(out), np.int32), np.empty(len(out), np.float32), np.empty(len(out), np.float32)
    (a, b, c), (d, e, f) = pose
    for row in range(len(out)):
        u, v = -_REACH - centre, row - _REACH - centre
        first_x = np.float32(a * u + b * v + c * cells + centre + 1)
        first_y = np.float32(d * u + e * v + f * cells + centre + 1)
        for column in range(len(out)):  # apart from the next loop, so that it is vectorised
            x = min(max(first_x + a * np.float32(column), np.float32(0)), limit)
            y = min(max(first_y + d * np.float32(column), np.float32(0)), limit)
            left, top = np.floor(x), np.floor(y)
            places[column] = np.int32(top * np.float32(stride) + left * np.float32(DIRECTIONS))
            across[column], down[column] = x - left, y - top
        for column in range(len(out)):
            at, share = places[column], splat(across[column])
            upper, lower = load_quarter(probe, at), load_quarter(probe, at + stride)
            upper = upper + share * (load_quarter(probe, at + DIRECTIONS) - upper)
            lower = lower + share * (load_quarter(probe, at + stride + DIRECTIONS) - lower)
            store_quarter(out, (row * len(out) + column) * DIRECTIONS, upper + splat(down[column]) * (lower - upper))


@kernel
def _correlate(warped: Array, candidate: Array, gains: Array, step: int, volume: Array) -> None:
    """volume[block, 1 + _REACH + dy, 1 + _REACH + dx], at every `step`-th vertical shift."""
    cells, wide = len(candidate), len(warped)
    side = cells // _BLOCKS
    for block in range(_BLOCKS**2):
        top, left = block // _BLOCKS * side, block % _BLOCKS * side
        for dy in range(0, _SHIFTS, step):
            a = b = c = d = e = f = g = h = i = splat(0)
            for row in range(top, top + side):
                at = ((row + dy) * wide + left) * DIRECTIONS
                # Four cells further on, five of the nine shifts read what was read before.
                p, q, r = load(warped, at), load(warped, at + 4), load(warped, at + 8)
                s, t = load(warped, at + 12), load(warped, at + 16)
                for column in range(0, side * DIRECTIONS, LANES):
                    value = load(candidate, (row * cells + left) * DIRECTIONS + column)
                    a, b, c, d, e = a + value * p, b + value * q, c + value * r, d + value * s, e + value * t
                    p, q, r = t, load(warped, at + column + 20), load(warped, at + column + 24)
                    s, t = load(warped, at + column + 28), load(warped, at + column + 32)
                    f, g, h, i = f + value * q, g + value * r, h + value * s, i + value * t
            for dx, sums in enumerate((a, b, c, d, e, f, g, h, i)):
                volume[block, dy + 1, dx + 1] = gains[block] * total(sums)


@kernel
def _neighbours_support(volume: Array, tuning: Tuning) -> Array:
    """For each block and shift, how well all other blocks agree with it: passed along the rows, then the columns."""
    size = _ROWS * LANES
    gathered = volume.copy()
    carried, message = np.full(size, _NOTHING, np.float32), np.full(size, _NOTHING, np.float32)
    cost, decay = splat(tuning.step_cost), splat(tuning.decay)
    for step, line_step in ((1, _BLOCKS), (_BLOCKS, 1)):
        source = gathered.copy()
        for line, backward in np.ndindex(_BLOCKS, 2):
            message[LANES:-LANES] = 0
            for turn in range(_BLOCKS):
                first = (line * line_step + (_BLOCKS - 1 - turn if backward else turn) * step) * size
                for at in range(LANES, size - LANES, LANES):
                    store(gathered, first + at, load(gathered, first + at) + load(message, at))
                    store(message, at, load(message, at) + load(source, first + at))
                for at in range(LANES, size - LANES, LANES):
                    beside = maximum(load(message, at - 1), load(message, at + 1))
                    store(carried, at, maximum(load(message, at), beside - cost))
                for at in range(LANES, size - LANES, LANES):
                    beside = maximum(load(carried, at - LANES), load(carried, at + LANES))
                    store(message, at, decay * maximum(load(carried, at), beside - cost))
    return gathered - volume


@kernel
def _choose_shifts(volume: Array, support: Array, tuning: Tuning) -> Array:
    """Each block's x and y."""
    shifts = np.zeros((_BLOCKS**2, 2), np.int64)
    for block in range(_BLOCKS**2):
        best = -np.inf
        for y in range(1, _SHIFTS + 1):
            for x in range(1, _SHIFTS + 1):
                dx, dy = x - 1 - _REACH, y - 1 - _REACH
                worth = (
                    support[block, y, x] + tuning.own_say * volume[block, y, x] - tuning.shift_cost * (dx**2 + dy**2)
                )
                if worth > best:
                    best, shifts[block, 0], shifts[block, 1] = worth, dx, dy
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
