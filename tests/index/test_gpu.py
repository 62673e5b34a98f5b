"""The GPU is made up: FAISS's index for the CPU stands in for its index for a GPU, and counts the memory."""

import weakref

import faiss
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinray.errors import ClusterError
from veinray.index import gpu
from veinray.index.cache import Entries, SegmentCache, build_cache
from veinray.index.shortlist import Shortlister

KIND = np.dtype([("descriptor", "i1", (384,))])
ROW = 2 * 384  # bytes on the GPU


class MadeUpGpu:
    def __init__(self, patch, room=10**6):
        self.room, self.indexes, self.uploaded, self.devices = room, weakref.WeakSet(), 0, set()
        made_up = self

        class Index(faiss.IndexFlatIP):
            def __init__(self, resources, dimensions, config):
                super().__init__(dimensions)
                made_up.devices.add(config.device)
                made_up.indexes.add(self)

            def add(self, vectors):
                made_up.uploaded += len(vectors)
                super().add(vectors)

            def search(self, vectors, count):
                assert count <= 2048
                return super().search(vectors, count)

        patch.setattr(faiss, "GpuIndexFlatIP", Index, raising=False)
        patch.setattr(faiss, "GpuIndexFlatConfig", type("Config", (), {}), raising=False)
        patch.setattr(faiss, "get_num_gpus", lambda: 2)
        patch.setattr(gpu, "_resources", lambda: None)
        patch.setattr(gpu, "_memory", lambda number: ((self.room - self.held) * ROW, self.room * ROW))
        patch.setattr(gpu, "_BLOCK_BYTES", 256 * ROW)

    @property
    def held(self):
        return sum(index.ntotal for index in self.indexes)


def segment(number, rows):
    entries = np.empty(rows, KIND)
    entries["descriptor"] = np.random.default_rng(number).integers(-60, 60, (rows, 384))
    labels = pa.table(dict.fromkeys(["subject", "instance", "sample"], ["x"] * rows))
    return SegmentCache(str(number), build_cache(labels, entries), rows, KIND)


def opened(caches, device="cuda"):
    """Once it has found each row by the row's own vector."""
    entries = Entries(caches, KIND)
    shortlister, rows = Shortlister(entries, device), np.arange(len(entries))
    assert all(row in found for row, found in enumerate(shortlister.among_all(entries.fetch("descriptor", rows), 1)))
    return shortlister


@given(st.lists(st.tuples(st.integers(1, 100), st.booleans()), min_size=1, max_size=8))
def test_the_gpu_holds_just_the_live_rows_through_any_commits_and_erasures(commits):
    with pytest.MonkeyPatch.context() as patch:
        made_up, caches = MadeUpGpu(patch), []
        for number, (rows, erases) in enumerate(commits):
            caches = [segment(number, rows), *caches[: -1 if erases else None]]
            opened(caches)
            assert made_up.held == sum(cache.rows for cache in caches)
        del caches
        assert made_up.held == 0


def test_a_commit_uploads_little_more_than_it_adds_and_leaves_few_blocks(monkeypatch):
    made_up, caches = MadeUpGpu(monkeypatch), [segment(number, 128) for number in range(8)]
    opened(caches)
    for number in range(8, 40):
        opened(caches := [*caches, segment(number, 1)])
    assert made_up.uploaded < 1024 + 4 * 32 and len(made_up.indexes) == 5


@pytest.mark.parametrize(("room", "held"), [(10, 0), (1400, 512)])
def test_what_the_gpu_has_no_room_for_is_searched_on_the_cpu(monkeypatch, room, held):
    made_up, caches = MadeUpGpu(monkeypatch, room), [segment(number, 128) for number in range(8)]
    opened(caches)
    assert made_up.held == held


def test_more_neighbours_than_a_gpu_can_return_come_from_the_cpu(monkeypatch):
    MadeUpGpu(monkeypatch)
    (found,) = opened([segment(0, 2100)]).among_all(np.ones((1, 384), np.int8), 2050)
    assert len(set(found)) == 2050


def test_faiss_uses_the_gpu_that_is_named_or_refuses(monkeypatch):
    made_up = MadeUpGpu(monkeypatch)
    opened([segment(0, 5)], "cuda:1")
    assert made_up.devices == {1}
    with pytest.raises(ClusterError, match="FAISS cannot use cuda:2"):
        opened([segment(0, 5)], "cuda:2")
