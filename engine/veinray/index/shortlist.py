"""Choosing the index that shortlists a shard's rows, or some of them. FAISS is imported only if one is needed."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from veinray.index.cache import Entries
from veinray.kernels.arrays import Array
from veinray.stages.descriptor import Descriptor

if TYPE_CHECKING:
    from veinray.index.scan import ScanIndex

EXACT_UP_TO = 20_000  # templates
_UNINDEXED_BYTES = 400_000  # about 1,000 whitened descriptors: scoring them all is quicker than asking an index

Nearest = Callable[[Array, int], list[Array]]  # for each vector, at least so many of the nearest rows


class Shortlister:
    def __init__(self, entries: Entries, device: str) -> None:
        self._entries, self._gpu = entries, None
        self._coded = all(len(cache.codes) for cache in entries.caches)
        if device.startswith("cuda"):
            from veinray.index.gpu import GpuIndex

            self._gpu = GpuIndex(entries, device)

    def among_all(self, vectors: Array, count: int) -> list[Array]:
        if not self._gpu or min(count, len(self._entries)) > self._gpu.most_neighbours:
            return self._on_cpu(vectors, count)
        found = self._gpu.nearest(vectors, count)
        if not self._gpu.left_out:
            return found
        rows, rest = self._left_out
        return [np.r_[held, rows[places]] for held, places in zip(found, rest.among_all(vectors, count), strict=True)]

    def among(self, rows: Array) -> Nearest:
        """On the CPU, since FAISS ignores a selection on a GPU."""
        entries, kind = self._entries, self._entries.kind[Descriptor.name]
        if self._coded and len(rows) > EXACT_UP_TO:
            return partial(self._scan.nearest, allowed=self._scan.bitmap(rows) if len(rows) < len(entries) else None)
        if len(rows) * kind.itemsize <= _UNINDEXED_BYTES:
            return lambda vectors, count: [rows] * len(vectors)
        from veinray.index.flat import FlatIndex

        index = FlatIndex(lambda places: entries.fetch(Descriptor.name, rows[places]), len(rows), kind.shape[0])
        return lambda vectors, count: [rows[places] for places in index.nearest(vectors, count)]

    @cached_property
    def _left_out(self) -> tuple[Array, "Shortlister"]:
        """The rows that the GPU has no room for, and an index of them on the CPU."""
        caches = self._gpu.left_out if self._gpu else []
        return self._entries.rows_in(caches), Shortlister(Entries(caches, self._entries.kind), "cpu")

    @cached_property
    def _on_cpu(self) -> Nearest:
        return self.among(np.arange(len(self._entries)))

    @cached_property
    def _scan(self) -> "ScanIndex":
        from veinray.index.scan import ScanIndex

        caches = self._entries.caches
        return ScanIndex([cache.codes for cache in caches], [cache.rows for cache in caches])
