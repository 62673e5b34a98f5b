"""Scenes of an open hand or a fist.

A hand is laid out in its own plane. A point there is `ahead + i * beside`, in widths of the hand at the knuckles. The
origin is half a width behind the knuckles, or the valleys between the fingers, and the thumb is on the positive side.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from training.finder.drawing import (
    Canvas,
    Scene,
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
from training.finder.surroundings import background, padded, rectangle, short_side, through_lens
from veinray.kernels.arrays import Array
from veinray.regions.network import CLOSE_VIEW_WIDTHS, VIEW, Kind

_Projection = Callable[[Array], Array]
_HALF_CIRCLE = np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 7))
# From the little finger to the index: where each leaves the hand, and its length against the middle finger's.
_FINGERS = ((0.37 - 0.385j, 0.72), (0.47 - 0.135j, 0.93), (0.5 + 0.12j, 1.0), (0.46 + 0.375j, 0.9))


@dataclass(frozen=True)
class _Figure:
    mask: Array
    seams: Array  # where fingers touch
    wrist: complex
    arm: complex  # the direction from the wrist to the elbow
    wrist_width: float


@dataclass(frozen=True)
class _Placement:
    """Where a hand and the capture's frame are in the view."""

    centre: complex
    forward: complex
    frame: tuple[float, float]
    frame_centre: complex = 0
    frame_turn: complex = 1


def hand_scene(random: Generator) -> Scene:
    fist, upright = chance(random, 0.42), chance(random, 0.45)
    place = _in_frame(random, fist)
    if upright:
        place = _close_up(random, place)
    fingers = _knuckles(random) if fist else _open_fingers(random)
    origin = place.centre - (_lead(fingers) if fist else 0) * place.forward
    project = _projection(random, origin, place.forward)
    figure = _figure(random, project, fingers, fist, abs(place.forward))

    light = _surroundings(random, project, figure.mask, axes(place.centre, place.forward)[0], fist)
    light = paint(light, figure.mask, _skin(random, figure, origin, place.forward, fist))
    light, mask = _dress(random, light, figure, project, fist)
    inside = rectangle(*place.frame, place.frame_centre, place.frame_turn)
    scene = through_lens(random, Scene(Kind.HAND, light, inside, mask, place.centre, place.forward, upright))
    if chance(random, 0.12):
        reach = 1.3 * abs(place.forward) + 2 * abs(place.centre)
        width, height = (max(side * random.uniform(0.8, 1.05), reach) for side in place.frame)
        return padded(random, scene, width, height, random.normal(0, 0.3))
    return scene


def _in_frame(random: Generator, fist: bool) -> _Placement:
    """The whole capture, with the fingers within an eighth of a turn from its top."""
    short = short_side(random, 2)
    frame = (VIEW, short) if chance(random, 0.5) else (short, VIEW)
    if fist and chance(random, 0.75):
        width = short * random.uniform(0.42, 0.95)
    else:
        width = short * (log_uniform(random, 0.15, 0.33) if chance(random, 0.25) else random.uniform(0.3, 0.8))
    room = np.maximum(np.array(frame) - 1.2 * width, 0.3 * width) / 2
    x, y = room * (random.uniform(-1, 1, 2) if chance(random, 0.35) else random.normal(0, 0.35, 2).clip(-1, 1))
    if fist and chance(random, 0.35):  # the frame ends at the wrist
        y = max(frame[1] / 2 - random.uniform(0.45, 0.85) * width, 0)
    if not fist and chance(random, 0.12):  # it ends near the roots of the fingers
        y = min(random.uniform(0.3, 0.8) * width - frame[1] / 2, 0)
    turn = random.normal(0, 0.2) if chance(random, 0.6) else random.uniform(-0.8, 0.8)
    return _Placement(complex(x, y), -1j * direction(turn) * width, frame)


def _close_up(random: Generator, place: _Placement) -> _Placement:
    """As the finder's later looks show it: about centred, upright and of one size, with the frame anywhere."""
    error = jitter(random, 0.2 if chance(random, 0.2) else 0.09)
    forward = -1j * VIEW / CLOSE_VIEW_WIDTHS * complex(np.exp(error))
    change, centre = forward / place.forward, jitter(random, 6 if chance(random, 0.2) else 2.2)
    frame = (place.frame[0] * abs(change), place.frame[1] * abs(change))
    return _Placement(centre, forward, frame, centre - place.centre * change, change / abs(change))


def _lead(knuckles: list[Array]) -> float:
    """How far a fist's centre is ahead of its origin.

    It mostly follows the front of the outline. Where the fingers begin would jump about, since the hollows between
    tendons look like the seams between fingers.
    """
    return 0.8 * (float(np.mean([knuckle.real.max() for knuckle in knuckles])) - 0.55)


def _projection(random: Generator, centre: complex, forward: complex) -> _Projection:
    """From the hand's plane to the view, for a left or right hand that may be tilted."""
    tilt = 2.2 if chance(random, 0.25) else 1
    squeeze, perspective, left = jitter(random, 0.03 * tilt), jitter(random, 0.05 * tilt), chance(random, 0.5)

    def project(points: Array) -> Array:
        points = np.conj(points) if left else np.asarray(points)
        depth = np.maximum(1 + (points * perspective).real, 0.6)
        return centre + forward * (points + squeeze * points.conj()) / depth

    return project


def _limb(start: complex, end: complex, start_width: float, end_width: float) -> Array:
    """The outline of a tapering rod with round ends."""
    cap = _HALF_CIRCLE * (end - start) / abs(end - start) / 2
    return np.concatenate([end + end_width * cap, start - start_width * cap])


def _figure(random: Generator, project: _Projection, fingers: list[Array], fist: bool, pixels: float) -> _Figure:
    body, seams = Canvas(), Canvas()
    wrist = complex(-random.uniform(0.5, 0.85), random.normal(0, 0.13 if fist else 0.04))
    wrist_width = random.uniform(0.5, 0.85) if fist else random.uniform(0.6, 0.85)
    arm = -direction(random.normal(-wrist.imag, 0.25))
    waist = random.uniform(0.36, 0.53, 2) if fist else random.uniform(0.48, 0.56, 2)
    outline = [
        *(0.38 - 0.49j, 0.48 - 0.15j, 0.5 + 0.15j, 0.45 + 0.49j),
        *(0.4 * wrist.imag * 1j + waist[0] * 1j, wrist + 0.2 + 1j * (wrist_width / 4 + waist[0] / 2)),
        *(wrist + 0.5j * wrist_width, wrist - 0.5j * wrist_width),
        *(wrist + 0.2 - 1j * (wrist_width / 4 + waist[1] / 2), 0.4 * wrist.imag * 1j - waist[1] * 1j),
    ]
    body.polygon(project(outline + random.normal(0, 0.008, (len(outline), 2)).view(complex)[:, 0]))
    if chance(random, 0.93):  # or the arm was masked out
        body.polygon(project(_limb(wrist, wrist + 3.5 * arm, wrist_width, wrist_width + random.uniform(0, 0.5))))
    for finger in fingers:
        body.polygon(points := project(finger))
        seams.line(points[[6, 7]], 0.03 * pixels)
        seams.line(points[[13, 0]], 0.03 * pixels)
    if not fist or chance(random, 0.45):
        for part in _thumb(random, wrist, fist):
            body.polygon(project(part))
    rounding = 0.3 + pixels * (random.uniform(0.01, 0.04) if fist else 0.006)
    return _Figure(ramp(blur(body.picture(), rounding) - 0.5, 0.6), seams.picture(), wrist, arm, wrist_width)


def _open_fingers(random: Generator) -> list[Array]:
    spread = random.uniform(-0.02, 0.05) if chance(random, 0.3) else random.uniform(0.05, 0.33)
    lean, length, width = random.normal(0, 0.07), random.uniform(0.65, 1.05), random.uniform(0.19, 0.255)
    fingers = []
    for base, size in _FINGERS:
        heading = direction(lean + 4 * spread * base.imag + random.normal(0, 0.02 + 0.25 * abs(spread)))
        end = base + size * length * random.uniform(0.93, 1.05) * heading
        fingers.append(_limb(base - 0.05 * heading, end, width * size**0.3, width * random.uniform(0.68, 0.88)))
    return fingers


def _knuckles(random: Generator) -> list[Array]:
    """Four bumps, or the first bones of the fingers if the fist is loose."""
    loose = chance(random, 0.35)
    length = random.uniform(0.1, 0.45) if loose else random.uniform(-0.09, 0.04)
    arch, slant, lean = random.uniform(0, 1.3), random.normal(0, 0.07), random.normal(0, 0.12)
    knuckles = []
    for base, size in _FINGERS:
        base = complex(0.46 + arch * (base.real - 0.46) + slant * base.imag, base.imag + random.normal(0, 0.012))
        end = base + (length * size + random.normal(0, 0.018)) * direction(lean)
        width = random.uniform(0.22, 0.27) if loose else random.uniform(0.1, 0.26)
        knuckles.append(_limb(base - 0.14, end, 0.27, width))
    return knuckles


def _thumb(random: Generator, wrist: complex, fist: bool) -> list[Array]:
    turn = random.uniform(0.2, 0.65) if fist else random.uniform(0.4, 1.25)
    base = wrist + complex(0.27, random.uniform(0.12, 0.24))
    joint = base + random.uniform(0.42, 0.62) * direction(turn)
    tip = joint + random.uniform(0.2, 0.55) * direction(turn + random.normal(-0.45 if fist else 0, 0.25))
    web = np.array([base, joint, complex(random.uniform(0, 0.3), 0.47), 0])
    return [_limb(base, joint, random.uniform(0.4, 0.58), 0.3), _limb(joint, tip, 0.28, 0.2), web]


def _surroundings(random: Generator, project: _Projection, hand: Array, ahead: Array, fist: bool) -> Array:
    light = background(random, 25 if chance(random, 0.25) else 4, white=0.12)
    if chance(random, 0.3 if fist else 0.06):  # a handle or a rest
        bar = ramp(random.uniform(0.05, 0.22) - np.abs(ahead - random.uniform(0.3, 0.8)), 0.04)
        light = paint(light, bar, log_uniform(random, 0.03, 1.6) * mottle(random, 5, 0.3))
    if fist and chance(random, 0.35):  # the curled fingers, in shadow beyond the knuckles
        curled = Canvas()
        for base, _ in _FINGERS:
            if chance(random, 0.6):
                curled.polygon(project(_limb(base, base + random.uniform(0.1, 0.3) + jitter(random, 0.03), 0.2, 0.17)))
        light = paint(light, blur(curled.picture(), 0.8), log_uniform(random, 0.04, 0.35))
    if chance(random, 0.2):  # the hand's shadow
        light *= 1 - random.uniform(0.3, 0.8) * np.roll(blur(hand, 2), random.integers(-5, 6, 2), (0, 1))
    return light


def _skin(random: Generator, figure: _Figure, centre: complex, forward: complex, fist: bool) -> Array:
    (ahead, beside), width = axes(centre, forward), abs(forward)
    depth = cv2.distanceTransform((figure.mask > 0.5).astype(np.uint8), cv2.DIST_L2, 3).clip(0, VIEW) / width
    rim = random.uniform(-0.9, 0) if chance(random, 0.93) else random.uniform(0, 1.5)  # lit from behind, it glows
    skin = 1 + rim * np.exp(-depth / log_uniform(random, 0.03, 0.25))
    skin *= mottle(random, 5, 0.22) * mottle(random, 14, 0.07) * (1 - random.uniform(0, 0.7) * figure.seams)
    thickness = width * random.uniform(0.02, 0.075)
    spread = 0.35 if fist or chance(random, 0.4) else 1.2  # a palm's veins and creases run every way
    veins = wandering_lines(random, random.integers(4, 18), centre - 0.1 * forward, forward, spread, thickness)
    skin *= 1 - log_uniform(random, 0.08 if fist else 0.03, 0.65) * veins
    if chance(random, 0.55 if fist else 0.2):  # hollows between the knuckles, and between the tendons behind them
        waves = np.cos(beside * (8 * np.pi) / (0.8 + 0.4 * ahead.clip(-1, 0.5)))
        hollows = (0.5 + 0.5 * waves) ** random.integers(1, 4) * ramp(ahead - random.uniform(-0.2, 0.35), 0.4)
        skin *= 1 - (random.uniform(0.08, 0.45) * hollows * ramp(0.55 - ahead, 0.1)).astype(np.float32)
    skin *= np.exp(random.normal(0, 0.22) * beside.clip(-1, 1) + random.normal(0, 0.15) * ahead.clip(-1, 1))
    if chance(random, 0.5):  # the arm is farther from the lamp
        behind = figure.wrist.real + random.uniform(-0.15, 0.2) - ahead + random.uniform(0, 0.6) * beside * beside
        skin *= 1 - random.uniform(0.3, 0.97) * ramp(behind, log_uniform(random, 0.06, 0.9))
    if chance(random, 0.5):  # and so are the fingers
        skin *= np.exp(-random.uniform(0, 2.5) * np.maximum(ahead - 0.4, 0))
    return 0.85 * skin


def _dress(random: Generator, light: Array, figure: _Figure, project: _Projection, fist: bool) -> tuple[Array, Array]:
    """A sleeve or a watch, which are not skin, and a ring and the sensor's pegs."""
    mask = figure.mask
    if chance(random, 0.35):
        start = figure.wrist + figure.arm * random.uniform(-0.12, 0.45)
        end = start + figure.arm * (3 if chance(random, 0.7) else random.uniform(0.08, 0.3))
        side = 1j * figure.arm * direction(random.normal(0, 0.15)) * figure.wrist_width * random.uniform(0.53, 0.8)
        cloth = Canvas()
        cloth.polygon(project([start + side, start + figure.arm * 0.07, start - side, end - side, end + side]))
        cover = cloth.picture()
        light = paint(light, cover, log_uniform(random, 0.02, 1.8) * mottle(random, random.integers(8, 30), 0.4))
        mask = mask * (1 - cover)
    if not fist and chance(random, 0.3):
        things = Canvas()
        if chance(random, 0.5):
            ring = _FINGERS[random.integers(4)][0] * 1.05 + random.uniform(0.12, 0.25)
            things.polygon(project(_limb(ring - 0.1j, ring + 0.1j, 0.08, 0.08)))
        else:
            for peg in (0.6 - 0.28j, 0.68, 0.66 + 0.27j, 0.25 + 0.66j, 0.2 - 0.6j):
                if chance(random, 0.6):
                    peg += jitter(random, 0.02) + random.uniform(0, 0.1)
                    things.polygon(project(_limb(peg, peg + 0.01, 0.13, 0.13)))
        light = paint(light, things.picture(), log_uniform(random, 0.03, 2.5))
    return light, mask
