"""From scenes to what the network is shown. A scene is used several times, turned and exposed anew each time."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from training.finder.drawing import Scene, chance, log_uniform
from training.finder.fingers import finger_scene
from training.finder.hands import hand_scene
from training.finder.others import other_scene, skin_scene
from training.finder.surroundings import stripes
from veinray.kernels.arrays import Array, Grey
from veinray.regions.network import MASK, VIEW, channels

# How often each kind is drawn. A hand's pose and a finger's edges are the hardest to learn.
_MIX = (*8 * [hand_scene], *6 * [finger_scene], *2 * [skin_scene], *3 * [other_scene])
_BATCH = 32
_NEW = 9  # scenes for each batch: drawing one costs about as much as learning from one
_POOL = 4000  # the latest scenes, from which a batch is taken


def batches(random: Generator) -> Iterator[dict[str, Array]]:
    pool: deque[Scene] = deque(maxlen=_POOL)
    grain = random.standard_normal((4 * VIEW, 4 * VIEW), np.float32)
    while True:
        pool.extend(_MIX[random.integers(len(_MIX))](random) for _ in range(_NEW if pool else _POOL // 8))
        scenes = [_turned(random, pool[index]) for index in random.integers(len(pool), size=_BATCH)]
        masks = [scene.mask * scene.inside for scene in scenes]
        yield {
            "view": np.stack([channels(exposed(random, scene, grain), np.uint8(scene.inside > 0)) for scene in scenes]),
            "kind": np.array([scene.kind for scene in scenes]),
            "mask": np.stack([cv2.resize(mask, (MASK, MASK), interpolation=cv2.INTER_AREA) for mask in masks]),
            "centre": np.array([scene.centre for scene in scenes], np.complex64),
            "forward": np.array([scene.forward for scene in scenes], np.complex64),
        }


def _turned(random: Generator, scene: Scene) -> Scene:
    """Mirrored or not, and on any side."""
    pictures, points = [scene.light, scene.inside, scene.mask], np.array([scene.centre, scene.forward], complex)
    if not scene.upright and chance(random, 0.5):
        pictures, points = [cv2.transpose(picture) for picture in pictures], 1j * points.conj()
    if not scene.upright and chance(random, 0.5):
        pictures, points = [cv2.flip(picture, 0) for picture in pictures], points.conj()
    if chance(random, 0.5):
        pictures, points = [cv2.flip(picture, 1) for picture in pictures], -points.conj()
    light, inside, mask = (picture.astype(np.float32, copy=False) for picture in pictures)
    return replace(scene, light=light, inside=inside, mask=mask, centre=points[0], forward=points[1])


def exposed(random: Generator, scene: Scene, grain: Array) -> Grey:
    """What a camera makes of the light: its gain, curve, black level, noise and clipping."""
    gain = log_uniform(random, 1, 2.2) if chance(random, 0.2) else log_uniform(random, 0.15, 1.1)
    image = (np.maximum(scene.light, 1e-4) * gain) ** random.uniform(0.6, 1.4)
    if chance(random, 0.3):
        image += random.uniform(0, 0.2)
    elif chance(random, 0.3):  # contrast stretched, so that shadows are black
        image = (image - random.uniform(0, 0.35) * min(gain, 1)) * random.uniform(1, 1.8)
    if chance(random, 0.03):
        image *= stripes(random)
    top, left = random.integers(len(grain) - VIEW, size=2)
    image += grain[top : top + VIEW, left : left + VIEW] * (min(gain, 1) * log_uniform(random, 0.001, 0.025))
    if chance(random, 0.03):  # some cameras overflow to black
        image[image > 1.15] = 0
    grey = (255 * image.clip(0, 1)).astype(np.uint8)
    if chance(random, 0.05):
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(30, 90)))
        grey = cv2.imdecode(cv2.imencode(".jpg", grey, quality)[1], cv2.IMREAD_GRAYSCALE)
    return 255 - grey if chance(random, 0.03) else grey
