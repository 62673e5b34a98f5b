import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinray.settings import Settings
from veinray.stages.catalogue import entry_type
from veinray.stages.codebook import NO_WORD
from veinray.stages.wspm import spm, wspm

PAPER = Settings.of("palm", profile="paper")


def naive(x, y, levels):
    def counts(pyramid, level, word):
        cells = pyramid["cells"][pyramid["words"] == word]
        return np.histogram2d(cells // 16, cells % 16, 2**level, [[0, 16], [0, 16]])[0]

    total = 0
    for word in set(x["words"]) - {NO_WORD}:  # equation 6
        n = [
            np.minimum(counts(x, level, word), counts(y, level, word)).sum() for level in range(levels + 1)
        ]  # equation 4
        total += n[0] / 2**levels + sum(
            n[level] / 2 ** (levels - level + 1) for level in range(1, levels + 1)
        )  # equation 5
    return np.exp(-np.linalg.norm(x["distribution"] - y["distribution"])) * total  # equation 7


@given(st.integers(0, 1000), st.sampled_from(["default", "paper"]))
def test_the_kernel_follows_equations_4_to_7(seed, profile):
    random, settings = np.random.default_rng(seed), Settings.of("palm", profile=profile)
    pyramids = np.zeros(3, entry_type(settings))["superpixels"]
    pyramids["words"] = random.choice([0, 5, 17, 63, NO_WORD], (3, 256))
    pyramids["cells"], pyramids["distribution"] = random.integers(256, size=(3, 256)), random.random((3, 16)) / 4
    expected = [naive(pyramids[0], other, settings.superpixels.levels) / 256 for other in pyramids]
    np.testing.assert_allclose(wspm(pyramids[0], pyramids, settings.superpixels), expected, rtol=1e-5)


@pytest.mark.parametrize(("cell", "worth"), [(0x00, 1), (0x04, 1 / 2), (0x88, 1 / 4)])
def test_a_match_is_worth_less_the_coarser_the_cell_that_holds_both(cell, worth):
    pyramids = np.zeros(2, entry_type(PAPER))["superpixels"]
    pyramids["words"][:, 1:] = NO_WORD
    pyramids["cells"][1, 0] = cell
    assert 256 * spm(pyramids[0], pyramids[1:], PAPER.superpixels)[0] == worth
