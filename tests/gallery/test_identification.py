from dataclasses import replace

import numpy as np
import pytest

from tests.support import encoded, hands, image, name
from veinray import Capture, Gallery
from veinray.errors import GalleryError, UnknownSubjectError, UsageError
from veinray.index import shortlist
from veinray.index.cache import owner_keys
from veinray.search import cascade
from veinray.search.shard import Shard


def test_mates_are_named_and_strangers_are_not(gallery, dataset):
    found = gallery.identify(dataset / "probes.csv")
    assert [record.subject for record in found] == [*map(name, range(12)), None, None, None]
    assert [record.probe for record in found] == [f"{name(subject)}-2.png" for subject in range(15)]
    for record in found:
        scores, rates = [c.score for c in record.candidates], [c.fmr for c in record.candidates]
        assert (
            len({c.subject for c in record.candidates}) == 10
            and scores == sorted(scores, reverse=True)
            and rates == sorted(rates)
        )


def test_paths_bytes_and_arrays_agree(gallery, dataset):
    found = gallery.identify([dataset / f"{name(1)}-2.png", encoded(image(1, 2), "BMP"), image(1, 2)])
    assert found[0].candidates == found[1].candidates == found[2].candidates


def test_a_score_does_not_depend_on_who_else_is_listed(gallery, monkeypatch):
    (everyone,) = gallery.identify(image(2, 2), top=12, exhaustive=True)
    assert gallery.identify(image(2, 2), top=1)[0].candidates == everyone.candidates[:1]
    monkeypatch.setattr(cascade.Cascade, "lengths", lambda *_: cascade.Lengths(8, 4, 10))
    (few,) = gallery.identify(image(2, 2))
    assert 2 <= len(few.candidates) <= 4 and set(few.candidates) < set(everyone.candidates)
    assert [gallery.verify(c.subject, image(2, 2)).candidate for c in few.candidates] == few.candidates


def test_the_index_for_large_galleries_finds_the_same_mates(path, dataset, monkeypatch):
    monkeypatch.setattr(cascade.Cascade, "lengths", lambda *_: cascade.Lengths(2, 2, 10))  # of 24 templates
    exact = Gallery(path).identify(dataset / "probes.csv", top=1)[:12]
    monkeypatch.setattr(shortlist, "_UNINDEXED_BYTES", 0)
    assert Gallery(path).identify(dataset / "probes.csv", top=1)[:12] == exact
    monkeypatch.setattr(shortlist, "EXACT_UP_TO", 0)
    monkeypatch.delattr("veinray.index.flat.FlatIndex")
    assert Gallery(path).identify(dataset / "probes.csv", top=1)[:12] == exact
    assert [record.subject for record in exact] == [*map(name, range(12))]


def test_only_a_search_that_matches_nobody_looks_further_down(gallery, monkeypatch):
    probes, shortlist_of, asked, sunk = hands([3, 40], (2,)), Shard.shortlist, [], []

    def watched(shard, probes, length, *rest):
        asked.append(length)
        lists = shortlist_of(shard, probes, length, *rest)
        return [own[~np.isin(own["owner"], owner_keys(sunk))] for own in lists] if length == 6 else lists

    monkeypatch.setattr(Shard, "shortlist", watched)
    monkeypatch.setattr(cascade.Cascade, "lengths", lambda *_: cascade.Lengths(6, 6, 10, cascade.Lengths(24, 6, 10)))
    assert [gallery.identify(probe)[0].subject for probe in probes] == [name(3), None] and asked == [6, 6, 24]
    sunk.append(name(3))
    mate, stranger = gallery.identify(probes)
    assert (mate.subject, stranger.subject) == (name(3), None)
    assert len({candidate.subject for candidate in stranger.candidates}) == len(stranger.candidates)


def test_a_useless_image_matches_nobody_and_the_rest_go_on(gallery):
    noise = np.random.default_rng(0).integers(256, size=(240, 320), dtype=np.uint8)
    found = gallery.identify([noise, "absent.png", image(3, 2)])
    assert [(r.decision, bool(r.error), len(r.candidates)) for r in found] == [("error", True, 0)] * 2 + [
        ("match", False, 10)
    ]


def test_a_persons_images_are_fused_into_one_search_over_their_instances(gallery):
    gallery.enroll([Capture(image(30), "both", "left"), Capture(image(31), "both", "right")])
    probes = [
        Capture(image(50), search="a"),
        Capture(image(4, 2), name="single"),
        Capture(image(31, 1), search="a"),
        Capture(b"x", search="a"),
    ]
    fused, single = gallery.identify(probes)
    assert (fused.probe, fused.subject, fused.candidates[0].instance, single.probe) == ("a", "both", "right", "single")
    assert fused.threshold > single.threshold and "not a PNG" in fused.error


def test_a_finger_is_found_whichever_way_it_points(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enroll(hands(range(4), modality="finger"), modality="finger")
    assert {r.subject for r in gallery.identify([np.rot90(image(2, 1, "finger"), turns) for turns in range(4)])} == {
        name(2)
    }


def test_verification_accepts_only_the_subject(gallery):
    assert [gallery.verify(name(5), probe).decision for probe in (image(5, 2), image(6, 2), b"x")] == [
        "match",
        "no_match",
        "error",
    ]
    assert gallery.verify(name(5), image(6, 2), fmr=1e-8).threshold > gallery.verify(name(5), image(6, 2)).threshold
    with pytest.raises(UnknownSubjectError):
        gallery.verify("nobody", image(5, 2))


def test_the_paper_profile_ranks_by_wspm_alone(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enroll(hands(range(5), (0, 1)), modality="dorsal", profile="paper")
    for subject, record in enumerate(gallery.identify(hands(range(3), (2,)))):
        kernels = [candidate.parts.superpixels for candidate in record.candidates]
        assert record.candidates[0].subject == name(subject) and kernels == sorted(kernels, reverse=True)
        assert record.candidates[0].parts.ridges is None


def test_wrong_options_and_missing_galleries_are_refused(gallery, tmp_path):
    for options in ({"top": 0}, {"top": 1001}, {"fpir": 0}, {"fpir": 1}, {"fpir": float("nan")}):
        with pytest.raises(UsageError):
            gallery.identify(image(0), **options)
    with pytest.raises(GalleryError, match="no gallery"):
        Gallery(tmp_path / "none").identify(image(0))


def test_dedupe_finds_second_ids_and_swapped_samples(gallery):
    assert gallery.dedupe() == []
    gallery.enroll(
        [Capture(image(0, 2), "alias"), Capture(image(4, 2), name(5)), Capture(image(5, 2), name(4))], allow_unlike=True
    )
    assert {(pair.subject_a, pair.subject_b) for pair in gallery.dedupe()} == {("alias", name(0)), (name(4), name(5))}


def test_duplicates_can_be_refused_on_the_way_in(gallery):
    twin, other = hands([40], (0, 1))
    report = gallery.enroll(
        [Capture(image(0, 2), "alias"), *hands([1], (2,)), twin, replace(other, subject="twin")], reject_duplicates=True
    )
    assert [(r.subject, r.cause.split("'")[1]) for r in report.rejections] == [("alias", name(0)), ("twin", name(40))]
    assert (report.enrolled, gallery.info().templates) == (2, 26)


def test_an_explanation_shows_each_stage_as_far_as_the_image_gets(gallery):
    whole, blank = gallery.explain(image(1, 2)), gallery.explain(np.zeros((99, 99), np.uint8))
    assert list(whole.stages) == [
        "Capture",
        "Region",
        "SCF weights",
        "Superpixels",
        "Ridge map",
        "Fine ridges",
        "Texture",
    ]
    agreement = [np.corrcoef(picture[..., 0].ravel(), picture[..., 1].ravel())[0, 1] for picture in whole.overlays]
    assert agreement[0] > 0.6 > max(agreement[1:])
    assert list(blank.stages) == ["Capture"] and blank.png().startswith(b"\x89PNG")
