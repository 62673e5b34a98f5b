"""An evaluation's figures against what a real gallery of the same images decides."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support import hands, image, name
from veinray import Capture, Gallery, evaluate
from veinray.errors import UsageError
from veinray.evaluation import searches
from veinray.store.store import Store

MILLION = 10**6


def weakened(capture, share):
    """Blended with a stranger's hand, so that its score lies between a mate's and an impostor's."""
    other = image(40 + int(capture.subject[-3:]))
    return replace(capture, image=((1 - share) * capture.image + share * other).astype(np.uint8))


def weak_probes(subjects, *samples):
    probes = hands(subjects, samples)
    return list(map(weakened, probes, np.linspace(0.3, 0.8, len(probes))))


def missed(found, probes):
    return np.mean([record.subject != probe.subject for record, probe in zip(found, probes, strict=True)])


def test_the_operating_points_are_what_identify_decides(tmp_path):
    enrolled = [*hands(range(14)), Capture(image(0, 2), "alias")]
    probes = [*hands([0], (1,)), *weak_probes(range(1, 14), 1, 2), Capture(b"junk", name(1))]
    result = evaluate(enrolled + probes, modality="dorsal")
    gallery = Gallery(tmp_path / "gallery")
    gallery.enroll(enrolled, modality="dorsal")
    assert [point.fpir for point in result.operating_points] == [0.001, 0.01, 0.1]
    for point in result.operating_points:
        found = gallery.identify(probes, fpir=point.fpir)
        assert found[0].decision == "ambiguous" and found[-1].decision == "error"
        assert point.threshold == pytest.approx(found[0].threshold, abs=0.002)
        assert point.missed.value == pytest.approx(missed(found, probes))
        named = [
            any(c.score >= record.threshold for c in record.candidates if c.subject != probe.subject)
            for record, probe in zip(found, probes, strict=True)
        ]
        assert point.strangers_named.value == pytest.approx(np.mean(named)) and any(named)
    strict, _, loose = result.operating_points
    assert strict.missed.value > loose.missed.value
    assert result.rates["accepted"].value == pytest.approx(1 - strict.missed.value)

    found, probes = gallery.identify(probes[:-1]), probes[:-1]
    for point in (point for point in result.error_against_reject if point.quality_of == "probe"):
        kept = [pair for pair in zip(found, probes, strict=True) if pair[0].quality >= point.least_quality]
        assert (point.set_aside, point.missed) == pytest.approx((1 - len(kept) / 27, missed(*zip(*kept, strict=True))))


def two_handed(captures):
    return [
        replace(capture, subject=name(int(capture.subject[-3:]) // 2), instance="LR"[int(capture.subject[-3:]) % 2])
        for capture in captures
    ]


def test_extrapolating_to_the_real_size_gives_what_identify_decides_with_two_hands(tmp_path):
    enrolled, probes = two_handed(hands(range(12), (0, 1, 2))), two_handed(weak_probes(range(12), 3))
    result = evaluate(enrolled + probes, modality="dorsal", gallery_size=6)
    assert [(c.instances, c.samples, c.searches, c.simulated_pairs) for c in result.extrapolated] == [
        (1, 1, 36, False),
        (1, 3, 12, False),
        (2, 1, 18, False),
        (2, 3, 6, False),
    ]
    gallery = Gallery(tmp_path / "gallery")
    gallery.enroll(enrolled, modality="dorsal")
    found = gallery.identify([replace(probe, search=probe.subject) for probe in probes])
    assert result.extrapolated[3].threshold == pytest.approx(max(record.threshold for record in found), abs=0.002)
    assert result.extrapolated[3].missed.value == pytest.approx(missed(found, probes[::2]))


def test_a_million_subjects_raise_the_threshold_and_simulated_pairs_add_up(tmp_path):
    enrolled = [replace(capture, session="1") for capture in hands(range(14))]
    probes = [
        weakened(replace(capture, session="2"), 0.35 + 0.1 * (at % 3) + 0.007 * (at // 3))
        for at, capture in enumerate(hands(range(14), (1, 2, 3)))
    ]
    result = evaluate(enrolled + probes, modality="dorsal", gallery_size=MILLION, report=tmp_path / "report")
    one, three, two, three_of_two = result.extrapolated
    gallery = Gallery(tmp_path / "gallery")
    gallery.enroll(enrolled, modality="dorsal")
    calibration = Store(str(tmp_path / "gallery")).snapshot().model.calibration
    scores = np.array([gallery.verify(probe.subject, probe).candidate.score for probe in probes])
    assert one.threshold == pytest.approx(calibration.threshold(0.001, MILLION), abs=0.002)
    assert one.missed.value == pytest.approx(np.mean(scores < one.threshold))
    assert result.operating_points[0].missed.value < one.missed.value < 1
    assert (one.simulated_pairs, two.simulated_pairs, two.searches) == (False, True, 21)
    assert two.missed.value < np.mean(scores.reshape(7, 2, 3).max(1) < two.threshold)
    assert three.missed is three_of_two.missed is three.threshold is None and "3 or more usable" in three.unavailable
    assert json.loads((tmp_path / "report/metrics.json").read_text())["extrapolated"][1]["missed"] is None
    page = (tmp_path / "report/report.html").read_text()
    assert all(text in page for text in ("Extrapolated to 1,000,000", "2, simulated", "shortlist would lose"))


@pytest.mark.parametrize("size", [0, -1, 2.5, "9", 10**400])
def test_an_impossible_gallery_size_is_refused(size):
    with pytest.raises(UsageError, match="gallery size"):
        evaluate("unread.csv", modality="dorsal", gallery_size=size)


def test_sampling_impostors_keeps_the_strongest_and_the_scale_of_the_far(monkeypatch):
    rows = hands(range(24)) + weak_probes(range(24), 1)
    full = evaluate(rows, modality="dorsal")
    monkeypatch.setattr(searches, "_IMPOSTOR_PAIRS", 24 * 12)
    sampled = evaluate(rows, modality="dorsal")
    assert (full.impostor_scores, sampled.impostor_scores) == (24 * 23, 24 * 12)
    assert sampled.rates["frr_at_zero_far"].value == full.rates["frr_at_zero_far"].value > 0
    assert sampled.det[0] == pytest.approx(full.det[0]) and full.det[0][0] == pytest.approx(1 / (24 * 23))
    assert sampled.rates["eer"].value == pytest.approx(full.rates["eer"].value, abs=0.03)
