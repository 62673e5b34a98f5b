"""Laying a finger's surface flat, so that a roll about its axis becomes a shift down the region."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from veinray.kernels.arrays import Array
from veinray.regions.finger import WIDTH_SHARE
from veinray.regions.region import Region

ARC = 2 * float(np.arcsin(WIDTH_SHARE))  # radians round the finger, from a region's top row to its bottom one


def unwrapped(region: Region) -> Region:
    """With its rows at equal angles round a cylinder, and not at equal distances across the picture."""
    grid = _grid(len(region.pixels))
    pixels = cv2.remap(region.pixels, *grid, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return replace(region, pixels=pixels, skin=region.skin[np.rint(grid[1][:, 0]).astype(int)])


@cache
def _grid(side: int) -> tuple[Array, Array]:
    angles = ARC * ((np.arange(side) + 0.5) / side - 0.5)
    rows = (np.sin(angles) / WIDTH_SHARE + 1) * side / 2 - 0.5
    x, y = np.meshgrid(np.arange(side, dtype=np.float32), rows.astype(np.float32))
    return x, y
