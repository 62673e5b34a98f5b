"""From a capture to its region."""

from veinray.kernels.arrays import Grey
from veinray.regions import recognition
from veinray.regions.cropped import cropped_region
from veinray.regions.finger import find_finger, finger_region
from veinray.regions.hand import find_hand, hand_region
from veinray.regions.network import Kind, look_at
from veinray.regions.region import Region
from veinray.regions.sampling import Sampler, Window
from veinray.settings import Modality


def find_region(capture: Grey, modality: Modality, cropped: bool, side: int) -> Region:
    """The part of a capture that is compared, `side` pixels square, or an ImageError that says why there is none."""
    recognition.require_a_picture(capture)
    sampler = Sampler(capture)
    first = look_at(sampler, Window.round_all(capture.shape))
    if cropped:
        region = cropped_region(capture, side, lay_across=modality == Modality.FINGER)
        recognition.require_a_ready_region(sampler, first, region)
    elif modality == Modality.FINGER:
        recognition.require_a_finger(first)
        region = finger_region(sampler, find_finger(sampler, first), side)
        recognition.require_skin(Kind.FINGER, first, region)
    else:
        hand = find_hand(sampler, first)
        recognition.require_a_hand(first, hand.doubt)
        region = hand_region(sampler, hand, modality, side)
        recognition.require_skin(Kind.HAND, first, region)
    return region
