from unittest.mock import patch

import numpy as np
import pytest

from veinray.index.flat import FlatIndex
from veinray.index.scan import ScanIndex, pack_codes

COUNTS = [1, 31, 32, 700, 1237]
RANDOM = np.random.default_rng(0)
VECTORS = np.rint(32 * RANDOM.standard_normal((sum(COUNTS), 384))).clip(-127, 127).astype(np.int8)


def scan():
    return ScanIndex(
        [np.frombuffer(pack_codes(part), np.uint8) for part in np.split(VECTORS, np.cumsum(COUNTS)[:-1])], COUNTS
    )


def scan_in_parts():
    with patch.multiple("veinray.index.scan", _LEAST_PART=500, cores=lambda: 3):
        return scan()


def flat():
    return FlatIndex(VECTORS.__getitem__, len(VECTORS), 384)


@pytest.mark.parametrize("index", [scan, scan_in_parts, flat])
def test_a_faint_mate_comes_first_from_any_segment(index):
    rows = [0, 1, 31, 32, 63, 64, 763, 764, 2000]
    probes = (
        (0.35 * VECTORS[rows] + 30 * np.random.default_rng(1).standard_normal((len(rows), 384)))
        .clip(-127, 127)
        .astype(np.int8)
    )
    assert [found[0] for found in index().nearest(probes, 5)] == rows


@pytest.mark.parametrize("index", [scan, scan_in_parts, flat])
def test_asking_for_more_than_there_is_gives_real_rows_once(index):
    (found,) = index().nearest(VECTORS[:1], 5000)
    assert sorted(found) == list(range(len(VECTORS)))


@pytest.mark.parametrize("count", [3, 50, 5000])
def test_a_scan_of_some_rows_finds_the_best_of_those_and_no_others(count):
    index, rows = scan(), np.arange(1, len(VECTORS), 7)
    (everything,) = index.nearest(VECTORS[:1], 5000)
    (found,) = index.nearest(VECTORS[:1], count, index.bitmap(rows))
    assert set(found) <= set(rows)
    assert set(everything[np.isin(everything, rows)][:count]) <= set(found)
