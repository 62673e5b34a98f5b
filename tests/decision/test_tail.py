import numpy as np
import pytest

from veinray.decision.tail import fit_tail


def best_five(scale):
    return -np.sort(-np.random.default_rng(0).exponential(scale, (600, 1000)))[:, :5]


@pytest.mark.parametrize("duplicates", [0, 90, 200, 450])
def test_the_tail_is_recovered_whether_or_not_there_are_duplicates(duplicates):
    scores = best_five(0.5)
    scores[:duplicates] = np.c_[np.linspace(7.5, 15, duplicates), scores[:duplicates, :4]]
    assert fit_tail(scores, 3.8, 0.45) == pytest.approx((0.5 * np.log(1000), 0.5), abs=0.07)


def test_searches_that_find_nothing_but_one_hands_other_ids_are_left_out():
    scores = best_five(0.5)
    scores[:400] += 20
    assert fit_tail(scores, 3.8, 0.45) == pytest.approx((0.5 * np.log(1000), 0.5), abs=0.1)


@pytest.mark.parametrize("scale", [0.35, 0.8])
def test_a_tail_far_from_the_first_guess_is_still_found(scale):
    assert fit_tail(best_five(scale), 3.8, 0.45) == pytest.approx((scale * np.log(1000), scale), rel=0.1)
