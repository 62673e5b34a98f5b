"""SLIC superpixels of a grey image: equations 1 to 3 of the SPF paper."""

import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel


@kernel
def slic(image: Grey, grid: int, compactness: float, rounds: int = 10) -> Array:
    """Label a square image's pixels with `grid * grid` superpixels, numbered by where each was seeded.

    `compactness` is N_c of equation 1, as a share of the grey range; N_s is the grid's interval. A superpixel
    may be empty or in pieces: only its histogram is used, so nothing joins the pieces up.
    """
    side = len(image)
    step = side / grid
    window = min(side, int(np.ceil(2 * step)))
    grey = (image * np.float32(step / (255 * compactness))).astype(np.float32)  # now in the units of position
    centres = np.empty((grid * grid, 3), np.float32)
    for label in range(grid * grid):
        y, x = int((label // grid + 0.5) * step), int((label % grid + 0.5) * step)
        centres[label, 0], centres[label, 1], centres[label, 2] = y, x, grey[y, x]

    # A pixel's nearest centre is kept as one integer, distance above label, so that one minimum updates both.
    bits = int(np.ceil(np.log2(grid * grid)))
    precision = np.float32(2.0 ** (30 - bits) / (2 * window**2 + (step / compactness) ** 2))
    mask = np.int32(2**bits - 1)
    nearest = np.empty((side, side), np.int32)
    for y, x in np.ndindex(side, side):
        nearest[y, x] = int(y / step) * grid + int(x / step)
    sums = np.empty((grid * grid, 4), np.int64)
    across = np.empty(window, np.float32)
    for _ in range(rounds):
        nearest[:] = nearest | ((2**31 - 1) & ~mask)  # a pixel that no centre reaches keeps its label
        for label in range(grid * grid):
            centre_y, centre_x, level = centres[label, 0], centres[label, 1], centres[label, 2]
            top = min(max(int(centre_y - window / 2 + 1), 0), side - window)
            left = min(max(int(centre_x - window / 2 + 1), 0), side - window)
            for x in range(window):
                across[x] = (left + x - centre_x) ** 2
            for y in range(top, top + window):
                down = np.float32((y - centre_y) ** 2)
                for x in range(window):
                    row, column = np.uint64(y), np.uint64(left + x)
                    distance = (grey[row, column] - level) ** 2 + across[x] + down
                    entry = np.int32(np.int32(distance * precision) << bits | label)
                    nearest[row, column] = min(nearest[row, column], entry)
        sums[:] = 0
        for x in range(side):
            for y in range(side):
                owner = np.uint64(nearest[y, x] & mask)
                sums[owner, 0] += 1
                sums[owner, 1] += y
                sums[owner, 2] += x
                sums[owner, 3] += image[y, x]
        for label in range(grid * grid):
            size = sums[label, 0]
            if size:
                centres[label, 0], centres[label, 1] = sums[label, 1] / size, sums[label, 2] / size
                centres[label, 2] = sums[label, 3] / size * step / (255 * compactness)
    return nearest & mask
