import cv2
import numpy as np
import pytest
import skimage.data

from benchmarks import changes
from tests.support import image
from veinray.errors import ImageError
from veinray.regions.acquire import find_region
from veinray.settings import Modality, Settings
from veinray.stages.extraction import acquire

every_gallery = pytest.mark.parametrize(
    ("modality", "cropped"), [(modality, cropped) for modality in Modality for cropped in (False, True)]
)


def refusal(pixels, modality, cropped=False):
    with pytest.raises(ImageError) as raised:
        acquire(np.clip(pixels, 0, 255).astype(np.uint8), Settings.of(modality, cropped))
    return raised.value


def ready_region(modality, subject=0):
    pixels = find_region(image(subject, 0, modality), Modality(modality), 128).pixels
    return cv2.resize(pixels, (200, 80)) if modality == "finger" else pixels


@every_gallery
@pytest.mark.parametrize("name", ["astronaut", "camera", "page", "text", "coffee"])
def test_portraits_pages_and_things_are_rejected(modality, cropped, name):
    picture = getattr(skimage.data, name)()
    error = refusal(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.ndim == 3 else picture, modality, cropped)
    assert error.code == ("not_veins" if cropped else "no_finger" if modality == "finger" else "no_hand")


@every_gallery
def test_empty_images_are_rejected_with_their_code(modality, cropped):
    random, shape = np.random.default_rng(0), (240, 320)
    assert refusal(np.zeros(shape), modality, cropped).code == "blank"
    assert refusal(np.full(shape, 255), modality, cropped).code == "overexposed"
    assert refusal(random.integers(256, size=(64, 48)), modality, cropped).code == "noisy"
    assert refusal(random.normal(30, 3, shape), modality, cropped).code == "noisy"
    assert refusal(image(0, 0, modality)[:30], modality, cropped).code == "not_veins"
    assert refusal(np.linspace(40, 200, 320) * np.ones(shape), modality, cropped).code in {
        "blank",
        "no_hand",
        "no_finger",
    }


@pytest.mark.parametrize(
    ("shown", "modality", "code"),
    [
        ("finger", "palm", "no_hand"),
        ("finger", "dorsal", "no_hand"),
        ("palm", "finger", "no_finger"),
        ("dorsal", "finger", "no_finger"),
    ],
)
def test_a_wrong_modality_is_named(shown, modality, code):
    error = refusal(image(0, 0, shown), modality)
    assert error.code == code and "--modality" in str(error) and shown in str(error)


@pytest.mark.parametrize("modality", ["palm", "dorsal"])
def test_a_missing_cropped_option_is_named(modality):
    error = refusal(ready_region(modality)[16:-16, 16:-16], modality)
    assert error.code == "no_hand" and "with --cropped" in str(error)


@pytest.mark.parametrize("modality", list(Modality))
def test_a_raw_capture_is_refused_by_a_gallery_of_ready_regions(modality):
    error = refusal(image(0, 0, modality), modality, cropped=True)
    assert error.code == "not_cropped" and "without --cropped" in str(error)


@pytest.mark.parametrize("modality", list(Modality))
@pytest.mark.parametrize("change", [changes.moved, changes.overexposed, changes.dim_and_noisy, changes.resized])
def test_ready_regions_are_accepted(modality, change):
    random = np.random.default_rng(0)
    for subject in range(4):
        assert acquire(change(ready_region(modality, subject), random), Settings.of(modality, True))[1] > 0.2
