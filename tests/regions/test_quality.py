from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from tests.support import image
from veinray.errors import ImageError
from veinray.regions import quality
from veinray.regions.acquire import find_region
from veinray.regions.measures import measure
from veinray.settings import Modality

NOISE = np.random.default_rng(0).standard_normal((128, 128))
ROWS = np.arange(128)[:, None]


def assess(region):
    return quality.assess(measure(region))


@cache
def clean(modality, subject=0):
    return find_region(image(subject, 0, modality), modality, 128)


def spoilt(region, spoil):
    return replace(region, pixels=np.rint(spoil(region.pixels)).clip(0, 255).astype(np.uint8))


def compressed(pixels, level):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, level))[1], cv2.IMREAD_GRAYSCALE)


# Each fault, and a milder and a worse amount of it.
FAULTS = {
    "defocus": (lambda pixels, sigma: cv2.GaussianBlur(pixels, (0, 0), sigma), 3, 5),
    "uneven rows": (lambda pixels, spread: pixels + spread * NOISE[:, :1], 20, 40),
    "regular stripes": (lambda pixels, depth: pixels + depth * np.sin(0.6 * ROWS), 8, 25),
    "blocks": (compressed, 5, 1),
    "noise": (lambda pixels, spread: pixels + spread * NOISE, 20, 30),
    "clipping": (lambda pixels, share: pixels * (255 / np.percentile(pixels, 100 - share)), 40, 75),
}


@pytest.mark.parametrize("modality", list(Modality))
@pytest.mark.parametrize("fault", FAULTS)
def test_quality_falls_with_each_fault_and_the_image_is_kept(modality, fault):
    spoil, *amounts = FAULTS[fault]
    mild, worse = (assess(spoilt(clean(modality), lambda pixels, by=by: spoil(pixels, by))) for by in amounts)
    assert 1 >= assess(clean(modality)) > mild > worse > 0


@pytest.mark.parametrize("modality", list(Modality))
@pytest.mark.parametrize("smear", [(25, 1), (1, 25)])
def test_quality_falls_with_motion_either_way(modality, smear):
    moving = [find_region(cv2.blur(image(subject, 0, modality), smear), modality, 128) for subject in range(4)]
    assert all(assess(region) < assess(clean(modality, subject)) for subject, region in enumerate(moving))


def test_quality_falls_with_the_skin_in_view():
    region = clean(Modality.PALM)
    qualities = [assess(replace(region, skin=region.skin & (rows > ROWS))) for rows in (128, 80, 40)]
    assert qualities == sorted(set(qualities), reverse=True)
    with pytest.raises(ImageError) as raised:
        assess(replace(region, skin=region.skin & (ROWS < 20)))
    assert raised.value.code == "too_little_skin"


@pytest.mark.parametrize("modality", list(Modality))
def test_quality_does_not_depend_on_the_side_or_the_exposure(modality):
    larger = find_region(image(0, 0, modality), modality, 224)
    for region in (larger, spoilt(clean(modality), lambda pixels: pixels / 2)):
        assert assess(region) == pytest.approx(assess(clean(modality)), abs=0.08)


@pytest.mark.parametrize(
    ("code", "spoil"),
    [
        ("overexposed", lambda pixels: 5.0 * pixels),
        ("underexposed", lambda pixels: pixels / 1000 + 3 + NOISE),
        ("blurred", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 12)),
        ("blank", lambda pixels: 0 * pixels + 60 + ROWS),
        ("noisy", lambda pixels: 0 * pixels + 60 + ROWS + 5 * NOISE),
    ],
)
def test_a_useless_region_is_rejected_with_its_code(code, spoil):
    with pytest.raises(ImageError) as raised:
        assess(spoilt(clean(Modality.DORSAL), spoil))
    assert raised.value.code == code
