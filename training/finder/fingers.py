"""Scenes of one finger in a sensor. It is drawn along x or near it; training turns the scene."""

import numpy as np
from numpy.random import Generator

from training.finder.drawing import (
    MIDDLE,
    Canvas,
    Scene,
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
    sign,
    wandering_lines,
)
from training.finder.surroundings import background, padded, rectangle, short_side, through_lens
from veinray.kernels.arrays import Array
from veinray.regions.network import VIEW, Kind


def finger_scene(random: Generator) -> Scene:
    length, room = VIEW, short_side(random, 3.2)
    if chance(random, 0.12):  # the finger crosses the frame's shorter side
        length, room = max(room, 60), VIEW
    share = log_uniform(random, 0.14, 0.3) if chance(random, 0.12) else random.uniform(0.3, 0.95)
    width = float(np.clip(room * share, 11, 0.75 * length))
    sensor_turn = random.uniform(-0.8, 0.8) if chance(random, 0.15) else 0
    heading = direction(sensor_turn + random.normal(0, 0.2 if chance(random, 0.15) else 0.05))
    centre = heading * 1j * float(np.clip(random.normal(0, 0.2), -0.55, 0.55)) * (room - width)
    inside = rectangle(length, room)
    if not sensor_turn and chance(random, 0.35):  # the finder's second look, for which it turned and moved the view
        turn = direction(random.normal(0, 0.05 if chance(random, 0.6) else 0.4))
        inside = rectangle(length * random.uniform(0.88, 1.25), room * random.uniform(1, 1.3), jitter(random, 2), turn)

    along, beside = axes(centre, heading * width)
    radius, mask = _shape(random, along, beside, length / width, width)
    light = _sensor(random, mask, sensor_turn, room)
    skin = finger_skin(random, along, beside, radius, centre, heading * width)
    if chance(random, 0.15):
        for side in (-1, 1):
            if chance(random, 0.7):  # a neighbouring finger
                apart = beside - side * (random.uniform(1.05, 1.6) + random.uniform(0, 0.12) * (along + 2))
                other_radius, other = _shape(random, along, apart, length / width, width)
                shade = log_uniform(random, 0.15, 1.1) * (1 - random.uniform(0, 0.6) * other_radius.clip(0, 1) ** 3)
                light = paint(light, other, shade * mottle(random, 6, 0.2))
    behind, light = light, paint(light, mask, skin)
    if chance(random, 0.08):  # a ring, or a strap of the holder
        band = ramp(random.uniform(0.06, 0.16) - np.abs(along + random.uniform(0.2, 0.5) * length / width), 0.05)
        light = paint(light, band * mask, log_uniform(random, 0.02, 2))
    light, mask = _hide_ends(random, light, behind, mask, sensor_turn, length)

    scene = through_lens(random, Scene(Kind.FINGER, light, inside, mask, centre, heading * width))
    if sensor_turn or chance(random, 0.12):
        scale = random.uniform(0.7, 1.05)
        return padded(random, scene, scale * length, max(scale * room, 1.2 * width), sensor_turn)
    return scene


def finger_skin(
    random: Generator, along: Array, beside: Array, radius: Array, centre: complex, forward: complex
) -> Array:
    """Light through a finger: bright joints, veins, creases, and a rim that glows or darkens."""
    width = abs(forward)
    skin = mottle(random, 4, 0.3) * mottle(random, 14, 0.06) * np.exp(random.normal(0, 0.4) * width / VIEW * along)
    first, gap = random.uniform(-1.2, 0), random.uniform(1, 1.7)
    for joint in (first, first + gap):
        skin *= 1 + log_uniform(random, 0.05, 1.5) * np.exp(-(((along - joint) / random.uniform(0.12, 0.45)) ** 2))
    thickness = width * log_uniform(random, 0.035, 0.16)
    veins = wandering_lines(random, random.integers(3, 18), centre, forward / width * 75, 0.35, thickness)
    skin *= 1 - log_uniform(random, 0.04, 0.75) * veins
    if chance(random, 0.2):  # a few broad veins, as dark as the background
        thickness = width * random.uniform(0.1, 0.24)
        broad = wandering_lines(random, random.integers(3, 8), centre, forward / width * 75, 0.35, thickness)
        skin *= np.exp(-random.uniform(1, 3.5) * broad)
    if chance(random, 0.3):
        creases = wandering_lines(random, 6, centre, 1j * forward, 0.1, 1)
        skin *= 1 + random.uniform(-0.3, 0.4) * creases
    rim = random.uniform(-0.85, 0) if chance(random, 0.5) else log_uniform(random, 0.1, 2.5)
    sides = 1 + random.uniform(-1, 1) * np.tanh(4 * beside)
    skin *= np.maximum(1 + rim * np.minimum(radius, 1) ** random.uniform(2, 9) * sides, 0.08)
    if chance(random, 0.3):  # lit from one side
        skin *= np.exp(random.normal(0, 0.9) * beside.clip(-0.6, 0.6))
    if chance(random, 0.3):  # the light does not reach an end
        end = np.abs(along) if chance(random, 0.4) else sign(random) * along
        skin *= np.exp(-random.uniform(2, 9) * np.maximum(end * (width / VIEW) - random.uniform(0, 0.3), 0))
    return 0.75 * skin


def _shape(random: Generator, along: Array, beside: Array, length: float, pixels: float) -> tuple[Array, Array]:
    """Each pixel's distance from the finger's axis, which is 1 at its edge, and the mask. `length` is in widths."""
    place = (along / length).clip(-0.7, 0.7)
    half = 0.5 - min(random.uniform(0, 0.06) * length, 0.2) * place
    half += random.uniform(0, 0.025) * np.sin(random.uniform(3, 5.5) * along + random.uniform(0, 7))
    off_axis = beside - random.normal(0, 0.15) * place**2
    if chance(random, 0.25):  # it widens toward the hand, on one side or both
        flare = np.maximum(-place - random.uniform(0.1, 0.4), 0) ** 2 * random.uniform(0.5, 4)
        half, off_axis = half + flare, off_axis - random.uniform(-1, 1) * flare
    tip = max(random.uniform(0.2, 0.55) * length, 0.7) if chance(random, 0.4) else 99
    rounding = random.uniform(1, 1.7)
    beyond = np.maximum(along - tip + 0.45 * rounding, 0) / rounding
    radius = np.sqrt(off_axis * off_axis + beyond * beyond) / half
    return radius, ramp((1 - radius) * half, 1 / pixels)


def _sensor(random: Generator, finger: Array, turn: float, room: float) -> Array:
    """The background, with rails along the finger and light that leaks round it."""
    light = background(random, 14 if chance(random, 0.2) else 3, white=0.25)
    across = axes(0, direction(turn))[1]
    for side in (-1, 1):
        for _ in range(random.integers(3)):
            offset = side * across - random.uniform(0.28, 0.52) * room
            depth = offset if chance(random, 0.3) else log_uniform(random, 0.5, 0.12 * room) - np.abs(offset)
            shade = log_uniform(random, 0.01, 2.5) * mottle(random, 4, 0.6)
            light = paint(light, ramp(depth, log_uniform(random, 1, 5)), shade)
    if chance(random, 0.25):
        light += blur(finger, random.uniform(1, 4)) * log_uniform(random, 0.1, 5) * mottle(random, 4, 0.9)
    if chance(random, 0.2):
        x, y = axes(jitter(random, 25), log_uniform(random, 2, 16))
        light += log_uniform(random, 0.5, 6) * np.exp(-np.minimum(x * x + y * y, 20))
    if chance(random, 0.08):  # a time stamp or a label
        label = Canvas()
        corner = complex(random.uniform(-45, 10), sign(random) * 0.44 * room)
        label.line(corner + np.linspace(0, 30, 24) + 1j * random.normal(0, 1, 24), 0.5)
        light = paint(light, label.picture(), 2)
    return light


def _hide_ends(
    random: Generator, light: Array, behind: Array, mask: Array, turn: float, length: float
) -> tuple[Array, Array]:
    """The finger's ends pass behind the holder, or were cut off and the rest laid on a background."""
    along = axes(0, direction(turn))[0]
    laid_on = chance(random, 0.1)
    for side in (-1, 1):
        if laid_on or chance(random, 0.25):
            curve = random.uniform(0, 0.012) * (Y - MIDDLE) ** 2 if chance(random, 0.3) and not laid_on else 0
            softness = 1 if laid_on else log_uniform(random, 1, 6)
            cover = ramp(side * along - random.uniform(0.3, 0.48) * length + curve, softness)
            light = paint(light, cover, behind if laid_on else log_uniform(random, 0.01, 0.8))
            mask = mask * (1 - cover)
    return light, mask
