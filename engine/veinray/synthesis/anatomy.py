"""One subject's finger or hand, lying straight in the middle of the frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from veinray.kernels.arrays import Array
from veinray.settings import Modality
from veinray.synthesis.veins import draw_veins

HEIGHT, WIDTH = 240, 320
MARGIN = 40  # drawn beyond the frame, for a sample's pose to bring into view
_SHAPE = (HEIGHT + 2 * MARGIN, WIDTH + 2 * MARGIN)
_MIDDLE_Y, _MIDDLE_X = _SHAPE[0] / 2, _SHAPE[1] / 2


@dataclass(frozen=True)
class Anatomy:
    brightness: Array  # about 0 to 1
    cover: Array  # 1 where it hides the background


def draw_anatomy(modality: Modality, random: np.random.Generator) -> Anatomy:
    return {Modality.FINGER: _finger, Modality.DORSAL: _fist, Modality.PALM: _palm}[modality](random)


def smooth_noise(random: np.random.Generator, cells: int, shape: tuple[int, int] = _SHAPE) -> Array:
    return cv2.resize(random.standard_normal((cells, cells), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def _finger(random: np.random.Generator) -> Anatomy:
    """Lit from behind: faint veins, two bright joints, and a rim that glows."""
    y, x = np.ogrid[: _SHAPE[0], : _SHAPE[1]]
    joints = sum(np.exp(-(((x - _MIDDLE_X - random.normal(at, 10)) / random.uniform(20, 30)) ** 2)) for at in (-65, 75))
    half = random.uniform(48, 62) * (1 - random.uniform(0.04, 0.14) * (x / _MIDDLE_X - 1) + 0.04 * joints)
    across = np.abs(y - _MIDDLE_Y) / half
    veins = np.zeros(_SHAPE, np.float32)
    veins[int(_MIDDLE_Y) - 70 : int(_MIDDLE_Y) + 70] = np.rot90(draw_veins(random, (_SHAPE[1], 140), 4, 6), -1)
    light = 0.42 + 0.2 * joints + 0.3 * np.minimum(across, 1) ** 8
    brightness = light * (1 - 0.22 * veins) * (1 + 0.012 * smooth_noise(random, 24))
    return Anatomy(brightness.astype(np.float32), np.clip((1 - across) * half / 2, 0, 1).astype(np.float32))


def _fist(random: np.random.Generator) -> Anatomy:
    mask = np.zeros(_SHAPE, np.uint8)
    half, top = random.uniform(66, 80), MARGIN + random.uniform(48, 58)
    _body(mask, random, half, top, 170)
    for knuckle, rise in zip((-0.72, -0.25, 0.25, 0.72), (-6, 6, 10, 0), strict=True):
        _limb(mask, (_MIDDLE_X + knuckle * half, top - rise + random.normal(0, 2)), 180, 20, 0.5 * half)
    return _lit(mask, random, draw_veins(random, _SHAPE, 9, 5.5), 0.45)


def _palm(random: np.random.Generator) -> Anatomy:
    mask = np.zeros(_SHAPE, np.uint8)
    half, top = random.uniform(54, 62), MARGIN + random.uniform(78, 86)
    _body(mask, random, half, top, 125)
    for place, spread in zip((-0.79, -0.27, 0.27, 0.79), (-20, -6, 6, 19), strict=True):
        _limb(
            mask,
            (_MIDDLE_X + place * half, top + 6),
            spread + random.normal(0, 1.5),
            random.uniform(70, 90),
            0.37 * half,
        )
    side = random.choice([-1, 1])
    _limb(mask, (_MIDDLE_X + side * 0.7 * half, top + 88), side * random.uniform(52, 66), 75, 0.48 * half)
    return _lit(mask, random, draw_veins(random, _SHAPE, 14, 3.5), 0.25)


def _body(mask: Array, random: np.random.Generator, half: float, top: float, length: float) -> None:
    wrist = half * random.uniform(0.66, 0.74)
    side = np.array(
        [
            (half * 0.97, top),
            (half * random.uniform(1, 1.08), top + 0.45 * length),
            (wrist, top + length),
            (wrist, _SHAPE[0]),
        ]
    )
    outline = np.vstack([side, side[::-1] * [-1, 1]]) + np.array([_MIDDLE_X, 0])
    cv2.fillPoly(mask, [outline.round().astype(np.int32)], 255)


def _limb(mask: Array, start: tuple[float, float], degrees: float, length: float, thickness: float) -> None:
    end = np.add(start, length * np.array([np.sin(np.radians(degrees)), -np.cos(np.radians(degrees))]))
    cv2.line(mask, np.rint(start).astype(int).tolist(), np.rint(end).astype(int).tolist(), 255, round(thickness))


def _lit(mask: Array, random: np.random.Generator, veins: Array, contrast: float) -> Anatomy:
    """Lit from the front: skin darkens as it curves away."""
    cover = np.clip(4 * cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), 2.5) - 1.5, 0, 1)
    roundness = 1 - 0.4 * np.exp(-cv2.distanceTransform(mask, cv2.DIST_L2, 3) / 12)
    texture = 1 + 0.025 * smooth_noise(random, 14) + 0.01 * smooth_noise(random, 90)
    return Anatomy(0.8 * roundness * texture * (1 - contrast * veins), cover)
