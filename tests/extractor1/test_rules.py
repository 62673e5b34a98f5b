from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import changes
from tests.support import image
from veinray.errors import ImageError
from veinray.extractor1.acquire import find_region
from veinray.settings import Modality, Settings
from veinray.stages.extraction import acquire

ALL_KINDS = [replace(Settings.of(kind, cropped), extractor=1) for kind in Modality for cropped in (False, True)]


def likeness(a, b):
    """The best correlation of two regions' middles, within a few pixels."""
    first, second = (
        cv2.GaussianBlur(r.pixels, (0, 0), 2).astype(np.float32) - cv2.GaussianBlur(r.pixels, (0, 0), 6) for r in (a, b)
    )
    return cv2.matchTemplate(first[20:-20, 20:-20], second[28:-28, 28:-28], cv2.TM_CCOEFF_NORMED).max()


@pytest.mark.parametrize("modality", list(Modality))
@pytest.mark.parametrize(
    "change", [changes.tilted, changes.any_side, changes.resized, changes.bright_walls, changes.dim_and_noisy]
)
def test_the_region_is_the_same_whatever_the_capture(modality, change):
    chosen, random = Settings.of(modality), np.random.default_rng(0)
    for subject in range(4):
        clean = image(subject, 0, modality)
        expected, got = find_region(clean, chosen), find_region(change(clean, random), chosen)
        same = max(likeness(expected, view) for view in [got, got.half_turned()][: chosen.views])
        assert same > max(0.7, 0.1 + likeness(expected, find_region(image(subject + 1, 0, modality), chosen)))


def test_only_upright_finger_crops_are_turned():
    crop = cv2.resize(find_region(image(0, 0, "finger"), Settings.of("finger")).pixels, (200, 90))
    upright, finger, palm = np.rot90(crop, -1).copy(), Settings.of("finger", True), Settings.of("palm", True)
    assert np.array_equal(find_region(upright, finger).pixels, find_region(crop, finger).pixels)
    assert np.abs(find_region(upright, palm).pixels - cv2.resize(upright, (128, 128)).astype(int)).mean() < 2


@pytest.mark.parametrize("chosen", ALL_KINDS, ids=lambda kind: f"{kind.modality}-{kind.cropped}")
def test_images_with_no_veins_are_rejected_with_a_cause(chosen):
    random, shape = np.random.default_rng(0), (240, 320)
    ramp = np.linspace(40, 200, 320) * np.ones(shape)
    useless = [
        (np.zeros(shape), "blank"),
        (np.full(shape, 255), "overexposed"),
        (random.integers(256, size=shape), "noisy|no hand|no finger"),
        (random.integers(256, size=(64, 48)), "noisy|no hand|no finger"),
        (random.normal(30, 3, shape), "blank|noisy|no hand|no finger"),
        (ramp, "blank|noisy|no hand|no finger"),
        (ramp + random.normal(0, 4, shape), "blank|noisy|no hand|no finger"),
        (4 * ramp if chosen.cropped else np.where(image(0, 0, chosen.modality) > 60, 255, 9), "overexposed"),
    ]
    for pixels, cause in useless:
        with pytest.raises(ImageError, match=cause):
            acquire(np.clip(pixels, 0, 255).astype(np.uint8), chosen)


@settings(max_examples=150)
@given(
    st.sampled_from(ALL_KINDS),
    st.integers(32, 400),
    st.integers(32, 400),
    st.integers(2, 12),
    st.booleans(),
    st.integers(0, 10**6),
)
def test_any_picture_gives_a_region_or_a_clear_refusal(chosen, height, width, blobs, hard, seed):
    pixels = cv2.resize(
        np.random.default_rng(seed).integers(256, size=(blobs, blobs), dtype=np.uint8),
        (width, height),
        interpolation=cv2.INTER_CUBIC,
    )
    try:
        region, quality = acquire((pixels > 150).astype(np.uint8) * 200 if hard else pixels, chosen)
    except ImageError as error:
        assert str(error)
    else:
        assert region.pixels.shape == region.skin.shape == (128, 128) and 0 < quality <= 1
