import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from veinray.kernels.convolution import DirectConvolution
from veinray.kernels.winograd import Convolution

FLAGS = st.tuples(st.booleans(), st.booleans())
SHAPES = st.tuples(st.integers(1, 3), st.integers(2, 15), st.integers(2, 15))


def drawn(shape, inputs, outputs, size, stride=1):
    """Maps, filters, a bias, and what torch makes of them."""
    random = np.random.default_rng(shape)
    maps, weight, bias = (
        random.standard_normal(own, np.float32) for own in ((*shape, inputs), (outputs, inputs, size, size), outputs)
    )
    given = torch.tensor(maps).permute(0, 3, 1, 2), torch.tensor(weight), torch.tensor(bias)
    return maps, weight, bias, torch.conv2d(*given, stride, (size - 1) // 2)


@given(SHAPES, st.sampled_from([16, 48]), st.sampled_from([16, 32, 48]), st.booleans())
def test_winograd_is_a_convolution_at_any_size(shape, inputs, outputs, pool):
    maps, weight, bias, expected = drawn(shape, inputs, outputs, 3)
    expected = torch.max_pool2d(expected.relu(), 2) if pool else expected.relu()
    np.testing.assert_allclose(Convolution(weight, bias, pool)(maps), expected.permute(0, 2, 3, 1), atol=2e-3)


@given(SHAPES, st.integers(1, 40), st.integers(1, 50), st.sampled_from([(1, 1), (3, 1), (3, 2), (4, 2)]), FLAGS)
def test_the_direct_kernel_is_a_convolution_at_any_size(shape, inputs, outputs, kind, flags):
    stride, (linear, pool) = kind[1], flags
    maps, weight, bias, expected = drawn((shape[0], shape[1] * stride, shape[2] * stride), inputs, outputs, *kind)
    expected = torch.max_pool2d(expected, 2) if pool else expected
    expected = (expected if linear else expected.relu()).permute(0, 2, 3, 1)
    np.testing.assert_allclose(DirectConvolution(weight, bias, pool, stride, linear)(maps), expected, atol=2e-3)
