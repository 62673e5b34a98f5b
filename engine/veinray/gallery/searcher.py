"""Keeping the gallery's latest version open for searches, and rebuilding its caches when they are damaged."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from veinray.cluster.connection import connect
from veinray.drafts.caches import missing_caches, repair_caches
from veinray.drafts.context import Context
from veinray.errors import CacheError, GalleryError, SupersededError
from veinray.gallery.subsets import Matching
from veinray.index.encoder import Encoder
from veinray.search.cascade import Cascade
from veinray.search.opening import ShardOpener, ShardPlan, open_shard, read_encoder
from veinray.search.shard import Shard
from veinray.search.shards import OneShard, Shards
from veinray.store.attributes import Conditions
from veinray.store.folder import Folder
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store

if TYPE_CHECKING:
    from veinray.cluster.shards import ShardActors

_T = TypeVar("_T")
_PARTS_KEPT = 1024  # each is a few numbers


@dataclass(frozen=True)
class OpenVersion:
    """A version that has templates, ready to be searched."""

    snapshot: Snapshot
    encoder: Encoder
    cascade: Cascade
    _parts: dict[Conditions, "OpenVersion | None"] = field(default_factory=dict, init=False, compare=False)

    def within(self, store: Store, conditions: Conditions) -> "OpenVersion | None":
        """As if it had only the subjects who meet the conditions; None if nobody does."""
        if not conditions:
            return self
        with suppress(KeyError):
            return self._parts[conditions]
        subset = Matching(store.folder.url, self.snapshot.state.attributes, conditions, store.attributes)
        cascade = self.cascade.within(subset, subjects) if (subjects := len(subset.owners())) else None
        if len(self._parts) >= _PARTS_KEPT:
            self._parts.clear()
        self._parts[conditions] = part = replace(self, cascade=cascade) if cascade and cascade.templates else None
        return part

    @staticmethod
    def of(snapshot: Snapshot, encoder: Encoder, shards: Shards) -> "OpenVersion":
        state = snapshot.state
        return OpenVersion(
            snapshot,
            encoder,
            Cascade(shards, state.settings, snapshot.model.calibration, state.subjects, state.templates),
        )

    @staticmethod
    def local(folder: Folder, snapshot: Snapshot) -> tuple["OpenVersion", Shard]:
        """Open a version, committed or not, in this process. Returns its one shard too."""
        shard = open_shard(folder, snapshot, snapshot.segments)
        return OpenVersion.of(snapshot, read_encoder(folder, snapshot), OneShard(shard)), shard


class Searcher:
    def __init__(self, context: Context) -> None:
        self._context, self.store = context, context.store
        self._opener = ShardOpener(context.runtime.compute.local_device)
        self._actors: ShardActors | None = None
        self._opened: OpenVersion | None = None
        self._lock = threading.Lock()

    def run(self, search: Callable[[OpenVersion], _T], empty: Callable[[Snapshot], _T]) -> _T:
        """`search` on the latest version, or `empty` if that has no templates."""
        rebuilt: list[tuple[int, str]] = []

        def attempt(snapshot: Snapshot) -> _T:
            if not snapshot.segments:
                self.close()
                return empty(snapshot)
            while True:
                try:
                    return search(self._open(snapshot))
                except CacheError as error:
                    if rebuilt.count(fault := (snapshot.version, error.args[0])) > 2:
                        raise GalleryError(
                            f"the cache of {fault[1]} is damaged again as soon as it is rebuilt"
                        ) from error
                    rebuilt.append(fault)
                    self._rebuild(snapshot, fault[1])

        return self.store.read(attempt)

    def close(self) -> None:
        """Release all templates, here and on the cluster."""
        with self._lock:
            self._opened = None
            self._opener.forget()
            if self._actors:
                self._actors.close()

    def _open(self, snapshot: Snapshot) -> OpenVersion:
        with self._lock:
            old, folder = self._opened, self.store.folder
            if old and old.snapshot is snapshot:
                return old
            same = old and old.snapshot.model.encoder == snapshot.model.encoder
            encoder = old.encoder if old and same else read_encoder(folder, snapshot)
            self._opened = OpenVersion.of(snapshot, encoder, self._shards(folder, snapshot))
            return self._opened

    def _shards(self, folder: Folder, snapshot: Snapshot) -> Shards:
        compute = self._context.runtime.compute
        if not compute.sharded:
            return OneShard(self._opener.open(ShardPlan.of(folder, snapshot, snapshot.segments)))
        connect(compute.address)
        from veinray.cluster.shards import ShardActors

        self._actors = self._actors or ShardActors(compute)
        return self._actors.over(folder, snapshot)

    def _rebuild(self, snapshot: Snapshot, damaged: str) -> None:
        """Store new caches. Where that cannot be done, the shards build their own when they are next opened."""
        store = self.store
        if store.snapshot() != snapshot:
            raise SupersededError
        segments = {*missing_caches(self._context, snapshot), *(s for s in snapshot.segments if s.name == damaged)}
        stored = repair_caches(self._context, snapshot, list(segments), alone=True)
        with self._lock:
            if not stored:
                store.folder.unwritten = store.folder.unwritten.union(map(snapshot.cache_of, segments))
            self._opened = None
            self._opener.forget()
