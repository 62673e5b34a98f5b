"""From a capture to a region that is good enough to compare."""

from veinray.errors import ImageError
from veinray.extractor1.dorsal import dorsal_region
from veinray.extractor1.finger import finger_region
from veinray.extractor1.palm import palm_region
from veinray.extractor1.quality import assess, require_a_picture
from veinray.kernels.arrays import Grey
from veinray.regions.cropped import cropped_region
from veinray.regions.region import SIDE, Region, shrink
from veinray.settings import Modality, Settings

_FINDERS = {Modality.FINGER: finger_region, Modality.DORSAL: dorsal_region, Modality.PALM: palm_region}
_MAX_ASPECT = 8


def find_region(capture: Grey, settings: Settings) -> Region:
    if max(capture.shape) > _MAX_ASPECT * min(capture.shape):
        raise ImageError(f"a strip more than {_MAX_ASPECT} times as long as it is wide")
    side = max(SIDE, settings.descriptor.side)
    if (factor := max(capture.shape) // (5 * side)) > 1:  # averaging by a whole factor is many times quicker
        height, width = (length // factor * factor for length in capture.shape)
        capture = shrink(capture[:height, :width], max(height, width) // factor)
    require_a_picture(capture)
    if settings.cropped:
        return cropped_region(capture, side, lay_across=settings.modality == Modality.FINGER)
    return _FINDERS[settings.modality](capture, side)


def acquire(capture: Grey, settings: Settings) -> tuple[Region, float]:
    """The region and its quality, or an ImageError that says what is wrong with the capture."""
    region = find_region(capture, settings)
    return region, assess(region)
