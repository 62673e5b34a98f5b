import os
import platform
import subprocess
import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from veinray.stages.blocks import block_energies, shifted_products, warp

QUICK = settings(derandomize=True, deadline=None, max_examples=20, database=None)
SEEDS = st.integers(0, 1000)


def cells(random, side, most):
    """A third of them are at the limits."""
    return random.integers(-3 * most // 2, 3 * most // 2, (side, side, 4)).clip(-most, most).astype(np.int8)


@QUICK
@given(SEEDS)
def test_the_kernel_for_warping_is_half_of_a_bilinear_one(seed):
    random, out = np.random.default_rng(seed), np.empty((40, 48, 4), np.int8)
    framed = np.pad(cells(random, 30, 126), ((1, 3), (1, 3), (0, 0)))
    matrix = np.eye(2, 3) + random.integers(-4, 5, (2, 3)) / [16, 16, 0.5]  # it reads at sixteenths of a cell
    warp(framed, tuple(matrix.ravel()), out)
    places = np.tensordot(matrix[::-1], [*np.mgrid[:40, :48][::-1], np.ones((40, 48))], 1)
    expected = np.stack([map_coordinates(plane / 2, places, order=1) for plane in framed.transpose(2, 0, 1)], -1)
    np.testing.assert_allclose(out, expected, atol=0.5)


@QUICK
@given(SEEDS, st.sampled_from([8, 16]), st.sampled_from([1, 2]), st.sampled_from([1, -1]))
def test_the_kernel_for_a_blocks_products_is_exact(seed, side, step, way):
    random, out = np.random.default_rng(seed), np.empty((9, 16), np.float32)
    warped, candidate = cells(random, 48, 63), cells(random, 32, 127)
    corner = 5 * 32 + 7 + (way < 0) * (side - 1) * 33
    shifted_products(warped, 2 * 48 + 3, candidate, corner, way, side, step, out)
    block = candidate[5:, 7:][:side, :side][::way, ::way].astype(int)
    for k, dx in np.ndindex(9, 16):
        assert out[k, dx] == (block * warped[2 + k * step :, 3 + dx :][:side, :side])[::step, ::step].sum()


@QUICK
@given(SEEDS, st.sampled_from([8, 16]))
def test_the_kernel_for_energies_is_exact(seed, side):
    values = cells(np.random.default_rng(seed), 80, 127)
    squares = values[1:, 2:][: 4 * side, : 4 * side].astype(int) ** 2
    found = block_energies(values, 82, side, np.empty((4, 4), np.float32))
    assert np.array_equal(found, squares.reshape(4, side, 4, -1).sum((1, 3)))


def test_processors_with_fewer_instructions_give_the_same(tmp_path):
    """The tests above, compiled for the plainest processor of this kind, and for AVX2."""
    for features in ["", "+avx2,+fma"][: 1 + (platform.machine() == "x86_64")]:
        plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-m", "pytest", "-q", "--noconftest", __file__, "-k", "the_kernel_for"]
        subprocess.run(command, env=os.environ | plain, check=True)
