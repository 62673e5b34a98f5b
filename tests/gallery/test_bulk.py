"""How a large enrolment divides its work, shown with small ones."""

import pickle
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import answers, hands, image, name, write_set
from veinray import Gallery
from veinray.cluster import bulk
from veinray.drafts import preparation, spreading
from veinray.gallery import enrolment
from veinray.gallery.spellings import Spellings
from veinray.inputs.sources import Captures
from veinray.search import opening
from veinray.settings import Settings
from veinray.store.segments import MAX_ROWS


def sizes(count, workers, most=MAX_ROWS, key=None):
    cut = list(bulk.batches(iter(range(count)), count, SimpleNamespace(size=workers), most, key))
    assert [item for batch in cut for item in batch] == list(range(count))
    return [len(batch) for batch in cut]


@given(st.integers(1, 50_000), st.integers(1, 64), st.sampled_from([64, 250, MAX_ROWS]))
def test_every_worker_gets_work_and_no_task_is_long(count, workers, most):
    found = sizes(count, workers, most)
    assert len(found) >= min(count, workers) / 2 and max(found) <= most and found[0] <= bulk.BATCH and found[-1] <= 8


def test_a_large_job_fills_its_segments_and_a_subject_may_be_kept_whole():
    assert sizes(1_000_000, 8).count(MAX_ROWS) * MAX_ROWS > 900_000
    assert {size % 7 for size in sizes(7000, 2, key=lambda item: item // 7)} == {0}
    assert sizes(5000, 2, key=lambda item: 0) == [MAX_ROWS, 5000 - MAX_ROWS]


@pytest.mark.parametrize(
    ("profile", "seconds", "memory", "images"),
    [("default", 60, 2e9, MAX_ROWS), ("default", 60, 6e8, 2000), ("default", 3, 2e9, 461), ("paper", 60, 2e9, 500)],
)
def test_a_task_fits_its_workers_time_and_memory(profile, seconds, memory, images):
    pool = SimpleNamespace(longest_task=seconds, memory_each=memory)
    assert bulk.largest_batch(pool, Settings.of("palm", True, profile)) == images


def test_rows_that_are_sent_to_workers_become_the_same_captures(tmp_path):
    (tmp_path / "m.csv").write_text("path,subject,site\na.png, Jo\u00a0Doe ,x\n,1\nb.png,a,b,c\nc.png,2,x\nd.png,2,y\n")
    (tmp_path / "in/7").mkdir(parents=True)
    (tmp_path / "in/7/a.png").touch()
    for captures in (
        Captures(tmp_path / "m.csv", True, attributes=["site"]),
        Captures([tmp_path / "in", tmp_path / "m.csv", "a.png"], True, given={"subject": " x"}),
    ):
        rows, labelling = captures.listed()
        rows, labelling = pickle.loads(pickle.dumps((list(rows), labelling)))
        assert list(map(labelling.finished, rows)) == list(captures)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(enrolment, "_FEW", 0)
    monkeypatch.setattr(spreading, "_MIN_ROWS_TO_SEND", 0)
    monkeypatch.setattr(bulk, "BATCH", 2)


def test_the_driver_reads_no_template_and_each_row_is_counted_as_before(
    as_if_large, original, dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr(enrolment, "_COMMIT_EVERY", 0)
    lines = (dataset / "enroll.csv").read_text().replace("\nperson", f"\n{dataset}/person").splitlines()
    (tmp_path / "m.csv").write_text("\n".join([*lines, lines[2], lines[3] + "x", "absent.png,y"]))
    readers, read = set(), opening.Folder.read_checked

    def watched(folder, file):
        readers.update([threading.current_thread()] * file.startswith("segments"))
        return read(folder, file)

    monkeypatch.setattr(opening.Folder, "read_checked", watched)
    gallery = Gallery(tmp_path / "g", workers=2)
    report = gallery.enroll(tmp_path / "m.csv", modality="dorsal")
    assert readers and threading.current_thread() not in readers
    assert (report.enrolled, report.already_there) == (24, 1)
    assert [(r.code, r.existing_subject) for r in report.rejections] == [("same_image", name(1)), ("unreadable", None)]
    assert gallery.check().whole and gallery._store.present() == gallery._store.snapshot().files()
    probes = dataset / "probes.csv"
    assert answers(gallery.identify(probes)) == answers(Gallery(original).identify(probes))


def test_workers_write_the_caches_of_a_gallery_that_has_a_model(as_if_large, gallery, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(opening, "read_segment", lambda *_: pytest.fail("a segment was read back"))
        assert gallery.enroll(write_set(tmp_path / "m.csv", hands([20], (0, 1)))).enrolled == 2
    assert gallery.check().rebuilt == [] and gallery.identify(hands([20], (2,)))[0].subject == name(20)


@pytest.mark.parametrize(("images", "first_commit"), [(3000, None), (7000, None), (8000, 10), (10**6, 10)])
def test_a_model_is_fitted_midway_only_in_a_long_run(monkeypatch, images, first_commit):
    """A hundred images arrive each second."""
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(enrolment, "time", clock)
    fitting, plain, due = enrolment._Schedule(images), enrolment._Schedule(images), []
    for second in range(1, min(images // 100, 100) + 1):
        clock.monotonic = lambda second=second: second
        due += [second] * fitting.due(100, lambda: True)
        assert plain.due(100, lambda: False) == (3 <= second < images // 100)
    assert next(iter(due), None) == first_commit


def test_only_a_first_or_outgrown_model_is_made_midway(gallery):
    base = gallery._store.snapshot()
    assert [preparation.fits_midway(base, added) for added in (24 * 30, 24 * 31)] == [False, True]
    assert preparation.fits_midway(base.with_model(None), 1)


def test_workers_leave_a_subject_the_spelling_that_the_first_release_stored(
    as_if_large, gallery, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(Spellings, "speller", lambda _: str)
        gallery.enroll(image(20), subject="Jo\u00a0Doe")
    gallery.enroll(write_set(tmp_path / "m.csv", [replace(*hands([20], (1,)), subject="Jo Doe")]))
    assert [sample.subject for sample in gallery.list()[:2]] == ["Jo\u00a0Doe"] * 2
