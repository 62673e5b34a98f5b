"""Scenes with no outline of a hand or finger: ready regions, and pictures of other things."""

import cv2
import numpy as np
from numpy.random import Generator

from training.finder.drawing import (
    Canvas,
    Scene,
    X,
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
from training.finder.fingers import finger_skin
from training.finder.surroundings import (
    background,
    draw_object,
    padded,
    photograph,
    rectangle,
    short_side,
    through_lens,
)
from veinray.kernels.arrays import Array
from veinray.regions.network import VIEW, Kind


def skin_scene(random: Generator) -> Scene:
    """A ready region of a finger or a hand, plain or with its contrast enhanced."""
    if chance(random, 0.4):
        height = short_side(random, 4)
        width = height * random.uniform(1.0, 1.35)
        along, beside = axes(1j * random.normal(0, 0.03) * height, width)
        along *= random.uniform(1, 2.5) if chance(random, 0.3) else 1  # squeezed toward a square
        light = finger_skin(random, along, beside, 2 * np.abs(beside), 0, width)
    else:
        height = VIEW if chance(random, 0.7) else short_side(random, 1.6)
        light = _hand_skin(random)
    if chance(random, 0.4):
        light = light * mottle(random, random.integers(30, VIEW), 0.3 * float(light.std() / light.mean()) + 0.01)
    if chance(random, 0.25):
        grey = cv2.normalize(light, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        tiles = int(random.integers(1, 9))
        light = cv2.createCLAHE(log_uniform(random, 1.5, 20), (tiles, tiles)).apply(grey) / np.float32(200)
    scene = through_lens(random, Scene(Kind.SKIN, light, _frame(random, height)))
    return padded(random, scene, VIEW, height, random.normal(0, 0.12)) if chance(random, 0.2) else scene


def _frame(random: Generator, height: float) -> Array:
    """The whole capture, or a close look at a hand that is not there."""
    if chance(random, 0.7):
        return rectangle(VIEW, height)
    zoom = log_uniform(random, 0.7, 2.5)
    return rectangle(zoom * VIEW, zoom * height, jitter(random, 7 * zoom), direction(random.uniform(0, np.pi)))


def _hand_skin(random: Generator) -> Array:
    light = 0.8 * mottle(random, 3, 0.3) * mottle(random, random.integers(5, 14), 0.12)
    reach, spread = 100 * direction(random.uniform(0, np.pi)), random.uniform(0.2, 1.5)
    contrast = log_uniform(random, 0.04, 0.6)
    light *= 1 - contrast * wandering_lines(random, random.integers(4, 24), 0, reach, spread, random.uniform(2, 8))
    if chance(random, 0.6):  # creases, or hair
        creases = wandering_lines(random, random.integers(3, 30), 0, 0.7j * reach, 0.7, random.uniform(0.5, 1.5))
        light *= 1 - contrast * random.uniform(-0.4, 1) * creases
    for _ in range(random.integers(3) if chance(random, 0.35) else 0):  # a corner beyond the hand
        beyond = axes(0, direction(random.uniform(0, 2 * np.pi)))[0] - random.uniform(38, 58)
        light = paint(light, ramp(beyond, log_uniform(random, 1, 25)), log_uniform(random, 0.01, 0.3))
    return light


def other_scene(random: Generator) -> Scene:
    draws = (*4 * [photograph], *3 * [_portrait], *2 * [_page], _blob, _pattern, _empty)
    draw = draws[random.integers(len(draws))]
    light = blur(np.maximum(draw(random), 0).astype(np.float32), random.uniform(0.3, 0.7))
    return Scene(Kind.OTHER, light, _frame(random, short_side(random, 2.4)))


def _portrait(random: Generator) -> Array:
    light = photograph(random) if chance(random, 0.5) else background(random, 4, white=0.3)
    x, y = axes(jitter(random, 8) - 8j, log_uniform(random, 8, 42) * direction(random.normal(0, 0.15)))

    def oval(across: float, down: float, width: float, height: float) -> Array:
        return ramp(1 - np.hypot((np.abs(x) - across) / width, (y - down) / height), 0.03 / min(width, height, 0.3))

    skin, hair = random.uniform(0.35, 1.1) * mottle(random, 7, 0.2), log_uniform(random, 0.03, 0.7)
    light = paint(light, oval(0, 3.5, 2.6, 2), log_uniform(random, 0.03, 1.3) * mottle(random, 24, 0.5))
    light = paint(light, oval(0, -0.25, 1.2, random.uniform(1.25, 1.8)), hair * mottle(random, 30, 0.4))
    light = paint(light, oval(0, 1.3, 0.55, 0.7), 0.7 * skin)
    light = paint(light, oval(0, 0.1, 0.95, 1.25), skin * np.exp(random.normal(0, 0.25) * x.clip(-1, 1)))
    light *= 1 - random.uniform(0, 0.3) * oval(0.4, -0.15, 0.36, 0.25)
    light *= 1 + random.uniform(0, 0.4) * oval(0, 0.15, 0.1, 0.3)
    for feature in ((0.4, -0.1, 0.2, 0.1), (0.42, -0.35, 0.27, 0.06), (0.1, 0.42, 0.12, 0.06), (0, 0.75, 0.36, 0.1)):
        light *= 1 - random.uniform(0.25, 0.85) * oval(*feature)
    return paint(light, oval(0, 0.75, 0.25, 0.05) * chance(random, 0.4), 1.1)  # teeth


def _page(random: Generator) -> Array:
    scale = random.integers(2, 6)
    ink = np.zeros((scale * VIEW, scale * VIEW), np.uint8)
    size, margin = log_uniform(random, 0.25, 1.3), int(random.integers(12 * scale))
    for row in range(margin + 10, len(ink) - margin, round(size * random.uniform(28, 55))):
        letters = random.integers(ord("a") - 5, ord("z") + 1, int(random.uniform(0.6, 1) * len(ink) / size / 14))
        text = "".join(chr(letter) if letter >= ord("a") else " " for letter in letters)
        cv2.putText(ink, text, (margin, row), cv2.FONT_HERSHEY_SIMPLEX, size, 255, int(random.integers(1, 3)))
    turn = cv2.getRotationMatrix2D((VIEW / 2, VIEW / 2), random.normal(0, 15 if chance(random, 0.3) else 1), 1)
    cover = cv2.warpAffine(cv2.resize(ink, (VIEW, VIEW), interpolation=cv2.INTER_AREA), turn, (VIEW, VIEW)) / 255
    paper = mottle(random, 3, 0.35) * mottle(random, 60, 0.04)
    if chance(random, 0.25):  # it lies on a desk
        sheet = rectangle(*random.uniform(50, 110, 2), jitter(random, 5), direction(random.normal(0, 0.1)))
        paper, cover = paint(background(random, 2, white=0), sheet, paper), cover * sheet
    return paper * (1 - random.uniform(0.5, 1) * cover)


def _blob(random: Generator) -> Array:
    """Plain round or angular things, wholly in view."""
    light = background(random, 3, white=0.25)
    for _ in range(random.integers(1, 8) if chance(random, 0.5) else 1):
        corners = 24 if chance(random, 0.6) else random.integers(3, 7)
        outline = np.exp(2j * np.pi * (np.arange(corners) / corners + random.random()))
        shape = Canvas()
        shape.polygon(jitter(random, 12) + log_uniform(random, 5, 28) * (outline + jitter(random, 0.1) / outline))
        light = paint(light, shape.picture(), log_uniform(random, 0.1, 1.5) * mottle(random, 5, 0.15))
    return light


def _pattern(random: Generator) -> Array:
    """Noise, bars, chequers or bricks."""
    if chance(random, 0.4):
        return 0.5 + 0.2 * blur(random.standard_normal(X.shape, np.float32), random.uniform(0.2, 0.7))
    x, y = axes(jitter(random, 9), log_uniform(random, 0.8, 3.5) * direction(random.normal(0, 0.4)))
    waves = (np.sin(x), np.sin(x) * np.sin(y), np.minimum(np.sin(x), np.sin(y / 2)) + 0.8)[random.integers(3)]
    return (0.2 + random.uniform(0.3, 1) * ramp(waves, 0.5)) * mottle(random, 5, 0.2)


def _empty(random: Generator) -> Array:
    """A sensor with nothing in it."""
    light = background(random, 5, white=0.2)
    for _ in range(3):
        draw_object(random, light, log_uniform(random, 0.02, 2), 9)
    return light
