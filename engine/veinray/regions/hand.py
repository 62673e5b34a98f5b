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

# In widths of the hand: the region's side, and how far its centre is behind the pose's.
_EXTENT = {Modality.DORSAL: (0.96, 0.05), Modality.PALM: (0.92, 0.05)}
_SETTLED = 0.1  # in widths: a look that moves the pose less than this was taken from near enough
_MOST_LOOKS = 5
_CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2


@dataclass(frozen=True)
class Hand:
    centre: complex
    forward: complex  # toward the fingers, as long as the hand is wide
    window: Window  # in which it was seen
    sighting: Sighting

    def square(self, widths: float, behind: float = 0) -> Window:
        """A window with the fingers at its top."""
        return Window(self.centre - behind * self.forward, 1j * widths * self.forward)


def find_hand(capture: Sampler, first: Sighting) -> list[Hand]:
    """Look closely at the hand that was `first` seen in the whole capture. Gives the last two looks, one mirrored."""
    looks = [_hand(Window.round_all(capture.shape), first)]
    steady = 0
    while steady < 2 and len(looks) <= _MOST_LOOKS:
        window = looks[-1].square(CLOSE_VIEW_WIDTHS)
        looks.append(_hand(window, look_at(capture, window, mirrored=len(looks) % 2 == 0)))
        steady = steady + 1 if _distance(*looks[-2:]) < _SETTLED else 0
    return looks[-2:]


def hand_region(capture: Sampler, looks: list[Hand], modality: Modality, side: int) -> Region:
    squares = [hand.square(*_EXTENT[modality]) for hand in looks]
    window = Window(np.mean([each.centre for each in squares]), np.mean([each.right for each in squares]))
    skin = np.mean([_mask_in(window, hand, side) for hand in looks], 0) > 0.5
    pixels = capture.picture(window, side, cv2.INTER_CUBIC)
    return skin_region(pixels, skin & (capture.inside(window, side) > 0), capture.shares(window.place(_CORNERS)))


def _hand(window: Window, sighting: Sighting) -> Hand:
    width = np.clip(sighting.width, VIEW / 12, VIEW)  # what is not a hand may give any width
    forward = window.right * width / VIEW * np.exp(1j * np.angle(sighting.heading))
    return Hand(window.centre + window.right * sighting.centre / VIEW, complex(forward), window, sighting)


def _distance(before: Hand, after: Hand) -> float:
    """About how far the region's edge moves, in widths."""
    return (abs(after.centre - before.centre) + abs(after.forward - before.forward) / 2) / abs(after.forward)


def _mask_in(window: Window, hand: Hand, side: int) -> Array:
    scale = MASK / hand.window.right
    within_mask = Window((window.centre - hand.window.centre) * scale + (1 + 1j) * (MASK - 1) / 2, window.right * scale)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(hand.sighting.masks[Kind.HAND], within_mask.matrix(side), (side, side), flags=flags)
