import numpy as np
import pytest

from veinray.errors import ImageError
from veinray.regions.sampling import Sampler, Window
from veinray.regions.skin import skin_region

Y, X = np.mgrid[:240, :250]


@pytest.mark.parametrize("right", [20, 50j, 70 + 40j, -130])
def test_a_window_is_read_where_it_lies_at_every_scale(right):
    window, steps = Window(120.3 + 117.6j, right), (np.arange(16) + 0.5) / 16 - 0.5
    points = window.place(steps + 1j * steps[:, None])
    for ramp, expected in ((X, points.real), (Y, points.imag)):
        sampler = Sampler(ramp.astype(np.uint8))
        for got in (sampler.picture(window, 16), sampler.read(points, abs(right) / 16)):
            assert np.abs(got - expected).max() < 1.2


def test_what_is_beyond_the_frame_is_known():
    sampler = Sampler(np.zeros((50, 100), np.uint8))
    assert sampler.inside(Window.round_all(sampler.shape), 8).all(1).tolist() == 2 * [False] + 4 * [True] + 2 * [False]
    assert sampler.holds(np.array([0, 99 + 49j, -1, 50j])).tolist() == [True, True, False, False]


def test_no_background_reaches_the_region():
    skin = np.hypot(X - 40, Y - 64)[:128, :128] < 55
    veins = np.random.default_rng(0).integers(90, 110, skin.shape, np.uint8)
    on_black, on_white = (skin_region(np.where(skin, veins, wall), skin, np.zeros((4, 2))) for wall in (0, 255))
    assert np.array_equal(on_black.pixels, on_white.pixels)
    assert np.abs(on_white.pixels[~skin] - 100.0).max() < 6
    assert np.array_equal(on_white.pixels[30:90, 10:70], veins[30:90, 10:70])


def test_a_sliver_of_skin_is_refused():
    with pytest.raises(ImageError) as raised:
        skin_region(np.zeros((128, 128), np.uint8), X[:128, :128] < 5, np.zeros((4, 2)))
    assert raised.value.code == "too_little_skin"
