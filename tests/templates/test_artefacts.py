import cv2
import numpy as np
import pytest

from benchmarks import faults
from tests.support import image
from veinray.regions.acquire import find_region
from veinray.regions.cropped import cropped_region
from veinray.settings import Modality
from veinray.templates.artefacts import without_artefacts, without_line_gains

PIXELS = find_region(image(0, 0, "palm"), Modality.PALM, 256).pixels[32:-32, 32:-32]


def cleaned(pixels):
    return without_artefacts(cropped_region(without_line_gains(pixels), 192, False))


def test_a_sound_image_is_left_alone():
    region = cleaned(PIXELS)
    assert np.array_equal(region.pixels, PIXELS) and region.skin.all()


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("fault", [faults.stripes, faults.column_noise])
def test_most_of_the_stripes_are_taken_out(fault, turns):
    striped = np.ascontiguousarray(np.rot90(fault(np.rot90(PIXELS, turns), None), -turns))
    before, after = (np.std(pixels - PIXELS.astype(float)) for pixels in (striped, cleaned(striped).pixels))
    assert after < 0.45 * before


@pytest.mark.parametrize("radius", [3, 5, 8])
def test_specks_are_not_skin(radius):
    speck = np.zeros_like(PIXELS)
    for place in np.ndindex(3, 3):
        cv2.circle(speck, 40 + 55 * np.array(place), radius, 1, -1)
    speck = speck > 0
    skin = cleaned(np.where(speck, PIXELS // 2, PIXELS)).skin
    assert skin[speck].mean() < 0.15 and skin.mean() > 0.85
