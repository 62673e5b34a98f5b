"""Ridge alignment: find the rotation, scale and shift that lay a probe's veins over a candidate's, and score them.

The candidate's map is cut into 4x4 blocks. Coarsely, each block is correlated with the probe at every shift, on
a quarter of its cells; a pose then only says at which shift each block should be read, so all poses cost little
more than one. Finely, the probe is warped to the best pose, and each block may stray a little, as skin does.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.simd import LANES, add_quarters, load, load_quarter, maximum, splat, store, store_quarter, total
from veinray.templates.ridges import COARSE, DIRECTIONS

CELLS = COARSE.cells
_DEGREES = (0, -5, 5, -10, 10)
_SCALES = (1, 0.92, 1.087)
_UPRIGHT = len(_DEGREES) * len(_SCALES)  # poses with no tilt. Only the best of them is tried tilted.
_PHASES = 64  # places between two cells at which the probe can be read
_BLOCK = 8
_BLOCKS = CELLS // _BLOCK
_SHIFT = 5  # cells each way, for the whole map
_HALF = LANES // 2  # a block's coarse shifts across fill one vector
_MOST_DOWN = 12  # and there is room for this many each way down
_VOLUME_ROWS = 3 * LANES
_STRAY = 2  # cells each way, for one block
_STRAY_COST = 0.035  # of correlation, for each squared cell
_DAMPING = 0.3  # a block with little in it, or little skin, cannot score high by chance
_PEAKED = 1.8  # times its chance: an impostor scores about 1.65
_MARGIN = _MOST_DOWN + _STRAY
_WIDE = CELLS + 2 * _MARGIN
_CENTRE = (CELLS - 1) / 2
_REGION_CENTRE = CELLS / 2 - 0.25  # a cell lies on the first of its two pixels


@dataclass(frozen=True)
class PoseRange:
    """What is searched, besides rotation, scale and a shift across."""

    aspect: float = 1  # the width of a cell over its height, on the skin
    down: int = _SHIFT  # cells each way: 5 or 9
    tilt: float = 0  # of shear, and of squeeze


def align(probe: Array, candidates: Array, searched: PoseRange) -> tuple[Array, Array, Array]:
    """Each candidate's score, about 0 to 1, and its pose and chance as `FOUND` describes them."""
    return _align(
        probe.astype(np.float32, order="C"), np.ascontiguousarray(candidates), searched.down, *_poses(searched)
    )


@kernel
def blur(maps: Array) -> Array:
    """Each contiguous map's correlation with itself one cell away: under 0.45 for a sharp image, 0.6 if defocused."""
    found, values = np.empty(len(maps), np.float32), np.empty((CELLS + 1, CELLS, DIRECTIONS), np.float32)
    values[CELLS] = 0
    for index in range(len(maps)):
        _as_floats(maps[index], values[:CELLS])
        sums = splat(0)
        for at in range(0, CELLS * CELLS * DIRECTIONS, LANES):
            sums = sums + load(values, at) * (load(values, at + DIRECTIONS) + load(values, at + CELLS * DIRECTIONS))
        found[index] = total(sums) / (2 * _energy(values) + 1e-6)
    return found


@cache
def _poses(searched: PoseRange) -> tuple[Array, Array, Array]:
    """For each pose: its matrix, how far it moves each block, and how it mixes the directions."""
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
    offsets = np.rint(blocks @ transforms.transpose(0, 2, 1) - blocks).astype(np.int64)
    angles = np.arange(DIRECTIONS) * np.pi / DIRECTIONS
    turned = transforms @ np.stack([np.cos(angles), np.sin(angles)])
    apart = (np.arctan2(turned[:, 1], turned[:, 0])[:, None] - angles[:, None] + np.pi / 2) % np.pi - np.pi / 2
    return transforms, offsets, np.maximum(1 - np.abs(apart) * DIRECTIONS / np.pi, 0).astype(np.float32)


@kernel
def _align(
    probe: Array, candidates: Array, down: int, transforms: Array, offsets: Array, mixes: Array
) -> tuple[Array, Array, Array]:
    planes = np.zeros((DIRECTIONS, CELLS + 2 * _MOST_DOWN, CELLS + LANES), np.float32)
    framed = np.zeros((CELLS + 6, CELLS + 6, DIRECTIONS), np.float32)
    for y, x, direction in np.ndindex(CELLS, CELLS, DIRECTIONS):
        planes[direction, y + _MOST_DOWN, x + _HALF] = framed[y + 3, x + 3, direction] = probe[y, x, direction]
    volume = np.zeros((_BLOCKS**2, _VOLUME_ROWS, 3 * LANES), np.float32)
    candidate, warped = np.empty_like(probe), np.empty((_WIDE, _WIDE, DIRECTIONS), np.float32)
    scores, maps = np.empty(len(candidates), np.float32), np.empty((len(candidates), 2, 3), np.float32)
    chances, energy, best = np.empty_like(scores), _energy(probe), np.empty((len(candidates), 3), np.int64)
    for index in range(len(candidates)):
        _correlate_blocks(planes, _as_floats(candidates[index], candidate), down + 3, volume)
        upright = _best_pose(volume, down, offsets, 0, _UPRIGHT, 1)[0]
        best[index] = _best_pose(volume, down, offsets, upright, len(offsets), _UPRIGHT)
        chances[index] = _spread(volume)
    last = -1
    for index in np.argsort(best[:, 0]):  # so that the probe is warped once for each pose
        pose, shift_y, shift_x = best[index]
        (a, b), (c, d) = transforms[pose]
        if pose != last:
            _warp(framed, transforms[pose], mixes[pose], warped)
            last = pose
        x = min(max(round((d * shift_x - b * shift_y) / (a * d - b * c)), -_HALF), _HALF)
        y = min(max(round((a * shift_y - c * shift_x) / (a * d - b * c)), -down - 3), down + 3)
        scores[index] = _match_blocks(warped, _as_floats(candidates[index], candidate), _MARGIN + y, _MARGIN + x)
        scale = 1 / np.sqrt(energy * _energy(candidate) + 1e-6)
        chances[index] *= scale
        if scores[index] > _PEAKED * chances[index]:  # a mate's peak would count, so turn the candidate half round
            _correlate_blocks(planes, candidate[::-1, ::-1].copy(), _HALF, volume)
            chances[index] = scale * _spread(volume)
        for axis in range(2):
            p, q = transforms[pose, axis]
            maps[index, axis, 0], maps[index, axis, 1] = p, q
            offset = _REGION_CENTRE - _CENTRE
            maps[index, axis, 2] = (p * (x + offset) + q * (y + offset) - offset) / CELLS
    return scores, maps, chances


@kernel
def _as_floats(stored: Array, out: Array) -> Array:
    source, target = stored.reshape(-1), out.reshape(-1)
    for at in range(len(target)):
        target[at] = source[at]
    return out


@kernel
def _energy(values: Array) -> float:
    sums = splat(0)
    for at in range(0, values.size, LANES):
        sums = sums + load(values, at) * load(values, at)
    return total(sums)


@kernel
def _spread(volume: Array) -> float:
    """The length of the blocks' products over 16x16 shifts."""
    sums = splat(0)
    for block, dy in np.ndindex(_BLOCKS**2, 2 * _HALF):
        products = load(volume, ((block * _VOLUME_ROWS + _VOLUME_ROWS // 2 - _HALF + dy) * 3 + 1) * LANES)
        sums = sums + products * products
    return np.sqrt(total(sums))


@kernel
def _correlate_blocks(planes: Array, candidate: Array, reach: int, volume: Array) -> None:
    """Fill volume[block, _VOLUME_ROWS // 2 + dy, LANES + _HALF + dx], for dx from -8 and dy from -`reach`."""
    wide, zero = CELLS + LANES, splat(0)
    for block in range(_BLOCKS**2):
        top, left = block // _BLOCKS * _BLOCK, block % _BLOCKS * _BLOCK
        for first in range(-reach, reach, 4):
            a = b = c = d = zero
            for y in range(top, top + _BLOCK, 2):
                for x in range(left, left + _BLOCK, 2):
                    for direction in range(DIRECTIONS):
                        value = splat(candidate[np.uint64(y), np.uint64(x), direction])
                        at = (direction * planes.shape[1] + y + _MOST_DOWN + first) * wide + x
                        a, b = a + value * load(planes, at), b + value * load(planes, at + wide)
                        c, d = c + value * load(planes, at + 2 * wide), d + value * load(planes, at + 3 * wide)
            for row, sums in enumerate((a, b, c, d)):
                store(
                    volume,
                    ((block * _VOLUME_ROWS + _VOLUME_ROWS // 2 + first + row) * 3 + 1) * LANES,
                    maximum(sums, zero),
                )


@kernel
def _best_pose(volume: Array, down: int, offsets: Array, first: int, end: int, step: int) -> tuple[int, int, int]:
    """The best of a range of poses, and its shift."""
    sums = np.empty(LANES, np.float32)
    best, found = np.float32(0), (first, 0, 0)
    for pose in range(first, end, step):
        for dy in range(-down, down + 1):
            running = splat(0)
            for block in range(_BLOCKS**2):
                row = block * _VOLUME_ROWS + _VOLUME_ROWS // 2 + dy + offsets[pose, block, 1]
                running = running + load(volume, (row * 3 + 1) * LANES + offsets[pose, block, 0])
            store(sums, 0, running)
            for dx in range(-_SHIFT, _SHIFT + 1):
                if sums[_HALF + dx] > best:
                    best, found = sums[_HALF + dx], (pose, dy, dx)
    return found


@kernel
def _warp(framed: Array, transform: Array, mix: Array, out: Array) -> None:
    """Resample the probe about its centre, bicubically, and turn its directions with it."""
    turned, cells, stride = np.empty_like(framed), framed.reshape(-1, DIRECTIONS), framed.shape[1] * DIRECTIONS
    for cell in range(len(cells)):
        mixed = splat(0)
        for source in range(DIRECTIONS):
            mixed = mixed + splat(cells[cell, source]) * load_quarter(mix, source * DIRECTIONS)
        store_quarter(turned, cell * DIRECTIONS, mixed)
    out[:] = 0
    (a, b), (c, d) = transform * _PHASES
    for row in range(_WIDE):
        u, v = -_MARGIN - _CENTRE, row - _MARGIN - _CENTRE
        first_x, first_y = (_CENTRE + 2) * _PHASES + 0.5 + a * u + b * v, (_CENTRE + 2) * _PHASES + 0.5 + c * u + d * v
        for column in range(_WIDE):
            x, across = divmod(int(first_x + a * column), _PHASES)
            y, down = divmod(int(first_y + c * column), _PHASES)
            if 1 <= x < CELLS + 2 and 1 <= y < CELLS + 2:
                blend = splat(0)
                for tap in range(4):
                    weight = splat(_CUBIC[np.uint64(down), tap, 0])
                    blend = blend + weight * load(turned, (y + tap) * stride + x * DIRECTIONS)
                blend = add_quarters(blend * load(_CUBIC, across * LANES))
                store_quarter(out, (row * _WIDE + column) * DIRECTIONS, blend)


def _cubic(t: Array, a: float = -0.75) -> Array:
    """Keys' weights for the taps at -1, 0, 1 and 2."""
    s = 1 - t
    return np.stack([a * t * s * s, s + t * s * (s - t - a * t), t + t * s * (t - s - a * s), a * s * t * t], 1)


_CUBIC = _cubic(np.arange(_PHASES, dtype=np.float32) / _PHASES)[..., None].repeat(DIRECTIONS, 2)


@kernel
def _match_blocks(warped: Array, candidate: Array, top: int, left: int) -> float:
    """The mean over the blocks of the best normalised correlation near their place, less the cost of straying."""
    strays = 2 * _STRAY + 1
    products, energies = np.empty((2, _BLOCKS**2, strays, strays), np.float32)
    own = np.empty(_BLOCKS**2, np.float32)
    for block in range(_BLOCKS**2):
        y, x = block // _BLOCKS * _BLOCK, block % _BLOCKS * _BLOCK
        corner = (y * CELLS + x) * DIRECTIONS
        own[block] = _block_sums(candidate, corner, CELLS, candidate, corner)[0]
        for dy, dx in np.ndindex(strays, strays):
            at = ((top + y + dy - _STRAY) * _WIDE + left + x + dx - _STRAY) * DIRECTIONS
            products[block, dy, dx], energies[block, dy, dx] = _block_sums(warped, at, _WIDE, candidate, corner)
    floor = _DAMPING * np.sqrt(own.mean() * energies[:, _STRAY, _STRAY].mean()) + 1e-6
    score = 0.0
    for block in range(_BLOCKS**2):
        best = 0.0
        for dy, dx in np.ndindex(strays, strays):
            correlation = products[block, dy, dx] / (
                (1 - _DAMPING) * np.sqrt(own[block] * energies[block, dy, dx]) + floor
            )
            best = max(best, correlation - _STRAY_COST * ((dy - _STRAY) ** 2 + (dx - _STRAY) ** 2))
        score += best
    return score / _BLOCKS**2


@kernel
def _block_sums(probe: Array, at: int, width: int, candidate: Array, corner: int) -> tuple[float, float]:
    """A block's product with the probe under it, and the probe's energy there."""
    product = energy = splat(0)
    for row in range(_BLOCK):
        here, there = at + row * width * DIRECTIONS, corner + row * CELLS * DIRECTIONS
        a, b = load(probe, here), load(probe, here + LANES)
        product = product + (a * load(candidate, there) + b * load(candidate, there + LANES))
        energy = energy + (a * a + b * b)
    return total(product), total(energy)
