"""A synthetic subject in front of a synthetic sensor."""

import cv2
import numpy as np

from veinray.kernels.arrays import Grey
from veinray.settings import Modality
from veinray.synthesis.anatomy import HEIGHT, MARGIN, WIDTH, Anatomy, draw_anatomy, smooth_noise


def captures(modality: Modality, seed: int, subject: int, count: int) -> list[Grey]:
    """A subject's first `count` captures, which depend on nothing but the arguments."""
    random = np.random.default_rng([seed, subject, list(Modality).index(modality)])
    anatomy = draw_anatomy(modality, random)
    return [_capture(anatomy, modality == Modality.FINGER, random) for _ in range(count)]


def _capture(anatomy: Anatomy, finger: bool, random: np.random.Generator) -> Grey:
    """A new pose, a little stretching of the skin, and new light, focus and noise."""
    frame = (HEIGHT, WIDTH)
    turn, scale = np.radians(random.normal(0, 2 if finger else 6)), random.uniform(0.95, 1.05)
    y, x = (np.arange(size, dtype=np.float32) - size / 2 for size in frame)
    y, x = y[:, None] + np.float32(random.normal(0, 12 if finger else 5)), x + np.float32(random.normal(0, 7))
    cos, sin = np.float32(scale * np.cos(turn)), np.float32(scale * np.sin(turn))
    across = cos * x - sin * y + (WIDTH / 2 + MARGIN) + smooth_noise(random, 4, frame)
    down = sin * x + cos * y + (HEIGHT / 2 + MARGIN) + smooth_noise(random, 4, frame)
    brightness, cover = (
        cv2.remap(part, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for part in vars(anatomy).values()
    )

    background = np.full((HEIGHT, 1), random.uniform(0.02, 0.07), np.float32)
    if finger:  # the sensor's lit walls
        background[8:18] = background[-24:-14] = random.uniform(0.25, 0.6)
    light = random.uniform(0.8, 1.1) * (1 + 0.05 * smooth_noise(random, 3, frame))
    image = cv2.GaussianBlur(
        255 * light * (cover * brightness + (1 - cover) * background), (0, 0), random.uniform(0.6, 1.3)
    )
    return np.clip(image + random.uniform(1, 3) * random.standard_normal(frame, np.float32), 0, 255).astype(np.uint8)
