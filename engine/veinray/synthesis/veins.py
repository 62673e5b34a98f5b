"""A random branching tree of veins."""

import cv2
import numpy as np

from veinray.kernels.arrays import Array

_STEP = 5.0  # pixels
_SUBPIXEL = 4  # bits of OpenCV's fixed-point coordinates


def draw_veins(random: np.random.Generator, shape: tuple[int, int], trunks: int, thickness: float) -> Array:
    """How much of the light each pixel absorbs, from 0 to 1. Trunks enter at the bottom and branch as they rise."""
    height, width = shape
    canvas = np.zeros(shape, np.uint8)
    starts = (np.arange(trunks) + random.uniform(0.1, 0.9, trunks)) / trunks * width
    growing = [
        (x, float(height), random.normal(0, 0.3), thickness * random.uniform(0.7, 1.2), 1.3 * height) for x in starts
    ]
    drawn = []
    while growing:
        x, y, heading, girth, length = growing.pop()
        steps = max(3, int(length / _STEP))
        bends = np.convolve(random.normal(0, 0.07, steps + 4), np.ones(5), "valid") / 2
        headings = np.empty(steps)
        for step, bend in enumerate(bends):  # it wanders, and is drawn back toward the fingers
            headings[step] = heading = 0.93 * heading + bend
        points = np.stack([x + _STEP * np.sin(headings).cumsum(), y - _STEP * np.cos(headings).cumsum()], 1)
        drawn.append((girth, np.vstack([[x, y], points])))
        if girth > 0.5 * thickness:
            for at in random.integers(steps, size=random.poisson(2.5 * length / height)):
                turn = random.choice([-1, 1]) * random.uniform(0.6, 1.6)
                growing.append(
                    (
                        points[at, 0],
                        points[at, 1],
                        headings[at] + turn,
                        girth * random.uniform(0.5, 0.8),
                        length * random.uniform(0.2, 0.5),
                    )
                )
    for girth, points in sorted(drawn, key=lambda vein: vein[0]):
        line = np.rint(points * 2**_SUBPIXEL).astype(np.int32)
        cv2.polylines(
            canvas, [line], False, min(255, 60 + 160 * girth / thickness), max(1, round(girth)), cv2.LINE_AA, _SUBPIXEL
        )
    return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (0, 0), 0.35 * thickness)
