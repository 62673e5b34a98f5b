"""From a capture to its region."""

from veinray.kernels.arrays import Grey
from veinray.regions import recognition
from veinray.regions.finger import find_finger, finger_region
from veinray.regions.hand import find_hand, hand_region
from veinray.regions.network import Kind, look_at_all
from veinray.regions.region import Region
from veinray.regions.sampling import Sampler
from veinray.settings import Modality


def find_region(capture: Grey, modality: Modality, side: int) -> Region:
    """The part of a raw capture that is compared, `side` pixels square. An ImageError says why there is none."""
    sampler = Sampler(capture)
    first = look_at_all(sampler)
    if modality == Modality.FINGER:
        recognition.require_a_finger(first)
        region = finger_region(sampler, find_finger(sampler, first), side)
    else:
        hand = find_hand(sampler, first)
        recognition.require_a_hand(first, hand.doubt)
        region = hand_region(sampler, hand, modality, side)
    recognition.require_skin(Kind.of(modality), first, region)
    return region
