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
    starts, weights = _layout(settings.levels, settings.words)
    size = len(weights)
    own = _histograms(
        np.ascontiguousarray(probe["words"])[None], np.ascontiguousarray(probe["cells"])[None], starts, size
    )
    others = _histograms(
        np.ascontiguousarray(candidates["words"]), np.ascontiguousarray(candidates["cells"]), starts, size
    )
    return _intersect(own[0], others, weights) / np.float32(2**settings.levels * len(probe["words"]))


@cache
def _layout(levels: int, words: int) -> tuple[Array, Grey]:
    """Where each stored cell's histogram starts at each level, and equation 5's weight of each bin, times 2^L."""
    row, column = np.divmod(np.arange(256), 16)
    starts = []
    weights: list[int] = []
    for level in range(levels + 1):
        cell = (row >> 4 - level << level) + (column >> 4 - level)
        starts.append(len(weights) + cell * words)
        weights += [2 ** max(level - 1, 0)] * (4**level * words)
    return np.stack(starts, 1).astype(np.uint16), np.array(weights, np.uint8)


@kernel
def _histograms(words: Grey, cells: Grey, starts: Array, size: int) -> Grey:
    """Counts stop at 255, which only an image of one texture reaches."""
    counts = np.zeros((len(words), size), np.uint8)
    for row in range(len(words)):
        for superpixel in range(words.shape[1]):
            word = words[row, superpixel]
            if word != NO_WORD:
                for level in range(starts.shape[1]):
                    at = starts[cells[row, superpixel], level] + word
                    counts[row, at] = min(counts[row, at] + 1, 255)
    return counts


@kernel
def _intersect(own: Grey, others: Grey, weights: Grey) -> Array:
    matches = np.empty(len(others), np.float32)
    for row in range(len(others)):
        total = np.uint16(0)
        for at in range(len(own)):
            total = np.uint16(total + min(own[at], others[row, at]) * weights[at])
        matches[row] = total
    return matches
