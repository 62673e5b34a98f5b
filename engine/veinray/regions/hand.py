"""A raw hand: find its centre, direction and width, and cut the square that they fix."""

from dataclasses import dataclass

import cv2
import numpy as np

from veinray.kernels.arrays import Array
from veinray.regions.network import CLOSE_VIEW_WIDTHS, MASK, VIEW, Kind, Sighting, look_at
from veinray.regions.region import Region
from veinray.regions.sampling import Sampler, Window
from veinray.regions.skin import skin_region
from veinray.settings import Modality

# The region's side, in widths of the hand. Larger ones matched worse: they hold the outline, which hands share.
_EXTENT = {Modality.DORSAL: 0.96, Modality.PALM: 0.92}
_BEHIND = 0.05  # widths from the pose's centre to the region's, which keeps the knuckles just outside it
_SETTLED = 0.1  # in widths: a look that moves the pose less than this was taken from near enough
_MOST_LOOKS = 5
_SURE = 0.45  # of doubt; nearly all real captures are below it
_PART = 0.6  # of the capture's longer side: the overlapping parts that are searched if the whole is in doubt
_CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2


@dataclass(frozen=True)
class _Look:
    """One pass of the network, and the pose that it gave, in the capture's pixels."""

    window: Window
    sighting: Sighting
    centre: complex
    forward: complex  # toward the fingers, as long as the hand is wide

    @classmethod
    def of(cls, window: Window, sighting: Sighting) -> "_Look":
        width = np.clip(sighting.width / VIEW, 0.1, 1)  # what is not a hand may give any width
        forward = complex(window.right * width * np.exp(1j * np.angle(sighting.heading)))
        return cls(window, sighting, window.centre + window.right * sighting.centre / VIEW, forward)

    def distance(self, other: "_Look") -> float:
        """About how far apart the two put the region's edge, in widths."""
        return (abs(self.centre - other.centre) + abs(self.forward - other.forward) / 2) / abs(self.forward)


@dataclass(frozen=True)
class Hand:
    looks: tuple[_Look, _Look]  # both close and upright, and one of them mirrored

    @property
    def kinds(self) -> Array:
        return (self.looks[0].sighting.kinds + self.looks[1].sighting.kinds) / 2

    @property
    def doubt(self) -> float:
        """Near 0 if both looks saw a hand, their votes agreed on its direction, and they gave the same pose."""
        spread = sum(max(1 - abs(look.sighting.heading), 0) for look in self.looks)
        return float(-self.kinds[Kind.HAND] + 2 * spread + 4 * self.looks[1].distance(self.looks[0]))


def find_hand(capture: Sampler, first: Sighting) -> Hand:
    """The likeliest hand, given what was `first` seen in the whole capture."""
    whole = Window.round_all(capture.shape)
    hand = _look_closely(capture, _Look.of(whole, first))
    if hand.doubt < _SURE:
        return hand
    starts = [_Look.of(part, look_at(capture, part)) for part in _parts(whole, capture.shape)]
    starts.sort(key=lambda look: -look.sighting.kinds[Kind.HAND])
    return min(hand, *(_look_closely(capture, start) for start in starts[:2]), key=lambda each: each.doubt)


def hand_region(capture: Sampler, hand: Hand, modality: Modality, side: int) -> Region:
    a, b = hand.looks
    centre, forward = (a.centre + b.centre) / 2, (a.forward + b.forward) / 2
    window = Window(centre - _BEHIND * forward, 1j * _EXTENT[modality] * forward)
    skin = (_mask_in(window, a, side) + _mask_in(window, b, side) > 1) & (capture.inside(window, side) > 0)
    return skin_region(capture.picture(window, side, cv2.INTER_CUBIC), skin, capture.shares(window.place(_CORNERS)))


def _parts(whole: Window, shape: tuple[int, ...]) -> list[Window]:
    """The middle and each corner, each seen from another side."""
    side = _PART * abs(whole.right)
    spare = np.maximum(np.array(shape) - side, 0)
    places = [0, *(_CORNERS.real * spare[1] + 1j * _CORNERS.imag * spare[0])]
    return [Window(whole.centre + place, side * 1j**turn) for turn, place in enumerate(places)]


def _look_closely(capture: Sampler, start: _Look) -> Hand:
    """Look at the hand upright, again and again, until its pose stays the same."""
    looks = [start]
    while len(looks) <= _MOST_LOOKS:
        window = Window(looks[-1].centre, 1j * CLOSE_VIEW_WIDTHS * looks[-1].forward)
        looks.append(_Look.of(window, look_at(capture, window, mirrored=len(looks) % 2 == 0)))
        if len(looks) > 2 and max(looks[-1].distance(looks[-2]), looks[-2].distance(looks[-3])) < _SETTLED:
            break
    return Hand((looks[-2], looks[-1]))


def _mask_in(window: Window, look: _Look, side: int) -> Array:
    scale = MASK / look.window.right
    in_mask = Window((window.centre - look.window.centre) * scale + (1 + 1j) * (MASK - 1) / 2, window.right * scale)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(look.sighting.masks[Kind.HAND], in_mask.matrix(side), (side, side), flags=flags)
