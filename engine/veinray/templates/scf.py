"""SPP-SCF: spatial pyramid pooling of selective convolutional features (Wang et al., IEEE Access, 2018)."""

import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel

CELLS = 7
_PYRAMID = ((7, 7), (4, 3), (3, 2))  # Table 1: window and stride of each level
_STABILISER = 0.01**2  # C in equation 3, for intensities from 0 to 1


def spp_scf(images: Grey, activations: Array) -> Array:
    """(n, side, side) images and their (n, 7, 7, 512) activations to (n, 7168) descriptors.

    Equation 4 goes on to sum the weighted cells. The pyramid needs them apart, and its top level is that sum.
    """
    return pyramid_pool(activations * contrast_weights(images)[..., None])


def pyramid_pool(maps: Array) -> Array:
    """Table 1: the means of 1, 4 and 9 windows of (n, 7, 7, channels) maps, joined in that order."""
    means = [
        maps[:, top : top + window, left : left + window].mean((1, 2))
        for window, stride in _PYRAMID
        for top in range(0, CELLS - window + 1, stride)
        for left in range(0, CELLS - window + 1, stride)
    ]
    return np.concatenate(means, 1)


def windows_reversed(descriptors: Array) -> Array:
    """With each level's windows where a half turn of the image would put them."""
    return np.concatenate([level[:, ::-1, ::-1].reshape(len(level), -1) for level in _levels(descriptors)], 1)


def _levels(descriptors: Array) -> list[Array]:
    """Each level of the pyramid as (n, rows, columns, channels)."""
    sides = [(CELLS - window) // stride + 1 for window, stride in _PYRAMID]
    windows = descriptors.reshape(len(descriptors), sum(side**2 for side in sides), -1)
    levels = np.split(windows, np.cumsum([side**2 for side in sides])[:-1], 1)
    return [level.reshape(len(level), side, side, -1) for level, side in zip(levels, sides, strict=True)]


@kernel
def contrast_weights(images: Grey) -> Array:
    """Equations 1 to 3: how cleanly the best threshold splits the patch under each cell in two. (n, 7, 7)."""
    count, side, _ = images.shape
    patch = side // CELLS
    pixels = patch * patch
    weights = np.empty((count, CELLS, CELLS), np.float32)
    histogram = np.empty(256, np.int64)
    for image, row, column in np.ndindex(count, CELLS, CELLS):
        histogram[:] = 0
        total = squares = 0
        for y in range(row * patch, (row + 1) * patch):
            for x in range(column * patch, (column + 1) * patch):
                value = np.int64(images[image, y, x]).item()
                histogram[value] += 1
                total += value
                squares += value * value
        between, below, below_total = 0.0, 0, 0
        for level in range(255):
            below += histogram[level]
            below_total += level * histogram[level]
            if 0 < below < pixels:
                between = max(between, (total * below - below_total * pixels) ** 2 / (below * (pixels - below)))
        scale = (255.0 * pixels) ** 2
        variance = (squares * pixels - total * total) / scale
        weights[image, row, column] = np.sqrt(between / scale / (variance + _STABILISER))
    return weights
