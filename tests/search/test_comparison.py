import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from veinray.search.comparison import best_by_owner, first_by_owner, nearest, pairings

LISTS = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9)), min_size=1, max_size=60)  # owners and scores


def comparisons(pairs):
    scored = pairings(np.arange(len(pairs)), 1)
    scored["owner"], scored["parts"]["descriptor"] = zip(*pairs, strict=True)
    return scored, scored["parts"]["descriptor"]


@given(LISTS, st.integers(1, 20))
def test_the_nearest_are_the_best_by_descriptor_and_then_by_owner(pairs, count):
    expected = sorted(range(len(pairs)), key=lambda at: (-pairs[at][1], pairs[at][0]))[:count]
    assert nearest(comparisons(pairs)[0], count, 1)["row"].tolist() == sorted(expected)


def test_each_view_gets_its_share_however_well_the_other_scores():
    scored = pairings(np.arange(5), 2)
    scored["parts"]["descriptor"] = np.arange(10)
    assert nearest(scored, 4, 2)[["view", "row"]].tolist() == [(0, 3), (0, 4), (1, 3), (1, 4)]


@given(LISTS, st.integers(1, 3), st.integers(1, 8))
def test_sorting_only_the_likely_ones_changes_nothing(pairs, each, count):
    scored, scores = comparisons(pairs)
    expected = best_by_owner(scored, scores, each)[:count]
    assert np.array_equal(first_by_owner(scored, scores, each, count)["row"], expected["row"])
