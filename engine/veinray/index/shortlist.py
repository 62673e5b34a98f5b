"""Choosing the index that shortlists a shard's rows, or some of them."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from veinray.index.cache import Entries
from veinray.index.flat import EXACT_UP_TO, FlatIndex
from veinray.index.gpu import MOST_NEIGHBOURS, GpuIndex, rows_in
from veinray.index.scan import ScanIndex
from veinray.kernels.arrays import Array
from veinray.stages.descriptor import Descriptor

Nearest = Callable[[Array, int], list[Array]]  # for each vector, at least so many of the nearest rows


class Shortlister:
    def __init__(self, entries: Entries, device: str) -> None:
        self._entries = entries
        self._coded = all(len(cache.codes) for cache in entries.caches)
        self._gpu = GpuIndex(entries, device) if device.startswith("cuda") else None

    def among_all(self, vectors: Array, count: int) -> list[Array]:
        if not self._gpu or min(count, len(self._entries)) > MOST_NEIGHBOURS:
            return self._on_cpu(vectors, count)
        found = self._gpu.nearest(vectors, count)
        if not self._gpu.left_out:
            return found
        rows, rest = self._left_out
        return [np.r_[held, rows[places]] for held, places in zip(found, rest.among_all(vectors, count), strict=True)]

    def among(self, rows: Array) -> Nearest:
        """On the CPU, since FAISS ignores a selection on a GPU."""
        if self._coded and len(rows) > EXACT_UP_TO:
            allowed = self._scan.bitmap(rows) if len(rows) < len(self._entries) else None
            return partial(self._scan.nearest, allowed=allowed)
        if not len(rows):
            return lambda vectors, count: [rows] * len(vectors)
        entries = self._entries
        dimensions = entries.kind[Descriptor.name].shape[0]
        index = FlatIndex(lambda places: entries.fetch(Descriptor.name, rows[places]), len(rows), dimensions)
        return lambda vectors, count: [rows[places] for places in index.nearest(vectors, count)]

    @cached_property
    def _left_out(self) -> tuple[Array, "Shortlister"]:
        """The rows that the GPU has no room for, and an index of them on the CPU."""
        caches = self._gpu.left_out if self._gpu else []
        return rows_in(self._entries, caches), Shortlister(Entries(caches, self._entries.kind), "cpu")

    @cached_property
    def _on_cpu(self) -> Nearest:
        return self.among(np.arange(len(self._entries)))

    @cached_property
    def _scan(self) -> ScanIndex:
        caches = self._entries.caches
        return ScanIndex([cache.codes for cache in caches], [cache.rows for cache in caches])
