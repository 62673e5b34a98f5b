import errno
import os
from dataclasses import replace

import pytest

from tests.support import contents, hands
from veinray import Gallery
from veinray.errors import GalleryError
from veinray.io import files
from veinray.store.segments import read_segment, write_segment
from veinray.store.store import Store


def test_a_writer_with_a_stale_version_cannot_commit(path):
    store = Store(path)
    base = store.snapshot()
    store.commit(base, base, "index")
    with pytest.raises(GalleryError, match="commit failed"):
        Store(path).commit(base, replace(base, segments=()), "erase")
    assert Gallery(path).check().whole


@pytest.mark.parametrize("listing_is_stale", [False, True])
def test_a_commit_that_the_client_has_cached_as_missing_loses_no_file(path, monkeypatch, listing_is_stale):
    """The cache of an NFS client is simulated."""
    stale, log = Store(path), str(path / "_delta_log")
    version, listing, exists, children = stale.snapshot().version, files.children(log), files.exists, files.children
    with Store(path).editing() as base:  # it only adds a file, so the old version still looks whole
        segment = write_segment(stale.folder, read_segment(stale.folder, base.segments[0]))
        draft = replace(base, segments=(*base.segments, segment)).with_state(templates=base.rows + segment.rows)
        Store(path).log.commit(base, draft, "enroll", segment.rows, 0)
    monkeypatch.setattr(files, "exists", lambda url: not url.endswith(f"0{version + 1}.json") and exists(url))
    if listing_is_stale:
        monkeypatch.setattr(files, "children", lambda url: listing if url == log else children(url))
    with stale.writing():
        assert stale.snapshot().version == version
    assert (path / segment.name).exists()


def test_a_file_system_with_no_hard_links_is_refused_before_any_image_is_read(tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "as on exFAT")

    def progress(label, total):
        pytest.fail(f"{label} began")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(GalleryError, match="commits need hard links"):
        Gallery(tmp_path / "g", progress=progress).enroll(hands([0]), modality="dorsal")
    assert contents(tmp_path) == {}


def test_a_read_that_fails_because_its_version_was_replaced_starts_again(path):
    store, seen = Store(path), []

    def reader(snapshot):
        seen.append(snapshot.version)
        if len(seen) == 1:
            store.commit(snapshot, snapshot, "index")
        raise OSError(errno.ESTALE, "as on NFS")

    with pytest.raises(OSError, match="as on NFS"):
        store.read(reader)
    assert seen == [seen[0], seen[0] + 1]


def test_a_long_history_stays_whole_and_private(path):
    store, before = Store(path), Gallery(path).history()
    for _ in range(101):
        store.commit(store.snapshot(), store.snapshot(), "index")
    assert list((path / "_delta_log").glob("*.checkpoint.parquet"))
    assert {file.stat().st_mode & 0o777 for file in (path / "_delta_log").iterdir()} == {0o600}
    assert Gallery(path).check().whole and len(Gallery(path).history()) == len(before) + 101


def test_a_newer_format_is_refused(path):
    store = Store(path)
    base = store.snapshot()
    store.log.commit(base, replace(base, state=replace(base.state, format=99)), "index", 0, 0)
    with pytest.raises(GalleryError, match="newer veinray"):
        Gallery(path).info()
