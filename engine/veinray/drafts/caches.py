"""Building the caches that searches read, in this process or on the workers."""

from collections.abc import Sequence
from typing import NoReturn

from veinray.drafts.context import Context
from veinray.errors import ClusterError, DamageError, GalleryError, SupersededError
from veinray.kernels.threads import cores, ordered_map
from veinray.search.opening import read_encoder, write_cache
from veinray.store.folder import CACHE
from veinray.store.segments import Segment
from veinray.store.snapshot import Snapshot
from veinray.workers.tasks import cache_batch

_MIN_ROWS_FOR_WORKERS = 20_000  # templates: a few seconds of work
_CACHED_PER_IMAGE = 100  # templates that can be encoded in the time that one image is extracted
_READER_PATIENCE = 10  # seconds that a reader waits for an erasure, before it does without stored caches


def missing_caches(context: Context, snapshot: Snapshot) -> list[Segment]:
    present = set(context.store.folder.names(CACHE))
    return [segment for segment in snapshot.segments if snapshot.cache_of(segment) not in present]


def build_caches(context: Context, snapshot: Snapshot, segments: Sequence[Segment], alone: bool = False) -> None:
    """With `alone`, in this process whatever their size: the workers are busy with something else."""
    if not segments:
        return
    folder = context.store.folder
    encoder, rows = read_encoder(folder, snapshot), sum(segment.rows for segment in segments)
    if alone or rows < _MIN_ROWS_FOR_WORKERS:
        list(ordered_map(lambda segment: write_cache(folder, snapshot, segment, encoder), segments, min(cores(), 4)))
        return
    needed, batches = [folder / snapshot.model.encoder], ([segment] for segment in segments)
    with (
        context.runtime.pool(snapshot.state.settings, rows // _CACHED_PER_IMAGE, needed, network=False) as workers,
        context.runtime.progress("Indexing", rows) as advance,
    ):
        for done in workers.map(cache_batch, batches, (folder.url, snapshot, encoder), _lost):
            advance(done)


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


def _lost(segment: Segment, cause: str) -> NoReturn:
    raise ClusterError(f"{segment.name} could not be indexed: {cause}")
