"""What every region finder returns, and the resampling that they share."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey

SIDE = 128  # pixels: the size at which a region is measured, and cut into superpixels


@dataclass(frozen=True)
class Region:
    """The part of a capture that is compared, as a square in a standard pose."""

    pixels: Grey
    skin: Array  # bool, same shape: False on background and outside the frame
    outline: Array  # (n, 2) x and y of its border in the capture, as shares of the width and height

    @cached_property
    def standard(self) -> Grey:
        """The pixels, SIDE across."""
        return square(self.pixels, SIDE)

    def half_turned(self) -> "Region":
        return Region(self.pixels[::-1, ::-1].copy(), self.skin[::-1, ::-1].copy(), self.outline)


def shrink(image: Grey, long_side: int) -> Grey:
    """Average an image down until its longer side is at most `long_side`."""
    height, width = image.shape
    scale = long_side / max(height, width)
    if scale >= 1:
        return image
    return cv2.resize(
        image, (max(1, round(width * scale)), max(1, round(height * scale))), interpolation=cv2.INTER_AREA
    )


def square(image: Grey, side: int) -> Grey:
    """Stretch an image to a square, averaging along any side that shrinks."""
    height, width = image.shape
    if height > side or width > side:
        image = cv2.resize(image, (min(width, side), min(height, side)), interpolation=cv2.INTER_AREA)
    return image if image.shape == (side, side) else cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC)


def resample(image: Grey, mask: Array, x: Array, y: Array) -> Region:
    """Read a region at the square grids `x` and `y`, which are pixel positions in `mask`, a small map of the skin."""
    side = len(x)
    across, down = ((x + 0.5) / mask.shape[1]).astype(np.float32), ((y + 0.5) / mask.shape[0]).astype(np.float32)
    outline = np.stack([np.r_[part[0], part[:, -1], part[-1, ::-1], part[::-1, 0]] for part in (across, down)], 1)

    # Average first, so that a capture gives the same region at any resolution.
    middle = side // 2
    lines = [(across[middle], down[middle]), (across[:, middle], down[:, middle])]
    spans = [np.hypot((u[-1] - u[0]) * image.shape[1], (v[-1] - v[0]) * image.shape[0]) for u, v in lines]
    image = shrink(image, round(max(image.shape) * 1.25 * side / max(min(spans), 1)))
    pixels = cv2.remap(
        image,
        across * image.shape[1] - 0.5,
        down * image.shape[0] - 0.5,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    padded = cv2.copyMakeBorder(mask.astype(np.uint8) * 255, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    skin = cv2.remap(padded, (x + 1).astype(np.float32), (y + 1).astype(np.float32), cv2.INTER_LINEAR) > 127
    return Region(pixels, skin, outline)
