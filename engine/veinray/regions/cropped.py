"""Ready regions, which need only their size changed."""

import cv2
import numpy as np

from veinray.kernels.arrays import Grey
from veinray.regions.region import Region, square

_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def cropped_region(image: Grey, side: int, lay_across: bool) -> Region:
    if lay_across and image.shape[0] > image.shape[1]:
        image = np.ascontiguousarray(np.rot90(image))
    pixels = square(image, side)
    # Black that reaches the frame is padding from whatever turned or cropped the image.
    black = cv2.copyMakeBorder((pixels <= 2).astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    cv2.floodFill(black, None, (0, 0), 2)
    padding = cv2.dilate((black[1:-1, 1:-1] == 2).astype(np.uint8), None)
    if 0 < padding.mean() < 0.5:  # its hard edge would be the strongest feature that the network sees
        pixels = cv2.inpaint(pixels, padding, 2, cv2.INPAINT_TELEA)
    return Region(pixels, padding == 0, _CORNERS)
