"""Captures of synthetic identities, under conditions that say nothing of who is shown."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from training.descriptor.drawing import CANVAS, SIDE, blur, field, log_uniform
from training.descriptor.identities import Identity, Population, dorsal, finger, palm
from training.descriptor.posture import folds, shading_today, surface_today

MODALITIES = (dorsal, palm, finger)
_STRANGERS_ALIKE = 5  # captures in a batch that share one set of conditions, on average
_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32) - (SIDE - 1) / 2


def capture_pairs(random: Generator, modality: Callable[[Generator, Population], Identity], count: int) -> np.ndarray:
    """(2, count, side, side) network inputs: two captures of each of `count` new identities, on one sensor.

    Strangers share conditions and mates never do, so a descriptor that shows the conditions is penalised.
    """
    population = Population.of(random, modality)
    faults = random.uniform(0.6, 1.6)  # far commoner than in life: rarer faults taught a worse descriptor of palms
    shared = [Conditions.of(random, modality is finger, faults) for _ in range(max(2, 2 * count // _STRANGERS_ALIKE))]
    equaliser = cv2.createCLAHE(4, (4, 4))  # as the extractor does
    images = np.empty((2, count, SIDE, SIDE), np.uint8)
    for number in range(count):
        identity = modality(random, population)
        for sample, choice in enumerate(random.choice(len(shared), 2, replace=False)):
            images[sample, number] = equaliser.apply(_capture(random, identity, shared[choice], modality is finger))
    # Ready-cropped hands come in any orientation. Fingers are always laid across.
    if modality is finger:
        return np.rot90(images, 2 * random.integers(2), (2, 3)).copy()
    return np.rot90(images, random.integers(4) * (random.random() < 0.3), (2, 3)).copy()


@dataclass(frozen=True)
class Conditions:
    light: np.ndarray  # log brightness at each pixel
    contrast: float
    vein_blur: float  # scattering in the skin, which leaves its surface sharp
    background: np.ndarray
    lens: np.ndarray  # defocus or motion, as a filter
    gamma: float
    noise: float  # in grey levels
    missing: np.ndarray | None  # 1 where the frame cut the region off
    jpeg_quality: int | None
    stretched: bool  # to the whole range of greys, as some sensors do

    @staticmethod
    def of(random: Generator, is_finger: bool, faults: float) -> "Conditions":
        """`faults`, about 1, scales the noise and the chance of each fault."""
        background = random.uniform(0, 0.06) if random.random() < 0.7 else random.uniform(0.1, 1)
        return Conditions(
            light=_light(random, is_finger, faults),
            contrast=log_uniform(random, 0.55, 1.5),
            vein_blur=log_uniform(random, 0.3, 2),
            background=background * np.exp(0.3 * field(random, 5, SIDE)),
            lens=_lens(random, faults),
            gamma=log_uniform(random, 0.7, 1.4),
            noise=log_uniform(random, 0.4, 1.5 + 2 * faults),
            missing=_beyond_edge(random, random.uniform(36, 54), 1) if random.random() < 0.2 * faults else None,
            jpeg_quality=int(random.integers(25, 90)) if random.random() < 0.4 * faults else None,
            stretched=random.random() < 0.25,
        )


def _light(random: Generator, is_finger: bool, faults: float) -> np.ndarray:
    exposure = random.uniform(-1.6, -0.1) if random.random() < 0.3 * faults else random.uniform(-0.9, -0.4)
    light = exposure + random.uniform(0.02, 0.18) * field(random, 3, SIDE)
    light += random.uniform(0, 0.04) * field(random, 7, SIDE)
    if is_finger:  # light leaks round the edges, or fails to reach them
        for edge in (-1, 1):
            light += random.uniform(-0.4, 0.6) * np.exp((edge * _Y - SIDE / 2) / random.uniform(4, 16))
    if random.random() < 0.25 * faults:  # a shadow
        light -= random.uniform(0.1, 0.5) * _beyond_edge(random, random.uniform(0, 45), log_uniform(random, 1, 10))
    if random.random() < 0.2 * faults:  # stripes from flicker or the sensor's readout
        across = _Y if random.random() < 0.5 else _X
        light += random.uniform(0.005, 0.04) * np.sin(across * log_uniform(random, 0.25, 2) + random.uniform(0, 7))
    if random.random() < 0.25 * faults:  # dirt and glints
        spots = np.zeros((SIDE, SIDE), np.float32)
        for x, y in random.integers(SIDE, size=(random.integers(1, 9), 2)).tolist():
            cv2.circle(spots, (x, y), int(random.integers(1, 5)), random.uniform(-0.4, 0.25), -1)
        light += blur(spots, random.uniform(0.6, 2))
    if random.random() < (0.15 if is_finger else 0.35) * faults:
        light -= folds(random)
    return light


def _beyond_edge(random: Generator, distance: float, softness: float) -> np.ndarray:
    """1 beyond a straight edge at `distance` from the middle, and 0 before it."""
    angle = random.integers(4) * np.pi / 2 + random.normal(0, 0.3)
    return np.clip(0.5 + (float(np.cos(angle)) * _X + float(np.sin(angle)) * _Y - distance) / (2 * softness), 0, 1)


def _lens(random: Generator, faults: float) -> np.ndarray:
    """A Gaussian filter: usually narrow, sometimes wide, sometimes drawn out by motion."""
    across = log_uniform(random, 0.9, 2.4) if random.random() < 0.3 * faults else random.uniform(0.3, 0.8)
    along = max(across, random.uniform(1, 3)) if random.random() < 0.2 * faults else across
    reach = int(2 * along) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    offsets = (x + 1j * y) * np.exp(1j * random.uniform(0, np.pi))
    taps = np.exp(-0.5 * ((offsets.real / along) ** 2 + (offsets.imag / across) ** 2))
    return (taps / taps.sum()).astype(np.float32)


def _pose(random: Generator, is_finger: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where each pixel of the region lies on the canvas. A finger's roll is a shift in y."""
    unsteadiness = random.uniform(0.3, 1.5)
    turn, scale = random.normal(0, (0.035 if is_finger else 0.07, 0.04))
    matrix = np.eye(2) + unsteadiness * (np.array([[scale, -turn], [turn, scale]]) + random.normal(0, 0.025, (2, 2)))
    shift = (CANVAS - 1) / 2 + unsteadiness * random.normal(0, (4.5, 7.5 if is_finger else 4.5))
    x, y = (
        a * _X + b * _Y + c + 1.2 * unsteadiness * field(random, 4, SIDE) for a, b, c in np.c_[matrix, shift].tolist()
    )
    if random.random() < 0.25:  # badly placed, and bent
        x, y = (place + random.normal(0, 6) + 2 * field(random, 3, SIDE) for place in (x, y))
    return x, y


def _capture(random: Generator, identity: Identity, conditions: Conditions, is_finger: bool) -> np.ndarray:
    x, y = _pose(random, is_finger)

    def posed(canvas: np.ndarray) -> np.ndarray:
        return cv2.remap(canvas, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    small, surface, shading = np.exp(random.normal(0, (0.35, 0.4, 0.25))).tolist()
    veins = blur(posed(identity.large_veins + small * identity.small_veins), conditions.vein_blur)
    veins *= conditions.contrast * np.exp(0.25 * field(random, 5, SIDE))
    skin = surface * surface_today(random, identity, is_finger) + shading * shading_today(random, identity)
    image = np.exp(conditions.light - veins - posed(skin))
    if identity.cover is not None:  # a fist's outline changes with its grip, more than its veins do
        x, y = x + 2 * field(random, 4, SIDE), y + 2 * field(random, 4, SIDE)
        image = conditions.background + posed(identity.cover) * (image - conditions.background)
    image = 255 * cv2.filter2D(image, -1, conditions.lens).clip(1e-4) ** conditions.gamma
    image += conditions.noise * random.standard_normal((SIDE, SIDE), np.float32)
    if conditions.missing is not None:
        image += conditions.missing * (cv2.blur(image, (25, 25)) - image)
    grey = image.clip(0, 255).astype(np.uint8)
    if conditions.jpeg_quality is not None:
        encoded = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, conditions.jpeg_quality])[1]
        grey = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    return cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX) if conditions.stretched else grey
