"""From a capture to its region."""

from veinray.kernels.arrays import Grey
from veinray.regions.cropped import cropped_region
from veinray.regions.finger import find_finger, finger_region
from veinray.regions.hand import find_hand, hand_region
from veinray.regions.network import Kind, look_at
from veinray.regions.recognition import require_a_picture, require_kind
from veinray.regions.region import Region
from veinray.regions.sampling import Sampler, Window
from veinray.settings import Modality


def find_region(capture: Grey, modality: Modality, cropped: bool, side: int) -> Region:
    """The part of a capture that is compared, `side` pixels square, or an ImageError that says why there is none."""
    require_a_picture(capture)
    sampler = Sampler(capture)
    first = look_at(sampler, Window.round_all(capture.shape))
    if cropped:
        return cropped_region(capture, side, lay_across=modality == Modality.FINGER)
    require_kind(Kind.FINGER if modality == Modality.FINGER else Kind.HAND, first.kinds)
    if modality == Modality.FINGER:
        return finger_region(sampler, find_finger(sampler, first), side)
    return hand_region(sampler, find_hand(sampler, first), modality, side)
