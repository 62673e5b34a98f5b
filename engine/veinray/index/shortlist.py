"""Choosing the index that shortlists a shard's rows, or some of them."""

from collections.abc import Callable
from functools import cached_property, partial

from veinray.index.cache import Entries
from veinray.index.flat import EXACT_UP_TO, FlatIndex
from veinray.index.scan import ScanIndex
from veinray.kernels.arrays import Array
from veinray.stages.descriptor import Descriptor

Nearest = Callable[[Array, int], list[Array]]  # for each vector, at least so many of the nearest rows


class Shortlister:
    def __init__(self, entries: Entries, device: str) -> None:
        self._entries, self._gpu = entries, device.startswith("cuda")
        self._coded = all(len(cache.codes) for cache in entries.caches)

    @cached_property
    def among_all(self) -> Nearest:
        if self._coded and len(self._entries) > EXACT_UP_TO and not self._gpu:
            return self._scan.nearest
        return self._flat(lambda places: places, len(self._entries), self._gpu).nearest

    def among(self, rows: Array) -> Nearest:
        """On the CPU, since FAISS ignores a selection on a GPU."""
        if self._coded and len(rows) > EXACT_UP_TO:
            return partial(self._scan.nearest, allowed=self._scan.bitmap(rows))
        if not len(rows):
            return lambda vectors, count: [rows] * len(vectors)
        index = self._flat(rows.__getitem__, len(rows), gpu=False)
        return lambda vectors, count: [rows[places] for places in index.nearest(vectors, count)]

    @cached_property
    def _scan(self) -> ScanIndex:
        caches = self._entries.caches
        return ScanIndex([cache.codes for cache in caches], [cache.rows for cache in caches])

    def _flat(self, rows_at: Callable[[Array], Array], count: int, gpu: bool) -> FlatIndex:
        entries = self._entries
        dimensions = entries.kind[Descriptor.name].shape[0]
        return FlatIndex(lambda places: entries.fetch(Descriptor.name, rows_at(places)), count, dimensions, gpu)
