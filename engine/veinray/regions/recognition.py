"""Whether a capture shows what the gallery holds, and the likely cause if it does not."""

import cv2
import numpy as np

from veinray.errors import ImageError
from veinray.kernels.arrays import Array, Grey
from veinray.regions.network import Kind

_MAX_ASPECT = 8
_UNLIKELY = -4.5  # a log probability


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


def require_kind(wanted: Kind, kinds: Array) -> None:
    """`kinds` holds the log probability of each Kind."""
    if kinds[wanted] > _UNLIKELY:
        return
    causes = {
        Kind.FINGER: "it looks like a finger, which needs a gallery with --modality finger",
        Kind.HAND: "it looks like a whole hand, which needs a gallery with --modality palm or dorsal",
        Kind.SKIN: "skin fills the frame, as in a ready region, which needs a gallery with --cropped",
        Kind.OTHER: "it does not look like a vein image",
    }
    cause = causes[Kind(np.argmax(kinds))]
    if wanted == Kind.FINGER:
        raise ImageError(f"no finger found: {cause}", "no_finger")
    raise ImageError(f"no hand found: {cause}", "no_hand")
