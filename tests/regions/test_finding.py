from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import changes
from tests.support import image
from veinray.errors import ImageError
from veinray.regions.acquire import find_region
from veinray.regions.finger import WIDTH_SHARE
from veinray.settings import Modality, Settings
from veinray.stages.extraction import acquire

CHANGES = [
    changes.turned,
    changes.turned_in_frame,
    changes.zoomed,
    changes.resized,
    changes.cut,
    changes.half_exposed,
    changes.bright_walls,
    changes.dim_and_noisy,
]


def region(pixels, modality, side=128):
    return find_region(pixels, Modality(modality), side)


def likeness(a, b):
    """The best correlation of two regions' middles, within a tenth of their side."""
    first, second = (
        cv2.GaussianBlur(pixels, (0, 0), 2) - cv2.GaussianBlur(pixels, (0, 0), 6)
        for pixels in (np.float32(a.pixels), np.float32(b.pixels))
    )
    return cv2.matchTemplate(first[18:-18, 18:-18], second[32:-32, 32:-32], cv2.TM_CCOEFF_NORMED).max()


def assert_same_region(modality, change, least=0.7):
    random = np.random.default_rng(0)
    for subject in range(4):
        clean = image(subject, 0, modality)
        expected, got = region(clean, modality), region(change(clean, random), modality)
        same = max(likeness(expected, view) for view in ([got, got.half_turned()] if modality == "finger" else [got]))
        assert same > max(least, 0.1 + likeness(expected, region(image(subject + 1, 0, modality), modality)))


@pytest.mark.parametrize("modality", list(Modality))
@pytest.mark.parametrize("change", CHANGES)
def test_the_region_is_the_same_whatever_the_capture(modality, change):
    assert_same_region(modality, change)


@pytest.mark.parametrize("modality", ["dorsal", "palm"])
def test_a_small_hand_is_found_among_clutter(modality):
    assert_same_region(modality, changes.small_in_clutter, least=0.6)  # some clutter stays at its rim


@pytest.mark.parametrize("lay", [changes.on_white, changes.on_grey, changes.on_black, changes.on_clutter])
def test_a_finger_is_told_from_any_background(lay):
    for subject in range(4):
        crop = cv2.resize(region(image(subject, 0, "finger"), "finger").pixels, (200, 80))
        on_finger = lay(np.zeros_like(crop), np.random.default_rng(subject)) != lay(
            crop, np.random.default_rng(subject)
        )
        top, bottom = np.flatnonzero(on_finger.any(1))[[0, -1]] + (0, 1)
        rows = 260 * region(lay(crop, np.random.default_rng(subject)), "finger").outline[:, 1]
        inset = (bottom - top) * (1 - WIDTH_SHARE) / 2
        assert [np.median(edge) for edge in np.split(rows, 2)] == pytest.approx([top + inset, bottom - inset], abs=8)


@pytest.mark.parametrize("modality", list(Modality))
def test_every_synthetic_capture_gives_a_good_region(modality):
    for subject in range(25):
        assert acquire(image(subject, 0, modality), Settings.of(modality))[1] > 0.5


@pytest.mark.parametrize("modality", list(Modality))
@pytest.mark.parametrize("side", [128, 224])
def test_detail_too_fine_for_the_region_is_averaged_away(modality, side):
    large = cv2.resize(image(0, 0, modality), None, fx=9, fy=9, interpolation=cv2.INTER_CUBIC)
    chequers = np.int16(8 * (-1) ** np.add.outer(*map(np.arange, large.shape)))
    plain, chequered = (region(np.uint8(each.clip(0, 255)), modality, side) for each in (large, large + chequers))
    assert plain.pixels.shape == plain.skin.shape == (side, side)
    assert np.abs(np.int16(plain.pixels) - chequered.pixels).mean() < 1


def test_threads_give_the_same_regions():
    cases = [(image(subject, 0, modality), modality) for subject in range(8) for modality in Modality]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda case: region(*case), cases))
    for case, got in zip(cases, together, strict=True):
        assert np.array_equal(got.pixels, region(*case).pixels)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from(Modality),
    st.booleans(),
    st.tuples(st.integers(16, 400), st.integers(16, 400)),
    st.integers(2, 12),
    st.booleans(),
    st.integers(0, 10**6),
)
def test_any_picture_gives_a_region_or_a_coded_refusal(modality, cropped, size, blobs, hard, seed):
    coarse = np.random.default_rng(seed).integers(256, size=(blobs, blobs), dtype=np.uint8)
    pixels = cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
    try:
        found, quality = acquire(np.uint8(pixels > 150) * 200 if hard else pixels, Settings.of(modality, cropped))
    except ImageError as error:
        assert error.code != "unreadable"
    else:
        assert found.pixels.shape == found.skin.shape == (192, 192) and 0 < quality <= 1
        assert np.isfinite(found.outline).all()
