import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from tests.support import hands, image, name
from veinray import Capture, evaluate
from veinray.errors import InputError
from veinray.evaluation.measures import reject_curve
from veinray.evaluation.metrics import Tradeoff, equal_error_rate, far_at_zero_frr, frr_at, wilson, with_intervals
from veinray.evaluation.protocols import split, split_with_count
from veinray.settings import Protocol

SCORES = st.lists(st.integers(0, 12), min_size=1, max_size=30).map(lambda scores: np.array(scores, float))


@given(SCORES, SCORES)
def test_rates_agree_with_scikit_learn(genuine, impostor):
    truth, scores = np.r_[genuine * 0 + 1, impostor * 0], np.r_[genuine, impostor]
    weights = np.arange(len(scores)) % 3 + 1
    far, frr = Tradeoff(genuine, impostor).curve(weights)
    fpr, tpr, _ = roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose([far, frr], [fpr, 1 - tpr], atol=1e-12)
    assert equal_error_rate(far, frr) == pytest.approx(
        brentq(lambda x: 1 - x - np.interp(x, fpr, tpr), -1e-9, 1 + 1e-9), abs=1e-6
    )
    far, frr = Tradeoff(genuine, impostor).curve()
    assert frr_at(far, frr, 0) == pytest.approx((genuine <= impostor.max()).mean())
    assert far_at_zero_frr(far, frr) == pytest.approx((impostor >= genuine.min()).mean())


@pytest.mark.parametrize("hits", [0, 7, 50])
def test_wilsons_interval_agrees_with_scipy(hits):
    estimate = wilson(hits / 50, 50)
    assert (estimate.low, estimate.high) == pytest.approx(binomtest(hits, 50).proportion_ci(method="wilson"), abs=1e-4)


def test_errors_that_cluster_in_subjects_widen_the_interval():
    failing = np.arange(20) < 2
    (estimate,) = with_intervals(lambda counts: {"rate": np.average(failing, weights=counts)}, 20, 2000).values()
    assert estimate.value == 0.1 and estimate.high > 1.5 * wilson(0.1, 2000).high


def test_protocols_split_each_subject():
    rows = [
        Capture(b"", subject, session=session)
        for subject, session in [("a", "10"), ("a", "2"), ("a", "2"), ("b", "10")]
    ]
    assert split(rows, "auto", 5) == ("sessions", [([1, 2, 3], [0])])
    assert split(rows, "first", 5)[1] == [([0, 3], [1, 2])]
    assert split(rows, "kfold", 2)[1] == [([1, 3], [0, 2]), ([0, 2, 3], [1])]
    with pytest.raises(InputError, match="two sessions"):
        split(rows[1:], "sessions", 5)


def test_a_fixed_count_enrols_usable_images_and_keeps_sessions_apart():
    rows = [Capture(b"", subject, session=session) for subject, session in ["a1", "a1", "a1", "a2", "b1", "b2"]]
    usable = [False, True, True, True, True, True]
    assert split_with_count(rows, usable, Protocol.SESSIONS, 1) == {("a", None): ([1], [3]), ("b", None): ([4], [5])}
    assert split_with_count(rows, usable, Protocol.SESSIONS, 3) == {}
    assert split_with_count(rows, usable, Protocol.FIRST, 2) == {("a", None): ([1, 2], [3]), ("b", None): ([4, 5], [])}


def test_the_reject_curve_sets_equal_qualities_aside_together():
    quality = np.array([1, 0.2, 0.5, 0.5, 1, 1, 1, 1, 1, 1])
    missed = np.array([1, 1, 1, 0, 0, 0, 0, 0, 0, 0], bool)
    curve = [(p.least_quality, p.set_aside, p.missed) for p in reject_curve("probe", quality, missed)]
    np.testing.assert_allclose(curve, [(0.2, 0, 3 / 10), (0.5, 0.1, 2 / 9), (1, 0.3, 1 / 7)])


def test_an_evaluation_counts_its_misses_and_writes_its_files(tmp_path):
    rows = hands(range(14), (0, 1))
    rows += [
        Capture(image(13, 2), name(0), name="<b>mislabelled</b>"),
        Capture(b"junk", name(1)),
    ]
    result = evaluate(rows, modality="dorsal", report=tmp_path / "out")
    assert (result.protocol, result.searches, result.genuine_scores, result.impostor_scores) == ("first", 16, 15, 195)
    assert result.rates["rank_1"].value == pytest.approx(14 / 16) == result.cmc[0]
    assert result.rates["failure_to_acquire"].value == pytest.approx(1 / 30)
    assert result.rates["far_at_zero_frr"].value > 0 and result.lowest_perfect_rank > 1
    assert json.loads((tmp_path / "out/metrics.json").read_text())["rates"]["eer"]["value"] == result.rates["eer"].value
    with (tmp_path / "out/impostor.csv").open() as file:
        assert max(csv.DictReader(file), key=lambda row: float(row["score"]))["subject"] == name(13)
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;mislabelled" in page and page.count('src="') == page.count('src="data:') > 10
