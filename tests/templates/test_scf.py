import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from veinray.templates.scf import contrast_weights, pyramid_pool, spp_scf


def naive_weight(patch):
    r = patch.ravel() / 255
    between, residual = [0], [r.var()]
    for threshold in np.unique(r)[1:]:
        high, low = r[r >= threshold], r[r < threshold]
        residual.append((((high - high.mean()) ** 2).sum() + ((low - low.mean()) ** 2).sum()) / len(r))  # equation 1
        between.append(len(high) * len(low) / len(r) ** 2 * (high.mean() - low.mean()) ** 2)  # equation 2
    assert between[np.argmin(residual)] == pytest.approx(max(between))
    return np.sqrt(max(between) / (r.var() + 0.01**2))  # equation 3


@given(st.integers(0, 1000), st.sampled_from([1, 3, 40, 256]))
def test_weights_follow_equations_1_to_3(seed, greys):
    image = np.random.default_rng(seed).integers(greys, size=(28, 28), dtype=np.uint8)
    expected = [[naive_weight(patch) for patch in np.hsplit(row, 7)] for row in np.vsplit(image, 7)]
    np.testing.assert_allclose(contrast_weights(image[None])[0], expected, atol=1e-6)


def test_a_two_tone_patch_weighs_nearly_one_and_a_flat_one_nothing():
    image = np.zeros((1, 224, 224), np.uint8)
    image[0, :16, :32] = 255
    weights = contrast_weights(image)[0]
    assert weights[0, 0] == pytest.approx((0.25 / 0.2501) ** 0.5)
    assert np.count_nonzero(weights) == 1


def test_the_pyramid_is_table_1():
    maps = torch.rand(2, 512, 7, 7, generator=torch.manual_seed(0))
    levels = [
        torch.nn.functional.avg_pool2d(maps, *level).permute(0, 2, 3, 1).flatten(1)
        for level in ((7, 7), (4, 3), (3, 2))
    ]
    pooled = pyramid_pool(maps.permute(0, 2, 3, 1).numpy())
    assert pooled.shape == (2, 7168)
    np.testing.assert_allclose(pooled, torch.cat(levels, 1), atol=1e-6)


def test_the_top_of_the_pyramid_is_equation_4():
    random = np.random.default_rng(0)
    images, maps = random.integers(256, size=(1, 112, 112), dtype=np.uint8), random.random((1, 7, 7, 512), np.float32)
    expected = np.einsum("ijc,ij->c", maps[0], contrast_weights(images)[0])
    np.testing.assert_allclose(49 * spp_scf(images, maps)[0, :512], expected, rtol=1e-5)
