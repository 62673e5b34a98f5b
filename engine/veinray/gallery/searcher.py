"""Keeping a searchable view of the gallery's latest version, and rebuilding its caches when they are damaged."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from veinray.cluster.connection import connect
from veinray.drafts.caches import build_caches, missing_caches
from veinray.drafts.context import Context
from veinray.errors import CacheError, GalleryError, SupersededError
from veinray.index.encoder import Encoder
from veinray.search.cascade import Cascade
from veinray.search.opening import ShardOpener, ShardPlan, open_shard, read_encoder
from veinray.search.shard import Shard
from veinray.search.shards import OneShard, Shards
from veinray.store.folder import Folder
from veinray.store.snapshot import Snapshot

if TYPE_CHECKING:
    from veinray.cluster.shards import ShardActors

_T = TypeVar("_T")


@dataclass(frozen=True)
class OpenVersion:
    """One version that has something in it."""

    snapshot: Snapshot
    encoder: Encoder
    cascade: Cascade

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
        """Of a version that need not be committed, and its one shard."""
        shard = open_shard(folder, snapshot, snapshot.segments)
        return OpenVersion.of(snapshot, read_encoder(folder, snapshot), OneShard(shard)), shard


class Searcher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._opener = ShardOpener(context.runtime.compute.local_device)
        self._actors: ShardActors | None = None
        self._view: OpenVersion | None = None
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
                    return search(self._view_of(snapshot))
                except CacheError as error:
                    if rebuilt.count(fault := (snapshot.version, error.args[0])) > 2:
                        raise GalleryError(
                            f"the cache of {fault[1]} is damaged again as soon as it is rebuilt"
                        ) from error
                    rebuilt.append(fault)
                    self._rebuild(snapshot, fault[1])

        return self._context.store.read(attempt)

    def close(self) -> None:
        """Let go of all templates, here and on the cluster."""
        with self._lock:
            self._view = None
            self._opener.forget()
            if self._actors:
                self._actors.close()

    def _view_of(self, snapshot: Snapshot) -> OpenVersion:
        with self._lock:
            old, folder = self._view, self._context.store.folder
            if old and old.snapshot is snapshot:
                return old
            same = old and old.snapshot.model.encoder == snapshot.model.encoder
            encoder = old.encoder if old and same else read_encoder(folder, snapshot)
            self._view = OpenVersion.of(snapshot, encoder, self._shards(folder.url, snapshot))
            return self._view

    def _shards(self, url: str, snapshot: Snapshot) -> Shards:
        compute = self._context.runtime.compute
        if not compute.sharded:
            return OneShard(self._opener.open(ShardPlan(url, snapshot)))
        connect(compute.address)
        from veinray.cluster.shards import ShardActors

        self._actors = self._actors or ShardActors(compute)
        return self._actors.over(url, snapshot)

    def _rebuild(self, snapshot: Snapshot, damaged: str) -> None:
        """Under a lease, so that no erasure can fall between reading a segment and writing its cache."""
        store = self._context.store
        if store.snapshot().version != snapshot.version:
            raise SupersededError
        with store.leases.hold("write"):
            segments = {*missing_caches(self._context, snapshot), *(s for s in snapshot.segments if s.name == damaged)}
            build_caches(self._context, snapshot, list(segments), alone=True)
        with self._lock:
            self._view = None
            self._opener.forget()
