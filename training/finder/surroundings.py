"""What is round a hand or finger: the frame, the background, and the marks of the lens and of later editing."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from training.finder.drawing import (
    MIDDLE,
    Scene,
    X,
    Y,
    axes,
    blur,
    chance,
    direction,
    jitter,
    log_uniform,
    mottle,
    paint,
    ramp,
    wandering_lines,
)
from veinray.kernels.arrays import Array
from veinray.regions.network import VIEW

_ASPECTS = (1, 1.25, 4 / 3, 4 / 3, 1.5, 16 / 9, 2)


def short_side(random: Generator, longest_aspect: float) -> float:
    """The shorter side of a frame whose longer side fills the view."""
    common = _ASPECTS[random.integers(len(_ASPECTS))]
    return VIEW / (common if chance(random, 0.65) else random.uniform(1, longest_aspect))


def rectangle(width: float, height: float, centre: complex = 0, turn: complex = 1) -> Array:
    x, y = axes(centre, turn)
    return ((np.abs(x) < width / 2) & (np.abs(y) < height / 2)).astype(np.float32)


def background(random: Generator, objects: int, white: float) -> Array:
    """Dark, grey or, with probability `white`, brighter than any skin; with up to `objects` things on it."""
    if objects > 10 and chance(random, 0.4):
        return photograph(random) * log_uniform(random, 0.15, 1.5)
    if chance(random, white):
        level = log_uniform(random, 1.3, 6)
    else:
        level = log_uniform(random, 0.004, 0.25) if chance(random, 0.7) else log_uniform(random, 0.25, 1.3)
    if chance(random, 0.2):
        return np.full_like(X, level)
    light = level * mottle(random, 3, 0.45)
    for _ in range(random.integers(objects + 1)):
        shade = log_uniform(random, 0.01, 2.5) if chance(random, 0.5) else level * log_uniform(random, 0.4, 2.5)
        draw_object(random, light, shade, 45)
    return blur(light * mottle(random, random.integers(8, 40), 0.3 if chance(random, 0.25) else 0.05), 0.6)


def photograph(random: Generator) -> Array:
    """Overlapping shaded and textured objects of all sizes, which is what photographs are made of."""
    light = random.uniform(0.1, 1.1) * mottle(random, 3, 0.5)
    busy = log_uniform(random, 3, 25)
    for largest in (70, 28, 9):
        objects = np.zeros_like(light)
        for _ in range(random.poisson(busy)):
            draw_object(random, objects, random.uniform(0.03, 1.2), largest)
        where = ramp(mottle(random, random.integers(3, 9), 1) - 1, 0.02) if chance(random, 0.6) else np.float32(1)
        light = paint(light, (objects > 0) * where, objects * mottle(random, random.integers(4, 16), 0.4))
        textured = ramp(mottle(random, random.integers(3, 7), 1) - 1.03, 0.05)
        light = paint(
            light, textured, light * log_uniform(random, 0.5, 1.5) * mottle(random, random.integers(16, 80), 0.3)
        )
        if chance(random, 0.3):  # folds, twigs and wires
            lines = wandering_lines(random, 10, jitter(random, 20), jitter(random, 25), 1, random.uniform(0.5, 2))
            light = paint(light, lines, 1.3 * chance(random, 0.5))
        light = blur(light, random.uniform(0.3, 0.9))
    return light


def draw_object(random: Generator, light: Array, shade: float, largest: float) -> None:
    """Draw a box, a bar or an ellipse on `light`."""
    width = log_uniform(random, 1.5, largest)
    degrees = 90.0 * random.integers(2) if chance(random, 0.5) else random.uniform(0, 180)
    place = (random.uniform(0, VIEW), random.uniform(0, VIEW))
    if chance(random, 0.3):
        cv2.ellipse(light, (place, (width, width * random.uniform(1, 2)), degrees), shade, -1)
    else:
        corners = cv2.boxPoints((place, (width, log_uniform(random, 4, 150)), degrees))
        cv2.fillPoly(light, [corners.astype(np.int32)], shade)


def through_lens(random: Generator, scene: Scene) -> Scene:
    """Vignetting, defocus, and an exposure set for the skin."""
    light = scene.light
    if chance(random, 0.45):
        x, y = axes(jitter(random, 10), log_uniform(random, 40, 130))
        light = light * np.exp(-(x * x + y * y))
    skin = scene.inside * (scene.mask + 1e-4)
    light = light * float(0.65 * skin.sum() / (light * skin).sum())
    sigma = random.uniform(0.8, 2) if chance(random, 0.12) else random.uniform(0.3, 0.7)
    return replace(scene, light=blur(np.maximum(light, 0).astype(np.float32), sigma))


def padded(random: Generator, scene: Scene, width: float, height: float, turn: float) -> Scene:
    """As if the capture had been turned and shifted: beyond its old frame is one grey, or its edge repeated."""
    centre, heading = jitter(random, 3), direction(turn)
    x, y = axes(centre, heading)
    kept = ramp(np.minimum(width / 2 - np.abs(x), height / 2 - np.abs(y)), 1)
    if chance(random, 0.35):
        x, y = x.clip(-width / 2, width / 2), y.clip(-height / 2, height / 2)
        across = x * heading.real - y * heading.imag + (MIDDLE + centre.real)
        down = x * heading.imag + y * heading.real + (MIDDLE + centre.imag)
        light = cv2.remap(scene.light, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    else:
        light = paint(scene.light, 1 - kept, 0 if chance(random, 0.8) else log_uniform(random, 0.1, 4))
    return replace(scene, light=light, mask=scene.mask * kept)


def stripes(random: Generator) -> Array:
    """The factor by which a sensor's rows or columns differ."""
    lines = 1 + random.uniform(0.02, 0.15) * random.standard_normal(VIEW, np.float32)
    return lines[(X if chance(random, 0.5) else Y).astype(int)]
