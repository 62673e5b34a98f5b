"""What alignment and refinement share: warping a probe's ridge map, and correlating a candidate's blocks with it.

Maps are (y, x, direction) signed bytes. A warped map has half the probe's strengths.
"""

import numpy as np

from veinray.kernels.arrays import Array, kernel
from veinray.kernels.cells import (
    add_products,
    as_floats,
    interpolate,
    lifted,
    load_cells,
    no_cells,
    repeat_cell,
    sizes,
    store_cells,
)
from veinray.kernels.simd import LANES, load, maximum, minimum, splat, store, total

SHIFTS = 9  # down, that one call of `shifted_products` covers
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


@kernel
def warp(framed: Array, matrix: tuple[float, float, float, float, float, float], out: Array) -> None:
    """Resample bilinearly, from x and y of `out` by a 2x3 matrix. The rim of `framed` is empty, and is repeated."""
    a, b, c, d, e, f = matrix
    zero, limit = splat(0), splat(len(framed) - 2)
    for row in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            columns = splat(column) + load(LANE_NUMBERS, 0)
            x = minimum(maximum(splat(a) * columns + splat(b * row + c), zero), limit)
            y = minimum(maximum(splat(d) * columns + splat(e * row + f), zero), limit)
            store_cells(out, row * out.shape[1] + column, interpolate(framed, len(framed), x, y))


@kernel
def shifted_products(
    warped: Array, at: int, candidate: Array, corner: int, way: int, side: int, step: int, out: Array
) -> None:
    """The products of a block, from cell `corner`, with the warped map, from cell `at`, on every `step`-th cell.

    out[k, dx] is with that map read `k * step` cells further down, and dx further right. If `way` is -1 and not 1,
    the block is read backward from its last cell, and so turned half round.
    """
    down, below = step * warped.shape[1], step * candidate.shape[1]
    a = b = c = d = e = f = g = h = i = lift = no_cells()
    for x in range(0, side, step):
        top = at + x
        p, q = lifted(load_cells(warped, top)), lifted(load_cells(warped, top + down))
        r, s = lifted(load_cells(warped, top + 2 * down)), lifted(load_cells(warped, top + 3 * down))
        t, u = lifted(load_cells(warped, top + 4 * down)), lifted(load_cells(warped, top + 5 * down))
        v, w = lifted(load_cells(warped, top + 6 * down)), lifted(load_cells(warped, top + 7 * down))
        for y in range(side // step):
            cell = repeat_cell(candidate, corner + way * (y * below + x))
            last = lifted(load_cells(warped, top + (y + 8) * down))
            a, b, c = add_products(a, p, cell), add_products(b, q, cell), add_products(c, r, cell)
            d, e, f = add_products(d, s, cell), add_products(e, t, cell), add_products(f, u, cell)
            g, h, i = add_products(g, v, cell), add_products(h, w, cell), add_products(i, last, cell)
            lift = add_products(lift, lifted(no_cells()), cell)
            p, q, r, s, t, u, v, w = q, r, s, t, u, v, w, last  # a row down, eight shifts read what was read before
    for k, sums in enumerate((a, b, c, d, e, f, g, h, i)):
        store(out, k * LANES, as_floats(sums) - as_floats(lift))


@kernel
def column_energies(cells: Array, at: int, rows: int, out: Array, place: int) -> None:
    """The sums of squares down 16 columns, from cell `at`."""
    sums = no_cells()
    for row in range(rows):
        size = sizes(load_cells(cells, at + row * cells.shape[1]))
        sums = add_products(sums, size, size)
    store(out, place, as_floats(sums))


@kernel
def block_energies(cells: Array, first: int, side: int, out: Array) -> Array:
    """Fill (blocks, blocks) with the sums of squares in blocks of that `side`, at most 16, from cell `first`."""
    columns = np.zeros(len(out) * side + LANES, np.float32)
    inside = minimum(maximum(splat(side) - load(LANE_NUMBERS, 0), splat(0)), splat(1))
    for row in range(len(out)):
        for column in range(0, len(out) * side, LANES):
            column_energies(cells, first + row * side * cells.shape[1] + column, side, columns, column)
        for block in range(len(out)):
            out[row, block] = total(inside * load(columns, block * side))
    return out
