import cv2
import numpy as np
import pytest
from scipy.signal import correlate2d

from veinray.templates.ridges import COARSE, OFF_SKIN, STRENGTHS, filter_bank, pack, ridge_map

ALL_SKIN = np.ones((128, 128), bool)


@pytest.mark.parametrize("cells", [32, 48])
def test_the_filter_bank_is_a_correlation(cells):
    padded = np.random.default_rng(0).random((2 * cells + 12,) * 2, np.float32)
    expected = [correlate2d(padded, taps.reshape(13, 13), "valid")[::2, ::2] for taps in COARSE.filters.T]
    np.testing.assert_allclose(filter_bank(padded, COARSE.filters), expected, atol=1e-5)


def test_packing_keeps_the_skin_and_each_strength_to_a_sixth():
    pixels, skin = np.random.default_rng(0).integers(100, 200, (128, 128), np.uint8), ALL_SKIN.copy()
    skin[:, :40] = False
    ridges = ridge_map(pixels, skin)
    assert np.array_equal(pack(ridges) == OFF_SKIN, ridges[..., 0] == 0)
    np.testing.assert_allclose(STRENGTHS[pack(ridges)], ridges / 255, atol=1 / 6)


@pytest.mark.parametrize(("direction", "step"), [(0, (60, 0)), (1, (60, 60)), (2, (0, 60)), (3, (-60, 60))])
def test_a_dark_line_shows_in_its_own_direction(direction, step):
    pixels = cv2.line(
        np.full((128, 128), 200, np.uint8), (64 - step[0], 64 - step[1]), (64 + step[0], 64 + step[1]), 120, 5
    )
    assert ridge_map(pixels, ALL_SKIN)[16, 16].argmax() == direction


def test_what_is_not_skin_changes_nothing():
    pixels, skin = np.random.default_rng(0).integers(100, 200, (128, 128), np.uint8), ALL_SKIN.copy()
    skin[:, :40] = False
    ridges = ridge_map(pixels, skin)
    assert not ridges[:, :10].any() and ridges[:, 12:].all()
    assert np.array_equal(ridges, ridge_map(pixels * skin, skin))
