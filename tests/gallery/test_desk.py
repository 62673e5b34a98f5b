"""Enrolling all of a subject's images or none, and keeping a manifest's columns for the subject."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.support import encoded, hands, image, name, write_set
from veinray import Capture, Gallery
from veinray.cluster import bulk
from veinray.errors import InputError, UsageError
from veinray.gallery import enrolment

BLANK = np.zeros((99, 99), np.uint8)


def codes(report):
    return [(rejection.subject, rejection.code, rejection.existing_subject) for rejection in report.rejections]


def stored(gallery):
    store = gallery._store
    return {
        (row["subject"], row["name"]): row["value"] for row in store.attributes.of(store.snapshot().state).to_pylist()
    }


@pytest.mark.parametrize("dry_run", [False, True])
def test_one_bad_image_withholds_its_subjects_others_and_no_one_elses(gallery, dry_run):
    inputs = [*hands([20, 21], (0, 1)), Capture(BLANK, name(20)), Capture(image(21, 2), f" {name(21)}", "a\nb")]
    report = gallery.enroll([*inputs, *hands([22])], all_or_none=True, dry_run=dry_run)
    assert [code for _, code, _ in codes(report)] == [
        "withheld",
        "withheld",
        "blank",
        "withheld",
        "withheld",
        "bad_label",
    ]
    assert (report.enrolled, gallery.info().templates) == (1, 24 if dry_run else 25)
    assert gallery.enroll(inputs, dry_run=True).enrolled == 4


def test_scattered_rows_and_midway_commits_never_leave_part_of_a_subject(gallery, monkeypatch):
    monkeypatch.setattr(enrolment, "_COMMIT_EVERY", 0)
    monkeypatch.setattr(bulk, "BATCH", 2)
    commit, seen = gallery._store.commit, []

    def watched(*arguments, **options):
        latest = commit(*arguments, **options)
        seen.append(latest.rows - 24)
        return latest

    monkeypatch.setattr(gallery._store, "commit", watched)
    inputs = [capture for sample in range(3) for capture in hands(range(20, 24), (sample,))]
    report = gallery.enroll([*inputs, Capture(BLANK, name(21))], all_or_none=True)
    assert seen[:3] == [3, 6, 9] and (report.enrolled, report.rejected) == (9, 4)
    assert [sample.subject for sample in gallery.list()[24:]] == [name(n) for n in (20, 22, 23) for _ in range(3)]
    assert gallery.check().whole


def test_a_refusal_names_the_subject_that_this_person_already_is(gallery):
    inputs = [Capture(image(20), "new"), Capture(image(3, 2), "new"), Capture(image(4), "copy")]
    report = gallery.enroll(inputs, all_or_none=True, reject_duplicates=True, attributes={"site": "north"})
    assert codes(report) == [("new", "withheld", None), ("new", "duplicate", name(3)), ("copy", "same_image", name(4))]
    assert gallery.info().templates == 24 and not stored(gallery)


def test_a_withheld_subject_makes_no_later_one_a_duplicate(gallery):
    first = [Capture(image(20), "a"), Capture(image(3, 2), "a")]
    second = [Capture(image(20), "b"), Capture(image(20, 1), "c")]
    report = gallery.enroll([*first, second[1]], all_or_none=True, reject_duplicates=True)
    assert report.enrolled == 1 and gallery.list()[0].subject == "c"
    report = gallery.enroll([*first[:1], Capture(BLANK, "a"), second[0]], all_or_none=True, reject_duplicates=True)
    assert codes(report)[-1] == ("b", "duplicate", "c")


def test_a_retry_enrols_nothing_twice_even_in_the_same_commit(gallery):
    own, options = hands([20], (0, 1)), {"all_or_none": True, "reject_duplicates": True}
    reports = gallery.enroll_each([[own[0], replace(own[1], image=BLANK)], own, own], **options)
    reports.append(gallery.enroll(own, **options))
    assert [(r.enrolled, r.already_there, r.rejected) for r in reports] == [(0, 0, 2), (2, 0, 0), (0, 2, 0), (0, 2, 0)]
    assert reports[-1].gallery_version == reports[0].gallery_version


def test_columns_are_kept_for_the_subjects_that_are_accepted(gallery, tmp_path):
    for subject, sample in [(0, 0), (20, 0), (20, 1), (21, 0), (21, 1)]:
        (tmp_path / f"{subject}-{sample}.png").write_bytes(encoded(image(subject, sample)))
    (manifest := tmp_path / "m.csv").write_text(
        f"path;Subject; Site ;birth_year\n0-0.png;{name(0)};south;\n20-0.png;a\u00a0b;North\u00a0End ;\n"
        "20-1.png;a b;;1980\n21-0.png;c;north;\n21-1.png;c;south;\nabsent.png;d;north;1990\n"
    )
    report = gallery.enroll(manifest, attributes="site,birth_year")
    assert [code for _, code, _ in codes(report)] == ["bad_label", "bad_label", "unreadable"]
    assert "both 'north' and 'south'" in report.rejections[0].cause
    assert stored(gallery) == {(name(0), "site"): "south", ("a b", "site"): "North End", ("a b", "birth_year"): "1980"}
    assert gallery.enroll(manifest, attributes=["site", "birth_year"]).gallery_version == report.gallery_version
    frame = pa.table({"path": [str(tmp_path / "0-0.png")], "birth_year": [1975.0]})
    gallery.enroll(frame, subject=name(0), attributes=["birth_year", "site=east"])
    assert [stored(gallery)[name(0), key] for key in ("site", "birth_year")] == ["east", "1975"]
    assert gallery.check().whole


def test_attributes_that_the_source_lacks_are_an_error(path, dataset):
    with pytest.raises(InputError, match="no column is named 'site'"):
        Gallery(path).enroll(dataset / "enroll.csv", attributes=["site"])
    with pytest.raises(UsageError, match="site=VALUE"):
        Gallery(path).enroll(hands([20]), attributes=["site"])
    with pytest.raises(UsageError, match="at most 64"):
        Gallery(path).enroll(hands([20]), attributes={f"a{n}": n for n in range(65)})


def test_a_row_with_too_many_cells_withholds_its_subjects_others(gallery, tmp_path):
    manifest = write_set(tmp_path / "m.csv", [*hands([20], (0, 1)), *hands([21])])
    manifest.write_text(manifest.read_text().replace(f"1.png,{name(20)}", f"1.png,{name(20)},a note"))
    report = gallery.enroll(manifest, all_or_none=True)
    assert (report.enrolled, codes(report)) == (1, [(name(20), "withheld", None), (None, "bad_label", None)])
