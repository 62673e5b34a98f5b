"""Doubt, duplicates, several hands and records, in galleries of both extractors."""

import json
import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.first_release import as_first_release, empty_gallery
from tests.support import encoded, hands, image, name
from veinray import Capture, Gallery
from veinray.cli.main import run
from veinray.errors import UsageError
from veinray.settings import Settings


@pytest.fixture(scope="module", params=[1, 2])
def stored(request, tmp_path_factory):
    path, settings = tmp_path_factory.mktemp("decisions") / "gallery", Settings.of("dorsal")
    with empty_gallery(path, settings if request.param == 2 else as_first_release(settings)) as gallery:
        gallery.enroll([replace(capture, instance="left") for capture in hands(range(12))])
    return path


@pytest.fixture
def path(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "gallery")


def test_a_hand_under_two_ids_is_ambiguous_and_lists_both(gallery):
    gallery.enroll(image(3, 1), subject="again")
    (found,) = gallery.identify(image(3, 2), top=1)
    assert (found.decision, found.subject) == ("ambiguous", None)
    assert {candidate.subject for candidate in found.candidates} == {name(3), "again"}


def test_two_peoples_hands_in_one_search_are_ambiguous(gallery):
    (found,) = gallery.identify([Capture(image(subject, 1), search="both") for subject in (1, 2)])
    assert (found.decision, found.subject) == ("ambiguous", None)
    assert {candidate.subject for candidate in found.candidates[:2]} == {name(1), name(2)}


def test_two_hands_add_up_and_two_images_of_one_do_not(gallery):
    gallery.enroll(image(20), subject=name(1), instance="right")
    left, again, right = image(1, 1), image(1, 2), image(20, 1)

    def score(*images):
        (found,) = gallery.identify([Capture(pixels, search="one") for pixels in images])
        verified = gallery.verify(name(1), list(images))
        assert found.decision == verified.decision == "match"
        assert verified.candidate.score == pytest.approx(found.candidates[0].score, abs=0.5)
        return found.candidates[0].score

    assert score(left, again) == max(score(left), score(again))
    assert score(left, right) > 1.1 * (score(left) + score(right)) / 2


def test_one_hand_under_many_ids_locks_nobody_out_and_is_listed(gallery):
    threshold = gallery.info().threshold
    gallery.enroll([Capture(image(0, sample), f"alias {sample}") for sample in range(1, 11)])
    assert gallery.info().threshold < threshold + 1.5
    assert [record.subject for record in gallery.identify(hands(range(1, 12), (1,)))] == [*map(name, range(1, 12))]
    listed = {subject for pair in gallery.dedupe() for subject in (pair.subject_a, pair.subject_b)}
    assert listed == {name(0), *(f"alias {sample}" for sample in range(1, 11))}


def test_many_who_return_are_refused_and_the_first_id_is_kept(gallery):
    again = [Capture(image(subject, 1), f"again {subject}") for subject in (0, 1, 2, 3, 4, 5, 20)]
    report = gallery.enroll([*hands([20, 21]), *again], reject_duplicates=True)
    assert [(lost.subject, lost.code) for lost in report.rejections] == [(c.subject, "duplicate") for c in again]
    assert report.enrolled == 2


def test_a_record_takes_its_own_hand_and_no_one_elses(gallery):
    def outcome(pixels, **options):
        report = gallery.enroll(pixels, subject=name(1), **options)
        return report.enrolled, [lost.code for lost in report.rejections], len(report.unlike)

    assert outcome(image(1, 1), instance="left") == (1, [], 0)
    assert outcome(image(30), instance="left") == (0, ["unlike"], 0)
    assert outcome(image(2, 1)) == outcome(image(2, 1), instance="right") == (0, ["unlike"], 0)
    assert outcome(image(31)) == (1, [], 1)  # it may be a second hand
    assert not gallery.dedupe(strays=True)
    assert outcome(image(2, 1), instance="left", allow_unlike=True) == (1, [], 0)
    (stray,) = gallery.dedupe(strays=True)
    assert (stray.subject, stray.instance, stray.matches) == (name(1), "left", name(2))


def test_the_command_warns_of_a_second_hand_refuses_a_stranger_and_lists_strays(path, tmp_path, capsys):
    def veinray(*arguments):
        with pytest.raises(SystemExit) as ended:
            run(list(map(str, arguments)))
        return ended.value.code, capsys.readouterr().err

    for subject in (30, 31):
        (tmp_path / f"{subject}.png").write_bytes(encoded(image(subject)))
    status, said = veinray("enroll", path, tmp_path / "30.png", "--subject", name(1))
    assert status == 0 and "30.png" in said
    stranger = ["enroll", path, tmp_path / "31.png", "--subject", name(2), "--instance", "left"]
    assert [veinray(*stranger)[0], veinray(*stranger, "--allow-unlike")[0]] == [3, 0]
    assert veinray("dedupe", path, "--strays", "--output", tmp_path / "strays.jsonl")[0] == 0
    assert json.loads((tmp_path / "strays.jsonl").read_text())["path"] == str(tmp_path / "31.png")


def test_a_batch_that_is_mirrored_is_told_so(gallery, caplog):
    with caplog.at_level(logging.WARNING, "veinray"):
        gallery.identify([np.fliplr(image(subject, 1)) for subject in range(5)])
        assert "mirrored" in caplog.text
        caplog.clear()
        gallery.identify(hands(range(40, 45)))
        assert not caplog.text


def test_an_explanation_says_that_an_image_is_inverted(gallery):
    explained = [gallery.explain(np.invert(image(subject, 1))) for subject in range(4)]
    hints = [own.hint for own in explained if own.identification.decision != "match"]  # a negative can match weakly
    assert hints and all("inverted" in hint for hint in hints)


def test_the_least_rate_gives_a_finite_threshold_and_a_lower_one_is_refused(gallery):
    assert gallery.identify(image(1, 1), fpir=1e-15)[0].threshold < 100
    for rate in (1e-16, 1e-320, float("nan")):
        with pytest.raises(UsageError, match="at least"):
            gallery.identify(image(1, 1), fpir=rate)


def test_a_finger_laid_the_other_way_round_is_a_duplicate(tmp_path):
    with Gallery(tmp_path / "gallery") as gallery:
        gallery.enroll(hands(range(8), modality="finger"), modality="finger")
        turned = np.rot90(image(3, 1, "finger"), 2)
        (refused,) = gallery.enroll(turned, subject="again", reject_duplicates=True).rejections
        assert refused.code == "duplicate" and name(3) in refused.cause
        gallery.enroll(turned, subject="again")
        assert [(pair.subject_a, pair.subject_b) for pair in gallery.dedupe()] == [("again", name(3))]


def test_the_rate_asked_for_is_delivered_as_a_gallery_grows_shrinks_and_is_refitted(tmp_path):
    strangers = hands(range(200, 280))

    def require_rate(gallery):
        found = gallery.identify(strangers, top=1, fpir=0.3)
        named = sum(record.decision != "no_match" for record in found)
        # The calibration has its own error, and leans to the safe side.
        assert binom.ppf(0.005, len(found), 0.1) <= named <= binom.ppf(0.995, len(found), 0.3)

    with Gallery(tmp_path / "gallery") as gallery:
        gallery.enroll(hands(range(10)), modality="dorsal")
        gallery.enroll(hands(range(10, 100)))
        require_rate(gallery)
        gallery.erase(*map(name, range(30, 100)))
        require_rate(gallery)
        gallery.index(refit=True)
        require_rate(gallery)
