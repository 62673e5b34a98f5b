"""From a capture to its region, by the rules of extractor 1."""

from veinray.extractor1.dorsal import dorsal_region
from veinray.extractor1.finger import finger_region
from veinray.extractor1.palm import palm_region
from veinray.kernels.arrays import Grey
from veinray.regions.cropped import cropped_region
from veinray.regions.network import Kind
from veinray.regions.recognition import require_no_other_thing
from veinray.regions.region import SIDE, Region, shrink
from veinray.settings import Modality, Settings

_FINDERS = {Modality.FINGER: finger_region, Modality.DORSAL: dorsal_region, Modality.PALM: palm_region}


def find_region(capture: Grey, settings: Settings) -> Region:
    side = max(SIDE, settings.descriptor.side)
    if (factor := max(capture.shape) // (5 * side)) > 1:  # averaging by a whole factor is many times quicker
        height, width = (length // factor * factor for length in capture.shape)
        capture = shrink(capture[:height, :width], max(height, width) // factor)
    if settings.cropped:
        return cropped_region(capture, side, lay_across=settings.modality == Modality.FINGER)
    require_no_other_thing(Kind.of(settings.modality), capture)
    return _FINDERS[settings.modality](capture, side)
