"""Descriptors in a GPU's memory, where FAISS searches them exactly.

They are held in blocks of whole segments. A block lasts as long as its segments' caches stay open, so a commit uploads
little more than what it added.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import faiss
import numpy as np

from veinray.errors import ClusterError
from veinray.index.cache import Entries, SegmentCache
from veinray.index.flat import scaled
from veinray.kernels.arrays import Array
from veinray.stages.descriptor import Descriptor

_BLOCK_BYTES = 256 * 2**20  # which bounds what an erasure uploads again
_SCRATCH_BYTES = 128 * 2**20  # FAISS would take up to 1.5 GB in every process
_LEFT_FREE = 0.25  # of the GPU's memory, for extraction
_LOCK = threading.Lock()  # neither a GPU index nor its resources are thread-safe


@dataclass(frozen=True, eq=False)
class _Block:
    index: Any
    names: tuple[str, ...]  # of its segments, in order


_BLOCK_OF = WeakKeyDictionary[SegmentCache, _Block]()


class GpuIndex:
    """As many of the entries as the GPU has room for. The caches that it has no room for are `left_out`."""

    most_neighbours = 2048  # that FAISS can return from a GPU

    def __init__(self, entries: Entries, device: str) -> None:
        self._entries, self._number = entries, _gpu_number(device)
        self._dimensions = entries.kind[Descriptor.name].shape[0]
        self._caches = {held.name: held for held in entries.caches}
        with _LOCK:
            for names in self._to_upload():
                self._upload(names)
            self._blocks = [(block.index, self._rows(block.names)) for block in self._held()]
            self.left_out = [held for held in entries.caches if held not in _BLOCK_OF]

    def nearest(self, vectors: Array, count: int) -> list[Array]:
        products, rows = [np.empty((len(vectors), 0), np.float32)], [np.empty((len(vectors), 0), np.int64)]
        with _LOCK:
            for index, own in self._blocks:
                found, places = index.search(scaled(vectors), min(count, index.ntotal))
                products.append(found)
                rows.append(own[places])
        return list(np.take_along_axis(np.hstack(rows), np.argsort(-np.hstack(products), 1)[:, :count], 1))

    def _held(self) -> list[_Block]:
        return list(dict.fromkeys(_BLOCK_OF[held] for held in self._caches.values() if held in _BLOCK_OF))

    def _to_upload(self) -> list[list[str]]:
        """Free the blocks that have lost a segment, and group the segments that are now in no block."""
        for block in self._held():
            if not self._caches.keys() >= set(block.names):
                self._free(block)
        groups: list[list[str]] = []
        for name in (name for name, held in self._caches.items() if held not in _BLOCK_OF):
            if not groups or self._bytes([*groups[-1], name]) > _BLOCK_BYTES:
                groups.append([])
            groups[-1].append(name)
        # The last takes in the blocks that are no larger, so that small commits leave few blocks to search.
        for block in sorted(self._held(), key=lambda block: block.index.ntotal) if groups else ():
            if self._bytes(block.names) <= min(size := self._bytes(groups[-1]), _BLOCK_BYTES - size):
                groups[-1] += block.names
                self._free(block)
        return groups

    def _upload(self, names: Sequence[str]) -> None:
        free, total = _memory(self._number)
        if free - 3 * self._bytes(names) < _LEFT_FREE * total:  # FAISS takes them as float32, and then converts them
            return
        vectors = scaled(self._entries.fetch(Descriptor.name, self._rows(names)))
        config = faiss.GpuIndexFlatConfig()
        config.device, config.useFloat16 = self._number, True
        index = faiss.GpuIndexFlatIP(_resources(), self._dimensions, config)
        try:
            index.add(vectors)
        except RuntimeError as error:
            if "alloc" in str(error):  # another process took the room meanwhile
                return
            raise
        _BLOCK_OF.update(dict.fromkeys(map(self._caches.__getitem__, names), _Block(index, tuple(names))))

    def _free(self, block: _Block) -> None:
        for name in self._caches.keys() & set(block.names):
            del _BLOCK_OF[self._caches[name]]

    def _bytes(self, names: Sequence[str]) -> int:
        return 2 * self._dimensions * sum(self._caches[name].rows for name in names)

    def _rows(self, names: Sequence[str]) -> Array:
        return self._entries.rows_in([self._caches[name] for name in names])


def _gpu_number(device: str) -> int:
    number = int(device.partition(":")[2] or 0)
    if number >= (count := faiss.get_num_gpus()):
        raise ClusterError(f"FAISS cannot use {device}: it sees {count} GPUs. See `veinray doctor`.")
    return number


def _memory(number: int) -> tuple[int, int]:
    """A GPU's free and total bytes, which FAISS does not tell."""
    import torch

    from veinray.templates.vgg_torch import usable_device

    return torch.cuda.mem_get_info(usable_device(f"cuda:{number}"))


@cache
def _resources() -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    return resources
