import grp
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.support import VEINRAY, answers, contents, encoded, hands, image, name, outside_audit, write_set
from veinray import Capture, Gallery
from veinray.cluster import bulk
from veinray.drafts import context, fitting, preparation
from veinray.errors import GalleryError, UsageError, WeightsError
from veinray.gallery import enrolment
from veinray.templates.weights import export_weights, load_small_weights
from veinray.workers import enrolling


@pytest.mark.parametrize("modality", ["finger", "dorsal", "palm"])
def test_one_image_is_a_gallery_that_knows_its_own_and_no_one_else(tmp_path, modality):
    gallery = Gallery(tmp_path / "g")
    gallery.enroll(image(0, 0, modality), subject="007", modality=modality)
    found = gallery.identify([image(subject, 1, modality) for subject in range(8)])
    assert [record.subject for record in found] == ["007"] + [None] * 7


def test_every_input_is_counted_once(gallery):
    new, old = hands([20])[0], hands([0])[0]
    inputs = [
        new,
        new,
        old,
        replace(old, subject="other"),
        replace(new, subject="other"),
        Capture(b"junk", "x"),
        Capture(new.image),
    ]
    report = gallery.enroll(inputs)
    assert (report.enrolled, report.already_there, report.rejected) == (1, 2, 4)
    causes = [f"under subject '{name(0)}'", f"under subject '{name(20)}'", "not a PNG", "no subject"]
    assert all(cause in rejection.cause for cause, rejection in zip(causes, report.rejections, strict=True))
    assert gallery.info().templates == 25


def test_enrolments_that_share_a_commit_each_get_their_own_report(gallery):
    version, (first, second) = gallery.info().version, hands([20, 21])
    reports = gallery.enroll_each(
        [[first, *hands([0])], [Capture(b"junk", "x"), second], [replace(first, subject="y")]]
    )
    assert [(r.enrolled, r.already_there, [j.subject for j in r.rejections], r.gallery_version) for r in reports] == [
        (1, 1, [], version + 1),
        (1, 0, ["x"], version + 1),
        (0, 0, ["y"], version + 1),
    ]


def test_a_subject_keeps_the_instance_and_session_of_a_pattern_or_takes_those_given(gallery, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/left-2.png").write_bytes(encoded(image(20)))
    gallery.enroll(tmp_path / "in", subject="a", pattern=r"(?P<instance>\w+)-(?P<session>\d)")
    gallery.enroll(image(21), subject="b", instance="right", session="3")
    assert [(s.subject, s.instance, s.session) for s in gallery.list()[:2]] == [("a", "left", "2"), ("b", "right", "3")]
    with pytest.raises(UsageError, match="needs a subject"):
        gallery.enroll(hands([22]), session="3")


def test_repeating_extracts_nothing_and_changes_nothing(gallery, path, dataset, monkeypatch):
    before = outside_audit(path)
    monkeypatch.setattr(enrolling, "extract", lambda *_: pytest.fail("extracted again"))
    assert gallery.enroll(dataset / "enroll.csv").already_there == 24
    assert outside_audit(path) == before


def test_a_dry_run_foretells_the_real_one_and_writes_nothing(gallery, path, tmp_path):
    inputs, before = [*hands([0, 30]), Capture(np.zeros((99, 99), np.uint8), "blank")], contents(path)
    dry = gallery.enroll(inputs, dry_run=True)
    assert contents(path) == before and [planned.subject for planned in dry.planned] == [name(30)]
    real = gallery.enroll(inputs)
    assert (dry.enrolled, dry.already_there, dry.rejections) == (real.enrolled, real.already_there, real.rejections)
    Gallery(tmp_path / "new").enroll(inputs, modality="dorsal", dry_run=True)
    assert not (tmp_path / "new").exists()


def test_a_changed_file_under_an_old_name_is_noticed(gallery, tmp_path):
    file = tmp_path / "a.png"
    for sample in range(2):
        file.write_bytes(encoded(image(40, sample)))
        report = gallery.enroll(file, subject="a")
    assert (report.enrolled, report.changed) == (1, [str(file)])


def test_settings_are_fixed_by_the_first_enrolment_that_enrols_something(tmp_path):
    gallery = Gallery(tmp_path / "g")
    with pytest.raises(UsageError, match="needs a modality"):
        gallery.enroll(hands([0]))
    assert gallery.enroll(Capture(b"junk", "a"), modality="palm").gallery_version is None
    gallery.enroll(hands([0]), modality="dorsal")
    for other in ({"modality": "palm"}, {"cropped": True}, {"profile": "paper"}):
        with pytest.raises(UsageError, match="was made with"):
            gallery.enroll(hands([1]), **other)


def test_templates_of_other_weights_or_of_a_newer_extractor_are_never_mixed(path, tmp_path, monkeypatch):
    export_weights(tmp_path / "half", half=True)
    Gallery(tmp_path / "paper").enroll(hands([0]), modality="dorsal", profile="paper")
    for call in (Gallery.enroll, Gallery.identify):
        with pytest.raises(WeightsError, match="reextract"):
            call(Gallery(tmp_path / "paper", weights=tmp_path / "half"), hands([20]))
        with monkeypatch.context() as patch, pytest.raises(GalleryError, match="newer veinray"):
            patch.setattr(context, "EXTRACTOR_VERSION", 1)
            call(Gallery(path), hands([20]))


def test_a_new_gallery_uses_the_small_network_whatever_names_vgg(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("VEINRAY_WEIGHTS", str(tmp_path / "absent"))
    Gallery(tmp_path / "g").enroll(hands([0]), modality="dorsal")
    assert not caplog.text and Gallery(tmp_path / "g").info().weights_sha256 == load_small_weights().digest
    assert Gallery(tmp_path / "g", weights="vgg").identify(image(0, 1))[0].subject == name(0)
    assert "vgg is not read" in caplog.text


def test_a_folder_with_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(GalleryError, match=r"thesis\.tex"):
        Gallery(tmp_path).enroll(hands([0]), modality="dorsal")


def test_odd_folder_names_and_ids_are_only_names(tmp_path):
    gallery = Gallery(tmp_path / "é 手 #1 %41?")
    gallery.enroll(image(0), subject="../../x", modality="dorsal")
    assert gallery.identify(image(0, 1))[0].subject == "../../x"
    assert [entry.name for entry in tmp_path.iterdir()] == ["é 手 #1 %41?"]


def test_order_workers_and_commits_change_no_answer(original, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(enrolment, "_COMMIT_EVERY", 0)
    monkeypatch.setattr(bulk, "BATCH", 2)
    other = Gallery(tmp_path / "g", workers=3)
    other.enroll(hands(range(12), (0, 1))[::-1], modality="dorsal")
    assert other.info().version > 5 and other.info().segments < 8
    assert answers(other.identify(dataset / "probes.csv")) == answers(
        Gallery(original).identify(dataset / "probes.csv")
    )


def test_fifty_small_steps_are_as_good_as_one(tmp_path):
    steps, whole = Gallery(tmp_path / "steps"), Gallery(tmp_path / "whole")
    for subject in range(50):
        steps.enroll(hands([subject]), modality="dorsal")
    whole.enroll(hands(range(50)), modality="dorsal")
    stepped, at_once = (gallery.identify(hands(range(60), (1,))) for gallery in (steps, whole))
    assert [r.subject for r in stepped] == [r.subject for r in at_once] == [*map(name, range(50)), *[None] * 10]
    margins = [np.mean([r.candidates[0].score / r.threshold for r in found[:50]]) for found in (stepped, at_once)]
    assert margins[0] == pytest.approx(margins[1], rel=0.15)
    assert steps.info().segments < 12


def test_past_the_cap_growth_recalibrates_and_does_not_refit(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "FIT_CAP", 20)
    monkeypatch.setattr(fitting, "FIT_CAP", 20)
    monkeypatch.setattr(fitting, "SEARCHES", 20)
    gallery = Gallery(tmp_path / "g")
    gallery.enroll(hands(range(44)), modality="dorsal")
    before = gallery._store.snapshot().model
    gallery.enroll(hands(range(44, 90)))
    after = gallery._store.snapshot().model
    assert after.encoder == before.encoder and after.calibration != before.calibration
    assert [record.subject for record in gallery.identify(hands([3, 80, 95], (1,)))] == [name(3), name(80), None]


def test_adding_a_subject_rewrites_nothing_and_an_open_gallery_finds_it(gallery, path):
    assert gallery.identify(image(20, 1))[0].decision == "no_match"
    before = contents(path)
    Gallery(path).enroll(hands([20]))
    assert before.items() <= contents(path).items()
    assert gallery.identify(image(20, 1))[0].subject == name(20)


def test_two_writers_lose_and_duplicate_nothing_while_a_reader_reads(tmp_path):
    path = tmp_path / "g"
    manifests = [write_set(tmp_path / f"{n}.csv", hands(range(8 * n, 8 * n + 16))) for n in range(2)]
    writers = [subprocess.Popen([*VEINRAY, "enroll", path, manifest, "--modality", "dorsal"]) for manifest in manifests]
    assert [writer.wait() for writer in writers] == [0, 0]
    reader = Gallery(path)
    with ThreadPoolExecutor(3) as threads:
        writes = [
            threads.submit(Gallery(path).enroll, hands([subject])) for subject in (24, 25, 25, 26, 27, 28, 29, 30)
        ]
        seen = [reader.identify(image(3, 1))[0].subject]
        while not all(write.done() for write in writes):
            seen.append(reader.identify(image(3, 1))[0].subject)
    assert set(seen) == {name(3)}
    assert sum(write.result().enrolled for write in writes) == 7
    assert [sample.subject for sample in reader.list()] == [name(subject) for subject in range(31)]
    assert reader.check().whole


@pytest.mark.parametrize("shared", [False, True])
def test_files_are_the_owners_alone_unless_a_group_is_named(tmp_path, shared):
    path, group = tmp_path / "g", grp.getgrgid(os.getgid()).gr_name
    for _ in range(2):
        Gallery(path).enroll(hands(range(2)), modality="dorsal", group=group if shared else None)
    Gallery(path).erase(name(0))
    modes = {(entry.is_dir(), entry.stat().st_mode & 0o777) for entry in [path, *path.rglob("*")]}
    assert modes == ({(True, 0o770), (False, 0o660)} if shared else {(True, 0o700), (False, 0o600)})


def test_any_delta_reader_sees_the_rows_and_they_are_small(original):
    table = DeltaTable(original).to_pyarrow_dataset().to_table()
    assert set(table["subject"].to_pylist()) == set(map(name, range(12))) and table["descriptor"].type == pa.binary()
    assert Gallery(original).info().parquet_bytes / len(table) < 24_000


def test_an_unfinished_enrolment_leaves_a_cheap_model_that_works_and_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(enrolment, "_COMMIT_EVERY", 0)
    monkeypatch.setattr(preparation, "_MIDWAY_AT", 4)
    monkeypatch.setattr(fitting, "_PROVISIONAL_LEAST", 16)
    monkeypatch.setattr(bulk, "BATCH", 8)

    @contextmanager
    def interrupting(label, total):
        batches = count(1)

        def advance(_):
            if next(batches) > 5:
                raise KeyboardInterrupt

        yield advance

    with pytest.raises(KeyboardInterrupt):
        Gallery(tmp_path / "g", progress=interrupting).enroll(hands(range(56)), modality="dorsal")
    gallery = Gallery(tmp_path / "g")
    assert (gallery.info().templates, gallery.info().fitted_on) == (40, 16) and gallery.check().whole
    assert [record.subject for record in gallery.identify(hands([0, 39, 40], (1,)))] == [name(0), name(39), None]
    assert gallery.enroll(hands(range(40))).enrolled == 0 and gallery.info().fitted_on == 40
