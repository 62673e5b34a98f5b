import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from veinray.index.rows import gather, seal

ROWS = np.random.default_rng(0).integers(2**32, size=(3, 96), dtype=np.uint32)


@given(st.integers(0, 96), st.integers(1, 2**32 - 1))
def test_rows_come_back_and_any_changed_word_or_a_wiped_row_is_found(word, change):
    sealed, out = seal(ROWS), np.empty_like(ROWS)
    addresses = sealed.ctypes.data + sealed.strides[0] * np.array([2, 0, 1])
    assert gather(addresses, out) == -1 and np.array_equal(out, ROWS[[2, 0, 1]])
    sealed[1, word] ^= change
    assert gather(addresses, out) == 2
    sealed[2] = 0
    assert gather(addresses, out) == 0
