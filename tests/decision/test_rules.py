import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinray.decision.calibration import LEAST_RATE, Calibration
from veinray.decision.duplicates import outsiders, repeated_subjects
from veinray.decision.evidence import add_up, group_instances
from veinray.decision.verdict import decide
from veinray.results import Candidate
from veinray.stages.catalogue import PARTS

NAMES = ["descriptor", "ridges", "texture"]
MIXES = [{"descriptor": 0.6, "ridges": 0.8}, {"ridges": 0.6, "texture": 0.8}]
CALIBRATION = Calibration(dict.fromkeys(NAMES, 0), dict.fromkeys(NAMES, 1), MIXES, {}, ["descriptor"], 0.1, 3.5, 0.5)


def candidate(subject, score, instance=None, sample="0"):
    return Candidate(subject, score, 0, instance, sample, None)


@given(st.floats(LEAST_RATE, 0.9), st.integers(1, 10**8))
def test_the_threshold_rises_with_the_gallery_and_inverts_to_its_rate(rate, size):
    threshold = CALIBRATION.threshold(rate, size)
    assert CALIBRATION.false_match_rate(threshold, size) == pytest.approx(rate, rel=1e-6, abs=0)
    assert CALIBRATION.threshold(rate, 2 * size) > threshold > CALIBRATION.threshold(1.1 * rate, size)


@pytest.mark.parametrize(
    ("parts", "score"),
    [
        ((5, 5, 3), 7),
        ((0, 5, 10), 11),
        ((5, 5, np.nan), 7),
        ((20, np.nan, np.nan), 12),
        ((20, 0, 0), 1.2),  # appearance alone
        ((0, 1, 10), 3),  # texture alone, as marks on a sensor give
        ((0, 10, 1), 2.6),  # coarse ridges alone, as blur gives
    ],
)
def test_a_score_is_the_best_mix_and_no_part_outruns_the_ridges(parts, score):
    record = np.zeros(1, PARTS)
    for name, part in zip(NAMES, parts, strict=True):
        record[name] = part
    assert CALIBRATION.fuse(record) == pytest.approx([score])


def test_ridges_count_for_less_if_both_images_are_blurred():
    parts = np.zeros(4, PARTS)
    parts["ridges"], parts["texture"], parts["blur"] = 10, np.nan, (np.nan, 0, 0.44, 0.72)
    assert CALIBRATION.fuse(parts) == pytest.approx([8, 8, 8, 2])


def test_ridges_count_for_less_the_better_two_images_correlate_by_chance():
    parts = np.zeros(3, PARTS)
    parts["ridges"], parts["texture"], parts["chance"] = 10, np.nan, (0.05, 0.1, 0.2)
    assert CALIBRATION.fuse(parts) == pytest.approx([8, 8, 1])


@pytest.mark.parametrize(
    ("scores", "decision"),
    [
        ((), "no_match"),
        ((5.9, 5.8), "no_match"),
        ((6,), "match"),
        ((6.1, 5.9), "match"),
        ((20, 6.5), "match"),
        ((8, 6.5), "ambiguous"),
        ((20, 19), "ambiguous"),
        ((35, 12), "ambiguous"),
    ],
)
def test_a_second_subject_is_doubt_unless_it_is_both_weak_and_far_behind(scores, decision):
    assert decide([candidate(str(n), score) for n, score in enumerate(scores)], 6, CALIBRATION) == decision


def test_hands_that_name_different_people_are_doubt_however_unequal():
    both = [candidate("a", 20), candidate("b", 6.5)]
    assert decide(both, 6, CALIBRATION, leaders=both) == "ambiguous"


def test_different_instances_add_and_the_same_evidence_does_not():
    def total(first, second):
        return add_up([[first], [second]], CALIBRATION, 2, 1)[0].score

    assert total(candidate("a", 5, "left"), candidate("a", 5, "right")) == pytest.approx(10 / 2.5**0.5, abs=1e-3)
    assert total(candidate("a", 5, None, "1"), candidate("a", 5, None, "2")) > 6
    assert total(candidate("a", 5, "left", "1"), candidate("a", 5, "left", "2")) == 5
    assert total(candidate("a", 9, "left"), candidate("a", 0, "right")) == 9


def test_images_are_grouped_by_the_hand_that_they_show():
    hands = np.array([0, 1, 0, 2, 1])
    groups = group_instances(5, lambda image, others: 9.0 * (hands[others] == hands[image]), CALIBRATION)
    assert groups == [[0, 2], [1, 4], [3]]


def test_a_hand_under_many_ids_is_kept_once_unless_everybody_matches():
    def repeated(hands):
        return repeated_subjects(len(hands), lambda subject, others: hands[others] == hands[subject])

    hands = np.where(np.arange(300) % 3 == 1, -1, np.arange(300))
    assert np.array_equal(np.flatnonzero(repeated(hands)), np.arange(4, 300, 3))
    assert not repeated(np.zeros(30)).any()


@pytest.mark.parametrize(("hands", "outside"), [([0, 0], []), ([0, 1], [1]), ([1, 0, 0, 1, 0], [0, 3])])
def test_the_samples_outside_a_records_largest_or_oldest_group_are_strays(hands, outside):
    assert outsiders(np.equal.outer(hands, hands)).tolist() == outside
