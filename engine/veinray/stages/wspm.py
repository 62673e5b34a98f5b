"""Weighted spatial pyramid matching: equations 4 to 7 of the SPF paper.

A pyramid is stored as each superpixel's word and its cell on a 16x16 grid (row in the high four bits).
"""

from functools import cache

import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel
from veinray.settings import SuperpixelSettings
from veinray.stages.codebook import NO_WORD


def wspm(probe: Array, candidates: Array, settings: SuperpixelSettings) -> Array:
    """Equation 7 for one pyramid against many, over the number of superpixels: at most 1."""
    distance = np.linalg.norm(candidates["distribution"] - probe["distribution"], axis=1)
    return np.exp(-distance) * spm(probe, candidates, settings)


def spm(probe: Array, candidates: Array, settings: SuperpixelSettings) -> Array:
    """Equations 4 to 6: the histogram intersections of all words, cells and levels, weighted by level."""
    own, others = ((np.array(each["words"]), np.array(each["cells"])) for each in (probe, candidates))
    matches = _matches(*own, *others, _starts(settings.levels, settings.words), settings.levels, settings.words)
    return matches / np.float32(2**settings.levels * len(probe["words"]))


@cache
def _starts(levels: int, words: int) -> Array:
    """Where each stored cell's histogram starts at the finest level.

    A cell's place in its parent comes first, so each level is the sum of the four quarters of the next finer one.
    """
    row, column = np.divmod(np.arange(256), 16)
    places = sum((2 * (row >> 3 - level & 1) + (column >> 3 - level & 1)) * 4**level for level in range(levels))
    return np.array(places * words, np.uint16)


@kernel
def _matches(
    own_words: Grey, own_cells: Grey, words: Grey, cells: Grey, starts: Array, levels: int, bins: int
) -> Array:
    """Weighted as in equation 5, times 2^L."""
    own = np.empty((levels + 1, bins << 2 * levels), np.uint16)
    other = np.empty_like(own)
    _count(own_words, own_cells, starts, own)
    matches = np.zeros(len(words), np.float32)
    for row in range(len(words)):
        _count(words[row], cells[row], starts, other)
        for level in range(levels + 1):
            shared = np.uint16(0)
            for at in range(bins << 2 * level):
                shared = np.uint16(shared + min(own[level, at], other[level, at]))
            matches[row] += shared << max(level - 1, 0)
    return matches


@kernel
def _count(words: Grey, cells: Grey, starts: Array, counts: Array) -> None:
    """Fill the start of each level's row with its histograms."""
    finest, size = counts[-1], counts.shape[1]
    finest[:] = 0
    for superpixel in range(len(words)):
        if words[superpixel] != NO_WORD:
            finest[starts[cells[superpixel]] + words[superpixel]] += 1
    for level in range(len(counts) - 1, 0, -1):
        size //= 4
        a, b, c, d = counts[level], counts[level, size:], counts[level, 2 * size :], counts[level, 3 * size :]
        coarser = counts[level - 1]
        for at in range(size):
            coarser[at] = a[at] + b[at] + c[at] + d[at]
