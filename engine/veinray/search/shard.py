"""One part of a gallery, and each stage of the cascade over it. Every method takes a batch of probes."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from veinray.decision.calibration import Calibration
from veinray.index.cache import Entries, SegmentCache
from veinray.index.encoder import VECTOR_DEVIATION, entry_type
from veinray.index.shortlist import EXACT_UP_TO, FlatIndex, ScanIndex
from veinray.kernels.arrays import Array, kernel
from veinray.settings import Settings
from veinray.stages.alignment import align
from veinray.stages.wspm import wspm

if TYPE_CHECKING:
    import torch

# A template that has been compared with a probe. `parts` are the descriptor, superpixel and ridge scores.
SCORED = np.dtype([("shard", "i4"), ("row", "i8"), ("owner", "u8"), ("parts", "f4", 3)])
_CHUNK = 2048


class Shard:
    def __init__(
        self, caches: Sequence[SegmentCache], settings: Settings, number: int = 0, device: "str | torch.device" = "cpu"
    ) -> None:
        self.entries = Entries(caches, entry_type(settings))
        self.owners = np.concatenate([cache.owners for cache in caches])
        self._settings, self._number, self._device = settings, number, device

    @cached_property
    def _index(self) -> FlatIndex | ScanIndex:
        caches, gpu = self.entries.caches, str(self._device).startswith("cuda")
        if self._settings.descriptor.whitened and len(self.entries) > EXACT_UP_TO and not gpu:
            return ScanIndex([cache.codes for cache in caches], [cache.rows for cache in caches])
        dimensions = self.entries.kind["vector"].shape[0]
        return FlatIndex(partial(self.entries.fetch, "vector"), len(self.entries), dimensions, gpu)

    @cached_property
    def _by_owner(self) -> tuple[Array, Array]:
        order = np.argsort(self.owners)
        return self.owners[order], order

    def rows_of(self, owners: Array) -> Array:
        keys, order = self._by_owner
        spans = zip(keys.searchsorted(owners), keys.searchsorted(owners, "right"), strict=True)
        return np.sort(np.concatenate([order[:0], *(order[start:end] for start, end in spans)]))

    def shortlist(self, probes: Array, length: int, left_out: Array | None) -> list[Array]:
        """The templates with the nearest descriptors, with their first two parts. `left_out` is an owner a probe."""
        own = 0 if left_out is None else max(len(self.rows_of(left_out[at : at + 1])) for at in range(len(probes)))
        lists = []
        for at, rows in enumerate(self._index.nearest(probes["vector"], length + own)):
            scored = self._begin(probes[at], rows if left_out is None else rows[self.owners[rows] != left_out[at]])
            lists.append(self._add_superpixels(probes[at], nearest(scored, length)))
        return lists

    def align(self, probes: Array, lists: list[Array]) -> list[Array]:
        """Those of the listed templates that are here, with their third part."""
        return [self._add_ridges(probe, self._own(scored)) for probe, scored in zip(probes, lists, strict=True)]

    def complete(self, probes: Array, owners: list[Array], done: list[Array]) -> list[Array]:
        """These owners' templates, other than those done, through every stage."""
        return [
            self.compare(probe, np.setdiff1d(self.rows_of(keys), self._own(scored)["row"], assume_unique=True))
            for probe, keys, scored in zip(probes, owners, done, strict=True)
        ]

    def everything(self, probes: Array, calibration: Calibration, keep: int, left_out: Array | None) -> list[Array]:
        """The best template of each of the `keep` best owners, with no shortlist."""
        lists = []
        for at, probe in enumerate(probes):
            best = np.empty(0, SCORED)
            rows = np.arange(len(self.entries)) if left_out is None else np.flatnonzero(self.owners != left_out[at])
            for start in range(0, len(rows), _CHUNK):
                scored = np.concatenate([best, self.compare(probe, rows[start : start + _CHUNK])])
                best = best_by_owner(scored, calibration.fuse(scored["parts"]))[:keep]
            lists.append(best)
        return lists

    def describe(self, scored: Array) -> list[tuple[int, str, str | None, str]]:
        """For each listed template that is here: its place in the list, its subject, its instance and its sample."""
        places = np.flatnonzero(scored["shard"] == self._number)
        described = []
        for place, home, row in zip(places.tolist(), *self.entries.locate(scored["row"][places]), strict=True):
            subject, instance, sample = (
                column[int(row)].as_py() for column in self.entries.caches[home].labels.columns
            )
            described.append((place, subject, instance, sample.hex()))
        return described

    def ridges(self, scored: Array) -> Array:
        """The ridge maps of the listed templates that are here."""
        return self.entries.fetch("ridges", self._own(scored)["row"])

    def compare(self, probe: Array, rows: Array) -> Array:
        """One probe against these rows, through every stage."""
        return self._add_ridges(probe, self._add_superpixels(probe, self._begin(probe, rows)))

    def _own(self, scored: Array) -> Array:
        return scored[scored["shard"] == self._number]

    def _begin(self, probe: Array, rows: Array) -> Array:
        scored = np.zeros(len(rows), SCORED)
        scored["shard"], scored["row"], scored["owner"] = self._number, rows, self.owners[rows]
        vectors = self.entries.fetch("vector", rows)
        if vectors.dtype == np.int8:
            products = _products(vectors, np.array(probe["vector"]))
            scored["parts"][:, 0] = products / (vectors.shape[1] * VECTOR_DEVIATION**2)
        else:
            scored["parts"][:, 0] = np.einsum("nd,d->n", vectors.astype(np.float32), probe["vector"].astype(np.float32))
        return scored

    def _add_superpixels(self, probe: Array, scored: Array) -> Array:
        pyramids = self.entries.fetch("pyramid", scored["row"])
        scored["parts"][:, 1] = wspm(probe["pyramid"], pyramids, self._settings.superpixels, self._device)
        return scored

    def _add_ridges(self, probe: Array, scored: Array) -> Array:
        if self._settings.ridges and len(scored):
            maps = self.entries.fetch("ridges", scored["row"])
            scored["parts"][:, 2] = align(probe["ridges"], maps, self._settings.modality)[0]
        return scored


def nearest(scored: Array, count: int) -> Array:
    """The best by descriptor. Ties go by owner, which does not depend on how the gallery is sharded."""
    return scored[np.lexsort((scored["owner"], -scored["parts"][:, 0]))[:count]]


def best_by_owner(scored: Array, scores: Array, each: int = 1) -> Array:
    """Each owner's best few, best first."""
    grouped = np.lexsort((-scores, scored["owner"]))
    owners = scored["owner"][grouped]
    kept = grouped[np.arange(len(owners)) - owners.searchsorted(owners) < each]
    return scored[kept[np.argsort(-scores[kept], kind="stable")]]


@kernel
def _products(vectors: Array, probe: Array) -> Array:
    """In integers, so that a score is the same whatever else is in the list."""
    products = np.empty(len(vectors), np.int32)
    for row in range(len(vectors)):
        total = np.int32(0)
        for at in range(len(probe)):
            total = np.int32(total + np.int32(vectors[row, at]) * np.int32(probe[at]))
        products[row] = total
    return products
