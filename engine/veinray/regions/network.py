"""The finder's network: what it is shown, and what its outputs mean. `python -m training.finder` trains it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey
from veinray.regions.sampling import Sampler, Window
from veinray.regions.unet import UNet
from veinray.settings import Modality

VIEW = 96  # pixels across what the network sees: enough to part the fingers of a hand
CLOSE_VIEW_WIDTHS = 2.1  # a close view of a hand is this many of its widths across
CELL = 4  # pixels of the view for each cell of the output
CELLS = VIEW // CELL
MASK = 2 * CELLS  # each cell gives 2x2 values of a mask
# The output's channels are the finger's mask, the hand's mask, and then each cell's votes: their weight, the offset
# to the hand's centre (2), the hand's direction (2), the log of its width, and a finger's direction squared (2).
MASKS, VOTES = 8, 8
OFFSET_UNIT, WIDTH_UNIT = 24, 40  # pixels: they keep the votes near 1 and 0, which is easier to learn

_GREYS = np.arange(256.0)
_STEPS = (np.arange(CELLS) - (CELLS - 1) / 2) * CELL
_PLACES = (_STEPS + 1j * _STEPS[:, None]).ravel()
_network = cache(UNet)


class Kind(IntEnum):
    FINGER = 0
    HAND = 1
    SKIN = 2  # it fills the frame, as in a ready region
    OTHER = 3

    @staticmethod
    def of(modality: Modality) -> "Kind":
        return Kind.FINGER if modality == Modality.FINGER else Kind.HAND


@dataclass(frozen=True)
class Sighting:
    """What the network makes of a view. Points are x + iy, in the view's pixels from its middle."""

    kinds: Array  # the log probability of each Kind
    masks: Array  # (2, MASK, MASK): the probability of the finger's skin, and of the hand's
    centre: complex  # of the hand, half its width behind the knuckles
    heading: complex  # toward the hand's fingers: of length 1 if the votes agree, and shorter if they do not
    width: float  # of the hand
    axis: complex  # the finger's direction, squared so that it is the same for both ends


def channels(view: Grey, inside: Grey) -> Array:
    """(VIEW, VIEW, 3): the brightness and its log, each standardised, and where the view shows the capture."""
    counts = cv2.calcHist([view], [0], inside, [256], [0, 256]).ravel()
    shares, levels = counts / max(counts.sum(), 1), np.ones((256, 3), np.float32)
    logs = np.log(_GREYS + 0.05 * (shares @ _GREYS) + 1)
    for channel, values, least_spread in ((0, _GREYS, 1), (1, logs, 0.01)):  # so that one grey level is not stretched
        centred = values - shares @ values
        levels[:, channel] = centred / (np.sqrt(shares @ centred**2) + least_spread)
    return cv2.copyTo(levels.take(view, 0), inside)


def look_at(capture: Sampler, window: Window, mirrored: bool = False) -> Sighting:
    """What is in a window. The network errs differently on a mirror image, so the mean of both is steadier."""
    view, inside = capture.picture(window, VIEW), capture.inside(window, VIEW)
    if not mirrored:
        return _look(view, inside)
    seen = _look(cv2.flip(view, 1), cv2.flip(inside, 1))
    return replace(
        seen,
        masks=np.ascontiguousarray(seen.masks[..., ::-1]),
        centre=-seen.centre.conjugate(),
        heading=-seen.heading.conjugate(),
        axis=seen.axis.conjugate(),
    )


def look_at_all(capture: Sampler, mirrored: bool = False) -> Sighting:
    return look_at(capture, Window.round_all(capture.shape), mirrored)


def _look(view: Grey, inside: Grey) -> Sighting:
    """One pass of the network."""
    maps, kinds = _network()(channels(view, inside))
    maps = np.ascontiguousarray(maps.transpose(2, 0, 1))
    masks = (1 + np.tanh(maps[:MASKS] / 2)) / 2
    masks = masks.reshape(2, 2, 2, CELLS, CELLS)
    votes = maps[MASKS:].reshape(VOTES, -1)
    weights = np.exp(votes[0] - votes[0].max())
    weights /= weights.sum()
    x, y, cos, sin, log_width = (votes[1:6] * weights).sum(1).tolist()
    return Sighting(
        kinds=kinds - np.logaddexp.reduce(kinds),
        masks=masks.transpose(0, 3, 1, 4, 2).reshape(2, MASK, MASK),
        centre=complex((_PLACES * weights).sum()) + OFFSET_UNIT * complex(x, y),
        heading=complex(cos, sin),
        width=WIDTH_UNIT * float(np.exp(log_width)),
        axis=complex(*(votes[6:] * masks[Kind.FINGER, 0, 0].ravel()).sum(1)),
    )
