"""Building the caches that searches read, in this process or on the workers."""

from collections.abc import Sequence

from veinray.drafts.context import Context
from veinray.drafts.spreading import OnWorkers
from veinray.errors import DamageError, GalleryError, SupersededError
from veinray.search.opening import CacheWriter
from veinray.store.folder import CACHE
from veinray.store.segments import Segment
from veinray.store.snapshot import Snapshot

_READER_PATIENCE = 10  # seconds that a reader waits for an erasure, before it does without stored caches


def missing_caches(context: Context, snapshot: Snapshot) -> list[Segment]:
    present = set(context.store.folder.names(CACHE))
    return [segment for segment in snapshot.segments if snapshot.cache_of(segment) not in present]


def build_caches(context: Context, snapshot: Snapshot, segments: Sequence[Segment], alone: bool = False) -> None:
    """With `alone`, no workers are started, whatever their size."""
    spread = OnWorkers(context, snapshot, "Indexing segments", may_start=not alone)
    list(spread(CacheWriter(context.store.folder.url, snapshot), segments, sum(segment.rows for segment in segments)))


def repair_caches(context: Context, snapshot: Snapshot, segments: Sequence[Segment], alone: bool = False) -> bool:
    """Build caches of a committed version for a reader. False if the gallery is read-only, full or busy."""
    store = context.store
    try:
        # Under a lease, so that no erasure can fall between reading a segment and writing its cache.
        with store.leases.hold("write", _READER_PATIENCE):
            if store.snapshot() != snapshot:
                raise SupersededError
            build_caches(context, snapshot, segments, alone)
    except (DamageError, SupersededError):
        raise
    except GalleryError:
        return False
    return True
