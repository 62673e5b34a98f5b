"""Whether a capture shows what the gallery holds, and the likely cause if it does not.

A capture that is wrongly rejected is a miss, so every limit is far from the real captures that were measured. The
network's verdicts are log probabilities, one for each Kind.
"""

import cv2
import numpy as np

from veinray.errors import ImageError
from veinray.kernels.arrays import Array, Grey
from veinray.regions.measures import Measures
from veinray.regions.network import MASK, Kind, Sighting, look_at_all
from veinray.regions.region import Region
from veinray.regions.sampling import Sampler, Window

_MAX_ASPECT = 8
_SURE = -0.5  # below this, the region is looked at too
# Real fingers are above -0.4, and their regions and real hands' are no likelier to be things than -4.6.
_UNLIKELY = -4.0
_DOUBTFUL = -2.5  # a real hand is below this only if it is small and among clutter
# The most doubt about a hand, by the first look's verdict. Real hands have under 0.5, even small and among clutter.
_MOST_DOUBT = ((_DOUBTFUL, -1, 0), (0.75, 1.5, 3))
_MOST_SKIN_IF_RAW = 0.62  # of the frame: a ready region may show the outline, but little beyond it
_PLAIN_EVENNESS, _PLAIN_RANGE = 0.72, 0.4  # a picture with no edges and no background needs no look from the network
_PHOTOGRAPH = 3.0  # log odds: real ready regions are below -2
_SHARP = -18  # decibels of grain, above which an uneven slope means edges and not smooth shading
_EDGES = ((0.57, 0.7, 0.8), (5, 0, -4))  # what a sharp picture's evenness adds to the log odds of a photograph

_CAUSES = {
    Kind.FINGER: "it looks like a finger, which needs a gallery with --modality finger",
    Kind.HAND: "it looks like a whole hand, which needs a gallery with --modality palm or dorsal",
    Kind.SKIN: "skin fills the frame, as in a ready region, which needs a gallery with --cropped",
    Kind.OTHER: "it does not look like a vein image",
}


def require_a_picture(capture: Grey) -> None:
    """Refuse what plainly shows nothing. Noise is judged here too: enlarged to a region, it would look like veins."""
    if max(capture.shape) > _MAX_ASPECT * min(capture.shape):
        raise ImageError(f"a strip more than {_MAX_ASPECT} times as long as it is wide", "not_veins")
    darkest, brightest = int(capture.min()), int(capture.max())
    if darkest >= 250:
        raise ImageError("overexposed: the whole image is white", "overexposed")
    if brightest - darkest < 4:
        raise ImageError("blank: the whole image is one grey", "blank")
    rows = capture[:: max(1, len(capture) // 64)]
    step = cv2.norm(rows[:, 1:], rows[:, :-1]) / (2 * rows.size) ** 0.5
    if step > 0.9 * cv2.meanStdDev(rows)[1].item():
        raise ImageError("noisy: neighbouring pixels have nothing in common", "noisy")


def require_a_finger(first: Sighting) -> None:
    if first.kinds[Kind.FINGER] < _UNLIKELY:
        raise _not_found(Kind.FINGER, first)


def require_a_hand(first: Sighting, doubt: float) -> None:
    if doubt > np.interp(first.kinds[Kind.HAND], *_MOST_DOUBT):
        raise _not_found(Kind.HAND, first)


def require_skin(wanted: Kind, first: Sighting, region: Region) -> None:
    """Confirm a doubtful finding. A face or a cup may have the outline of a fist, but not its skin."""
    if first.kinds[wanted] < _SURE:
        kinds = _kinds_of(region)
        if kinds[Kind.OTHER] > _UNLIKELY or kinds[Kind.SKIN] < _UNLIKELY:
            raise _not_found(wanted, first)


def require_no_other_thing(wanted: Kind, capture: Grey) -> None:
    """For a region that is found without the network, which may overrule that only when it is sure."""
    first = look_at_all(Sampler(capture))
    if first.kinds[wanted] < _DOUBTFUL and first.kinds[Kind.OTHER] > _SURE:
        raise _not_found(wanted, first)


def require_a_ready_region(image: Grey, region: Region, measures: Measures) -> None:
    if measures.evenness > _PLAIN_EVENNESS and measures.range < _PLAIN_RANGE:
        return
    first = look_at_all(capture := Sampler(image))
    if first.kinds[Kind.SKIN] > _SURE:
        return
    if _odds_of_a_photograph(first, region, measures) > _PHOTOGRAPH:
        raise ImageError(f"not a region of veins: {_CAUSES[Kind.OTHER]}", "not_veins")
    seen = Kind(int(first.kinds.argmax()))
    if seen in (Kind.FINGER, Kind.HAND) and first.kinds[Kind.SKIN] < _UNLIKELY:
        share = cv2.mean(first.masks[seen], capture.inside(Window.round_all(capture.shape), MASK))[0]
        if share < _MOST_SKIN_IF_RAW:
            cause = f"it shows a {seen.name.lower()} and its background, which needs a gallery without --cropped"
            raise ImageError(f"not a ready region: {cause}", "not_cropped")


def _odds_of_a_photograph(first: Sighting, region: Region, measures: Measures) -> float:
    """Log odds, from two looks and from the edges, which the network's view is too small to show sharply."""
    odds = np.mean(
        [kinds[Kind.OTHER] - np.logaddexp.reduce(kinds[: Kind.OTHER]) for kinds in (first.kinds, _kinds_of(region))]
    )
    sharp = measures.contrast - measures.clarity > _SHARP and measures.clipped < 0.1  # clipping makes edges too
    return float(odds + sharp * np.interp(measures.evenness, *_EDGES))


def _kinds_of(region: Region) -> Array:
    return look_at_all(Sampler(region.pixels), mirrored=True).kinds


def _not_found(wanted: Kind, first: Sighting) -> ImageError:
    seen = Kind(int(first.kinds.argmax()))
    cause = "its outline is unclear" if seen == wanted else _CAUSES[seen]
    return ImageError(f"no {wanted.name.lower()} found: {cause}", "no_finger" if wanted == Kind.FINGER else "no_hand")
