"""Opening shards from a gallery's caches, and building the caches that are missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import pyarrow as pa

from veinray.errors import CacheError
from veinray.index.cache import SegmentCache, build_cache
from veinray.index.encoder import Encoder
from veinray.io import files
from veinray.kernels.arrays import Array
from veinray.search.shard import Shard
from veinray.stages.catalogue import entry_type, template_type
from veinray.store.folder import Folder
from veinray.store.segments import Segment, read_segment, templates_of
from veinray.store.snapshot import Snapshot


@dataclass(frozen=True)
class ShardPlan:
    """Which segments of which version a shard holds."""

    url: str
    snapshot: Snapshot  # with only those segments
    number: int = 0
    unwritten: frozenset[str] = frozenset()  # caches that the shard builds for itself, in files with no name

    @staticmethod
    def of(folder: Folder, snapshot: Snapshot, segments: Sequence[Segment], number: int = 0) -> "ShardPlan":
        unwritten = folder.unwritten and folder.unwritten.intersection(map(snapshot.cache_of, segments))
        return ShardPlan(folder.url, replace(snapshot, segments=tuple(segments)), number, unwritten)


class ShardOpener:
    """Keeps the last shard open. A new plan reuses the caches that it shares with the old one and drops the rest."""

    def __init__(self, device: str = "cpu") -> None:
        self._device = device
        self._caches: dict[str, SegmentCache] = {}
        self._open: tuple[ShardPlan, Shard] | None = None

    def open(self, plan: ShardPlan) -> Shard:
        if (opened := self._open) and opened[0] == plan:
            return opened[1]
        folder, snapshot, known = Folder(plan.url), plan.snapshot, self._caches
        encoder = cache(lambda: read_encoder(folder, snapshot))

        def load(segment: Segment, name: str) -> pa.Buffer:
            if name in plan.unwritten:
                return files.mapped_copy(_cache_data(folder, snapshot, segment, encoder()))
            try:
                return folder.map(name)
            except FileNotFoundError as error:
                raise CacheError(segment.name) from error

        kind, caches = entry_type(snapshot.state.settings), {}
        for segment in snapshot.segments:
            name = snapshot.cache_of(segment)
            caches[name] = known.get(name) or SegmentCache(segment.name, load(segment, name), segment.rows, kind)
        shard = Shard(list(caches.values()), snapshot.state.settings, plan.number, self._device)
        self._caches, self._open = caches, (plan, shard)
        return shard

    def forget(self) -> None:
        self._caches, self._open = {}, None


def open_shard(folder: Folder, snapshot: Snapshot, segments: Sequence[Segment]) -> Shard:
    """These of a version's segments, in this process."""
    return ShardOpener().open(ShardPlan.of(folder, snapshot, segments))


def read_encoder(folder: Folder, snapshot: Snapshot) -> Encoder:
    return Encoder.from_bytes(folder.read_checked(snapshot.model.encoder), snapshot.state.settings)


class CacheWriter:
    """Writes caches for a version's encoder. It is small until its first use, so it can be sent to workers."""

    def __init__(self, url: str, snapshot: Snapshot) -> None:
        self.folder, self.snapshot = Folder(url), replace(snapshot, segments=())

    @cached_property
    def encoder(self) -> Encoder:
        return read_encoder(self.folder, self.snapshot)

    def __call__(self, segment: Segment) -> None:
        self._write(segment, _cache_data(self.folder, self.snapshot, segment, self.encoder))

    def write_from(self, segment: Segment, labels: pa.Table, templates: Array) -> None:
        self._write(segment, build_cache(labels, self.encoder.encode(templates)))

    def _write(self, segment: Segment, data: bytes) -> None:
        self.folder.write(self.snapshot.cache_of(segment), data, durable=False)


def _cache_data(folder: Folder, snapshot: Snapshot, segment: Segment, encoder: Encoder) -> bytes:
    table = read_segment(folder, segment)
    return build_cache(table, encoder.encode(templates_of(table, template_type(snapshot.state.settings))))
