"""The mean ridge map: what everybody has on one sensor, such as knuckles, joints and the rim."""

from collections.abc import Callable

import cv2
import numpy as np

from veinray.kernels.arrays import Array
from veinray.templates.ridges import DIRECTIONS

_PRIOR = 4  # subjects' worth of an even map, so that a few subjects' own veins are not subtracted
_MOST = 1000  # templates: the mean of more is no better


def fit_mean_map(maps: Array, subjects: Array, read: Callable[[Array], tuple[Array, Array]]) -> Array:
    """Each subject counts once. `read` gives a stored map's strengths, which are 0 off the skin, and its skin."""
    _, members, sizes = np.unique(subjects[:_MOST], return_inverse=True, return_counts=True)
    total, seen = (np.zeros(part.shape, np.float32) for part in read(maps[0]))
    for stored, size in zip(maps, sizes[members].tolist(), strict=False):
        strengths, skin = read(stored)
        total += strengths * np.float32(1 / size)
        seen += skin * np.float32(1 / size)
    level = total.sum() / max(seen.sum(), 1) / DIRECTIONS
    # Few subjects give a noisy mean, so it is smoothed, and the more the fewer they are.
    blur = 0.3 + len(total) / 8 / len(sizes) ** 0.5
    return cv2.GaussianBlur((total + _PRIOR * level) / (seen[..., None] + _PRIOR), (0, 0), blur)
