import shutil

import pytest

from tests.support import ROOT, everything, hands, image, name, outside_audit
from veinray import Capture, Gallery
from veinray.errors import ConflictError, UnconfirmedError, UsageError


def site(path, captures, **options):
    Gallery(path).enroll(captures, modality="dorsal", **options)
    return Gallery(path)


def counts(report):
    return report.added, report.already_there, report.left_out, report.removed


def subjects(gallery):
    return [one.subject for one in gallery.subjects_each()]


def test_templates_and_attributes_travel_once_and_keys_and_the_trail_stay(gallery, path, tmp_path):
    inputs = [*hands([20, 21]), *hands([0]), *hands([1], (2,)), Capture(image(2, 2), "two"), Capture(image(3), "copy")]
    source = site(tmp_path / "south", inputs, attributes={"site": "south", "desk": "4"})
    source.add_key("desk", "search")
    source.verify(name(20), image(20, 1))
    gallery.set(name(0), site="north")
    before = outside_audit(tmp_path / "south")
    report = gallery.merge(tmp_path / "south")
    assert counts(report) == (4, 2, 0, 0) and outside_audit(tmp_path / "south") == before
    assert {(pair.subject_a, pair.subject_b) for pair in report.duplicates} == {(name(2), "two"), (name(3), "copy")}
    assert [vars(kept) for kept in report.kept_attributes] == [
        {"subject": name(0), "name": "site", "kept": "north", "source": "south"}
    ]
    assert gallery.subject(name(0)).attributes == {"desk": "4", "site": "north"}
    assert gallery.identify(image(20, 1), where="site=south")[0].subject == name(20) and gallery.check().whole
    assert gallery.list_keys() == [] and [r.operation for r in gallery.audit(subject=name(20))] == ["merge", "identify"]

    gallery.rename("two", name(2), merge=True)
    before = outside_audit(path)
    assert counts(gallery.merge(source)) == (0, 6, 0, 0) and outside_audit(path) == before


def test_unlike_settings_and_an_id_of_two_people_stop_it_with_nothing_changed(gallery, path, tmp_path):
    before = outside_audit(path)
    Gallery(tmp_path / "palms").enroll(hands([0], modality="palm"), modality="palm")
    for other, cause in [(tmp_path / "palms", "modality dorsal and the source palm"), (path, "same gallery")]:
        with pytest.raises(UsageError, match=cause):
            gallery.merge(other)
    source = site(tmp_path / "south", [Capture(image(20), name(1)), *hands([2], (2,)), *hands([4, 21])])
    source.erase(name(4))
    with pytest.raises(ConflictError, match=name(1)) as refusal:
        gallery.merge(source, yes=True)
    assert refusal.value.subjects == [name(1)] and outside_audit(path) == before
    assert counts(gallery.merge(source, yes=True, same_person=[name(1)])) == (3, 0, 0, 1)


def test_erasures_go_by_image_in_both_directions_and_never_by_id(gallery, path, tmp_path):
    source = site(
        tmp_path / "south", [*hands([0, 1], (0, 1)), Capture(image(20), name(2)), Capture(image(21), name(3))]
    )
    source.erase(name(1), name(2))  # its second is not the target's person of that ID
    gallery.set(name(1), note="secret")
    gallery.erase(name(0), name(3))  # nor is this the source's
    with pytest.raises(UnconfirmedError, match="2 of the target's samples"):
        gallery.merge(source)
    assert name(1) in subjects(gallery)
    assert counts(gallery.merge(source, yes=True)) == (1, 0, 2, 2)
    assert subjects(gallery) == list(map(name, range(2, 12))) and gallery.check().whole
    assert not any(trace.encode() in everything(path) for trace in (name(0), name(1), "secret"))
    assert gallery.enroll(image(20), subject="x").rejections[0].code == "erased"
    assert counts(gallery.merge(source)) == (0, 1, 2, 0)


def test_a_newcomer_with_an_erased_id_inherits_nothing(gallery, tmp_path):
    source = site(tmp_path / "south", hands([1], (0, 1)))
    source.erase(name(1))
    source.enroll(image(20), subject=name(1))
    gallery.set(name(1), note="secret")
    assert counts(gallery.merge(source, yes=True)) == (1, 0, 0, 2)
    assert [r.operation for r in gallery.audit(subject=name(1))] == ["merge"] and not gallery.subject(
        name(1)
    ).attributes


def test_the_later_of_an_erasure_and_a_restoration_counts(gallery, path, tmp_path):
    gallery.erase(name(1))
    erased = Gallery(shutil.copytree(path, tmp_path / "erased"))
    gallery.enroll(hands([1]), restore_erased=True)
    restored = Gallery(shutil.copytree(path, tmp_path / "restored"))
    assert counts(gallery.merge(erased)) == (0, 22, 0, 0) and counts(erased.merge(gallery)) == (1, 22, 0, 0)
    gallery.erase(name(1))
    assert counts(gallery.merge(restored)) == (0, 22, 1, 0)
    assert counts(restored.merge(gallery, yes=True)) == (0, 22, 0, 1)


def test_erasures_only_puts_right_a_restored_backup(gallery, path, tmp_path):
    backup = Gallery(shutil.copytree(path, tmp_path / "backup"))
    gallery.rename(name(1), "renamed")
    gallery.erase("renamed")
    gallery.enroll(hands([20]))
    assert counts(backup.merge(gallery, erasures_only=True, yes=True)) == (0, 0, 0, 2)
    assert name(1).encode() not in everything(tmp_path / "backup") and backup.info().subjects == 11
    assert backup.enroll(hands([1])).rejections[0].code == "erased"
    assert backup.merge(gallery, erasures_only=True).gallery_version == backup.info().version


def test_the_erasures_of_a_gallery_of_format_1_count_too(tmp_path):
    stored = ROOT / "tests/format-1"
    old, before = Gallery(shutil.copytree(stored / "gallery", tmp_path / "old")), outside_audit(tmp_path / "old")
    info = old.info()
    new = Gallery(tmp_path / "new")
    new.enroll(stored / "erased.png", subject="x", modality=info.modality, cropped=info.cropped)
    with pytest.raises(UsageError, match="extractor 2 and the source 1"):
        new.merge(old)
    assert new.merge(old, erasures_only=True, yes=True).removed == 1 and outside_audit(tmp_path / "old") == before
