"""Synthetic hands and fingers, as they lie in a region.

The ranges are wide guesses at what sensors show, set by eye. None is a statistic of real images.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from training.descriptor.drawing import CANVAS, blur, branches, curves, field, log_uniform, scatter, stroke

_AXIS = np.linspace(-1, 1, CANVAS, dtype=np.float32)


@dataclass(frozen=True)
class Identity:
    """Canvases of how much each layer darkens the skin, in log brightness. A capture weighs them anew."""

    large_veins: np.ndarray
    small_veins: np.ndarray
    surface: np.ndarray  # creases and skin texture
    shading: np.ndarray  # tendons, joints and mottling
    cover: np.ndarray | None = None  # 1 on skin and 0 on background, where the region shows an outline


@dataclass(frozen=True)
class Population:
    """What the identities on one sensor have in common."""

    draw: Callable[[Generator, "Population"], Identity]
    width: float  # of the veins, relative to the modality's usual
    density: float  # likewise
    surface: float  # how clearly the skin's surface shows
    heading: float  # of a palm's veins
    clarity: float  # how clearly they show
    outlined: bool  # whether the region takes in the edge of a fist

    @staticmethod
    def of(random: Generator, draw: Callable[[Generator, "Population"], Identity]) -> "Population":
        return Population(
            draw,
            width=log_uniform(random, 0.7, 1.4),
            density=log_uniform(random, 0.7, 1.4),
            surface=log_uniform(random, 0.3, 3),
            heading=random.uniform(0, 2 * np.pi),
            clarity=random.uniform(0.45, 1.1),
            outlined=random.random() < 0.65,
        )


def dorsal(random: Generator, population: Population) -> Identity:
    """A few thick veins that fan out from the wrist, between tendons, below a row of knuckles."""
    count = max(2, round(random.uniform(3, 6) * population.density))
    across = (np.arange(count) + random.random(count)) / count * 2 - 1
    starts = CANVAS / 2 + across * random.uniform(20, 55) + 1j * CANVAS
    headings = -np.pi / 2 + 0.25 * across + random.normal(0, 0.15, count)
    trunks = curves(random, starts, headings, 140, random.uniform(0.08, 0.22))
    large, small = _vein_layers(random, trunks, 3.2 * population.width, population.density, 50)

    fan = np.linspace(-1, 1, 4) + random.normal(0, 0.12, 4)
    tendons = curves(random, CANVAS / 2 + 40 * fan + 25j, np.pi / 2 + 0.2 * fan, 80, 0.04)
    shading = 0.04 * field(random, 7) + 0.015 * field(random, 16) - random.uniform(0, 0.2) * stroke(random, tendons, 8)
    surface = 0.008 * population.surface * grain(random)
    if not population.outlined:
        return Identity(0.3 * large, 0.13 * small, surface, shading)
    mask = _fist(random)
    shading += random.uniform(0.2, 0.9) * np.exp(-cv2.distanceTransform(mask, cv2.DIST_L2, 3) / random.uniform(5, 14))
    return Identity(0.3 * large, 0.13 * small, surface, shading, blur(mask.astype(np.float32), random.uniform(0.7, 2)))


def palm(random: Generator, population: Population) -> Identity:
    """A dense mesh of soft veins, under three principal creases and patches of fine parallel ones."""
    count = round(random.uniform(6, 11) * population.density)
    direction = np.exp(1j * population.heading)
    headings = population.heading + random.normal(0, 0.55, count)
    trunks = curves(random, scatter(random, count) - 50 * direction, headings, 120, random.uniform(0.12, 0.3))
    large, small = _vein_layers(random, trunks, 3.4 * population.width, 1.6 * population.density, 38)

    starts = np.array([-75 - 5j, -30 - 70j, 45 + 70j]) + random.normal(0, 9, 3) + 1j * random.normal(0, 9, 3)
    headings = population.heading + np.array([-0.2, 1.2, -1.7]) + random.normal(0, 0.2, 3)
    principal = stroke(random, curves(random, CANVAS / 2 * (1 + 1j) + starts * direction, headings, 120, 0.08), 1.6)
    patch = random.integers(8, size=random.integers(20, 160))
    starts = scatter(random, 8)[patch] + 0.4 * (scatter(random, len(patch)) - CANVAS / 2 * (1 + 1j))
    headings = random.uniform(0, 2 * np.pi, 8)[patch] + random.normal(0, 0.15, len(patch))
    creases = principal + random.uniform(0.5, 1.3) * stroke(random, curves(random, starts, headings, 30, 0.05), 1)
    # Light from one side brightens one bank of a crease, and in infrared a crease may be lighter than the skin.
    relief = creases - np.roll(creases, random.integers(-1, 2, 2), (0, 1))
    surface = random.uniform(-0.08, 0.16) * creases + 0.12 * relief + 0.016 * grain(random)
    surface *= population.surface
    shading = 0.05 * field(random, 6) + 0.02 * field(random, 16) + 0.012 * field(random, 36)
    return Identity(0.16 * population.clarity * large, 0.1 * population.clarity * small, surface, shading)


def finger(random: Generator, population: Population) -> Identity:
    """Soft veins along an unwrapped finger, steepened by squeezing its length, and two bright joints across it."""
    count = max(2, round(random.uniform(4, 7) * population.density))
    starts = random.uniform(-20, 50, count) + 1j * CANVAS * (np.arange(count) + random.random(count)) / count
    trunks = curves(random, starts, random.normal(0, 0.35, count), 170, random.uniform(0.2, 0.42))
    large, small = _vein_layers(random, trunks, 4.5 * population.width, 1.2 * population.density, 55)

    along = _AXIS + 0.04 * field(random, 4)
    joints = sum(
        random.uniform(0.05, 0.45) * np.exp(-(((along - random.normal(place, 0.1)) / random.uniform(0.1, 0.25)) ** 2))
        for place in (-0.35, 0.4)
    )
    folds = curves(random, random.uniform(0, CANVAS, 8) + 20j, random.normal(np.pi / 2, 0.05, 8), 110, 0.04)
    surface = 0.025 * stroke(random, folds, 1.4) + 0.004 * grain(random)
    shading = 0.05 * field(random, 6) + 0.018 * field(random, 14) - joints
    return Identity(0.14 * blur(large, 1), 0.08 * small, population.surface * surface, shading)


def _vein_layers(
    random: Generator, trunks: np.ndarray, width: float, density: float, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """The trunks with their branches, and the twigs of those. Both fade where they run deeper."""
    large = np.vstack([trunks, branches(random, trunks, round(random.uniform(3, 8) * density), length, 0.2)])
    small = branches(random, large, round(random.uniform(6, 16) * density), 0.8 * length, 0.25)
    nearness = np.exp(0.35 * field(random, 7))
    width *= random.uniform(0.8, 1.25)
    return nearness * stroke(random, large, width), nearness * stroke(random, small, 0.6 * width)


def grain(random: Generator) -> np.ndarray:
    """Patches of curved streaks at any scale, for the wrinkles, ridges and hairs that are not drawn one by one."""
    places = (_AXIS + 1j * _AXIS[:, None]) * complex(np.exp(1j * random.uniform(0, np.pi)))
    along = (places.real + 0.2 * field(random, 3)) * log_uniform(random, 3, 30)
    across = (places.imag + 0.2 * field(random, 4)) * log_uniform(random, 18, 55)
    noise = random.standard_normal((128, 128), np.float32)
    streaks = cv2.remap(noise, along + 64, across + 64, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return streaks * np.exp(0.6 * field(random, 5))


def _fist(random: Generator) -> np.ndarray:
    half, top, middle = random.uniform(42, 54), random.uniform(30, 46), CANVAS / 2
    shares = np.array([0.95, 1, 0.8, 0.65]) + random.normal(0, 0.05, (2, 4))
    heights = np.array([top + 10, top + 40, top + 85, CANVAS])
    outline = np.c_[np.r_[middle + half * shares[0], middle - half * shares[1, ::-1]], np.r_[heights, heights[::-1]]]
    mask = np.zeros((CANVAS, CANVAS), np.uint8)
    cv2.fillPoly(mask, [outline.round().astype(np.int32)], 1)
    for place, drop in zip((-0.72, -0.25, 0.25, 0.72), random.normal((10, 0, -2, 6), 4), strict=True):
        cv2.ellipse(mask, (round(middle + place * half), round(top + drop)), (round(0.27 * half), 18), 0, 0, 360, 1, -1)
    return mask
