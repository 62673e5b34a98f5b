"""What changes in the skin with how a hand is held. A cupped palm keeps its veins, and little else."""

import numpy as np
from numpy.random import Generator

from training.descriptor.drawing import CANVAS, SIDE, blur, curves, field, log_uniform, scatter, stroke
from training.descriptor.identities import Identity, grain

_MARGIN = (CANVAS - SIDE) // 2


def folds(random: Generator) -> np.ndarray:
    """How much a few broad folds darken the region. Each has a lit bank beside it."""
    count = random.integers(1, 4)
    headings = random.uniform(0, 2 * np.pi) + random.normal(0, 0.3, count)
    middles = SIDE / CANVAS * scatter(random, count) + _MARGIN * (1 + 1j)
    lines = curves(random, middles - 55 * np.exp(1j * headings), headings, 110, 0.08)
    depth = blur(stroke(random, lines, random.uniform(2, 7)), log_uniform(random, 1, 5))
    depth = _in_relief(random, depth / (depth.max() + 1e-3), 9, 1)
    darkening = random.uniform(-0.12, 0.25) * depth + random.uniform(0, 0.02) * grain(random)
    return darkening[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def surface_today(random: Generator, identity: Identity, is_finger: bool) -> np.ndarray:
    """Creases deepen in some places and vanish in others, and a hand may get new wrinkles."""
    surface = identity.surface * np.exp(0.45 * field(random, 4))
    if is_finger or random.random() >= 0.25:
        return surface
    count = random.integers(10, 70)
    headings = random.uniform(0, 2 * np.pi) + random.normal(0, 0.25, count)
    wrinkles = stroke(random, curves(random, scatter(random, count), headings, 40, 0.05), 1.2)
    wrinkles = _in_relief(random, wrinkles * np.exp(0.6 * field(random, 3)), 2, 1.3)
    return random.uniform(0.3, 1) * surface + random.uniform(0.02, 0.1) * wrinkles


def shading_today(random: Generator, identity: Identity) -> np.ndarray:
    return identity.shading + random.random() * (0.035 * field(random, 6) + 0.014 * field(random, 16))


def _in_relief(random: Generator, depth: np.ndarray, reach: int, most_light: float) -> np.ndarray:
    return depth - random.uniform(0, most_light) * np.roll(depth, random.integers(-reach, reach + 1, 2), (0, 1))
