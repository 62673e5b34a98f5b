import gc
import weakref

import pyarrow.parquet as pq
import pytest

from tests.support import contents, everything, hands, image, name, write_set
from veinray import Gallery
from veinray.errors import BusyError, InputError, UnknownSubjectError, UsageError
from veinray.gallery import erasure
from veinray.store import leases
from veinray.store.folder import Folder


def traces(gallery, path, subject):
    """The ID, the sample hashes, and a piece of each template, as stored and as cached."""
    rows = [row for row in pq.read_table(path / "segments").to_pylist() if row["subject"] == subject]
    found = [
        subject.encode(),
        *(
            row[column][len(row[column]) // 2 :][:200]
            for row in rows
            for column in ("sample", "descriptor", "histograms", "ridges")
        ),
    ]
    shard = gallery._searcher.run(lambda view: view.cascade.shards.shard, None)
    entries = shard.entries.whole(
        shard.rows_of(
            shard.owners[
                [
                    row["subject"] == subject
                    for row in gallery._store.labels.all(gallery._store.snapshot().segments).to_pylist()
                ]
            ]
        )
    )
    return found + [entry[stage].tobytes() for entry in entries for stage in entry.dtype.names]


@pytest.mark.parametrize("refit", [True, False])
def test_nothing_of_an_erased_subject_is_in_any_file(gallery, path, monkeypatch, refit):
    monkeypatch.setattr(erasure, "FIT_CAP", 5000 if refit else 1)
    marks, (model,) = traces(gallery, path, name(3)), (path / "models").iterdir()
    for file in [*(path / "segments").iterdir(), *(path / "cache").iterdir()]:  # what a crashed writer leaves
        file.with_name(f".{file.name}.part").write_bytes(file.read_bytes())
    assert all(mark in everything(path) for mark in marks)
    receipt = Gallery(path).erase(name(3))
    assert (receipt.subjects, receipt.templates, receipt.refitted, model.exists()) == ([name(3)], 2, refit, not refit)
    assert not any(mark in everything(path) for mark in marks)
    (found,) = gallery.identify(image(3, 2), top=20)  # it was open all along
    assert found.decision == "no_match" and len(found.candidates) == 11


def test_an_old_manifest_brings_nobody_back_unless_asked(gallery, dataset):
    gallery.erase(name(3))
    report = gallery.enroll(dataset / "enroll.csv")
    assert (report.enrolled, report.already_there) == (0, 22) and all("erased" in r.cause for r in report.rejections)
    assert gallery.enroll(dataset / "enroll.csv", restore_erased=True).enrolled == 2


@pytest.mark.parametrize("again", [(name(3),), ()])
def test_an_interrupted_erasure_is_reported_and_can_be_finished(gallery, path, monkeypatch, again):
    delete = Folder.delete
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Folder,
            "delete",
            lambda self, file: delete(self, file) if "leases" in file else (_ for _ in ()).throw(KeyboardInterrupt),
        )
        gallery.erase(name(3))
    assert name(3).encode() in everything(path) and "erasure has not finished" in gallery.check().problems[0]
    gallery.erase(*again)
    assert name(3).encode() not in everything(path) and gallery.check().whole


def test_a_mistyped_id_erases_nobody(gallery):
    with pytest.raises(UnknownSubjectError, match="persn"):
        gallery.erase(name(1), "persn-002")
    assert gallery.info().subjects == 12


def test_naming_both_subjects_and_samples_erases_nothing(gallery):
    with pytest.raises(UsageError, match="not both"):
        gallery.erase(name(0), samples=[gallery.list()[0].sample])
    assert gallery.info().templates == 24


def test_erasure_waits_for_writers_and_says_so(gallery, path, monkeypatch):
    monkeypatch.setattr(leases, "WRITER_PATIENCE", 0.2)
    with Gallery(path)._store.writing(), pytest.raises(BusyError):
        gallery.erase(name(1))
    assert gallery.erase(name(1)).templates == 2


def test_an_emptied_gallery_answers_and_fills_again(gallery, path):
    gallery.erase(*map(name, range(12)))
    assert gallery.identify(image(0, 2))[0].decision == "no_match" and gallery.check().whole
    assert not [*(path / "segments").iterdir(), *(path / "models").iterdir(), *(path / "cache").iterdir()]
    gallery.enroll(hands([20]))
    assert gallery.identify(image(20, 1))[0].subject == name(20)


def test_one_sample_can_go_and_subjects_can_be_renamed_and_merged(gallery, path):
    assert gallery.erase(samples=[gallery.list()[0].sample]).templates == 1
    assert gallery.rename(name(0), "=new") == 1
    with pytest.raises(UsageError, match="merge"):
        gallery.rename(name(1), "=new")
    assert gallery.rename(name(1), "=new", merge=True) == 2
    assert [record.subject for record in gallery.identify(hands([0, 1], (2,)))] == ["=new", "=new"]
    assert [(step.operation, step.subjects) for step in gallery.history() if step.operation != "enroll"] == [
        ("erase", 12),
        ("purge", 12),
        ("rename", 12),
        ("merge", 11),
    ]
    assert not any(b"person" in data or b"=new" in data for data in contents(path / "_delta_log").values())


def test_reextraction_loses_nothing_unless_told_to(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enroll(write_set(tmp_path / "m.csv", hands(range(4))), modality="dorsal")
    assert gallery.reextract(profile="paper").enrolled == 4 and gallery.info().profile == "paper"
    (tmp_path / f"{name(0)}-0.png").write_bytes((tmp_path / f"{name(1)}-0.png").read_bytes())
    with pytest.raises(InputError, match=rf"{name(0)}-0\.png: the file now holds another image"):
        gallery.reextract()
    (tmp_path / f"{name(2)}-0.png").unlink()
    with pytest.raises(InputError, match=rf"{name(2)}-0\.png: no such file"):
        gallery.reextract()
    assert gallery.info().templates == 4
    assert gallery.reextract(profile="default", drop_missing=True).rejected == 2
    assert [record.subject for record in gallery.identify(hands(range(4), (1,)))] == [None, name(1), None, name(3)]


def test_an_erasure_lets_go_of_the_old_templates_at_once(gallery):
    gallery.identify(image(0, 2))
    shard = weakref.ref(gallery._searcher.run(lambda view: view.cascade.shards.shard, None))
    gc.disable()
    try:
        gallery.erase(name(0))
        assert shard() is None
    finally:
        gc.enable()
