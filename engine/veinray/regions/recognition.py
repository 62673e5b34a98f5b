"""Whether a capture shows what the gallery holds, and the likely cause if it does not."""

import numpy as np

from veinray.errors import ImageError
from veinray.kernels.arrays import Array
from veinray.regions.network import Kind

_UNLIKELY = -4.5  # a log probability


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
