import numpy as np
import pytest

from veinray.index.shortlist import FlatIndex, ScanIndex, pack_codes

COUNTS = [1, 31, 32, 700, 1237]
RANDOM = np.random.default_rng(0)
VECTORS = np.rint(32 * RANDOM.standard_normal((sum(COUNTS), 384))).clip(-127, 127).astype(np.int8)


def scan():
    return ScanIndex(
        [np.frombuffer(pack_codes(part), np.uint8) for part in np.split(VECTORS, np.cumsum(COUNTS)[:-1])], COUNTS
    )


def flat():
    return FlatIndex(VECTORS.__getitem__, len(VECTORS), 384, gpu=False)


@pytest.mark.parametrize("index", [scan, flat])
def test_a_faint_mate_comes_first_from_any_segment(index):
    rows = [0, 1, 31, 32, 63, 64, 763, 764, 2000]
    probes = (
        (0.35 * VECTORS[rows] + 30 * np.random.default_rng(1).standard_normal((len(rows), 384)))
        .clip(-127, 127)
        .astype(np.int8)
    )
    assert [found[0] for found in index().nearest(probes, 5)] == rows


@pytest.mark.parametrize("index", [scan, flat])
def test_asking_for_more_than_there_is_gives_real_rows_once(index):
    (found,) = index().nearest(VECTORS[:1], 5000)
    assert sorted(found) == list(range(len(VECTORS)))
