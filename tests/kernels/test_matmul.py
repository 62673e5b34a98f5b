import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from veinray.kernels.matmul import FixedMatrix


@given(st.integers(1, 20), st.integers(0, 70), st.integers(0, 40))
def test_it_is_a_matrix_product_and_a_row_does_not_depend_on_its_batch(rows, depth, width):
    left, right = (
        np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, width))
    )
    product = FixedMatrix(right).apply(left)
    np.testing.assert_allclose(product, left @ right, atol=1e-4)
    assert np.array_equal(FixedMatrix(right).apply(left[-1:]), product[-1:])
