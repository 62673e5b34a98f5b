"""Verifying a gallery's checksums and counts, and rebuilding damaged caches."""

import numpy as np
import pyarrow.compute as pc

from veinray.drafts.caches import repair_caches
from veinray.drafts.context import Context
from veinray.errors import CacheError, DamageError, SupersededError
from veinray.results import CheckReport
from veinray.search.opening import open_shard
from veinray.store.folder import Folder
from veinray.store.keys import stored_keys
from veinray.store.segments import Segment
from veinray.store.snapshot import Snapshot


def check(context: Context) -> CheckReport:
    try:
        return context.store.read(lambda snapshot: _check(context, snapshot))
    except DamageError as error:
        return CheckReport(False, [str(error)], [], 0)


def _check(context: Context, snapshot: Snapshot) -> CheckReport:
    store, state = context.store, snapshot.state
    problems, stale = [], []
    records = [*(segment.name for segment in snapshot.segments), state.model and state.model.encoder, *state.records()]
    with context.runtime.progress("Checking", len(records) + len(snapshot.segments)) as advance:
        for name in records:
            try:
                if name:
                    store.folder.read_checked(name)
            except DamageError as error:
                hint = ", or run `veinray index --refit`" if state.model and name == state.model.encoder else ""
                problems.append(f"{error}{hint}")
            advance(1)
        for segment in snapshot.segments:
            if not _cache_is_whole(store.folder, snapshot, segment):
                stale.append(segment)
            advance(1)
    if (problems or stale) and store.snapshot().version != snapshot.version:
        raise SupersededError
    if not problems:
        labels = store.labels.all(snapshot.segments)
        for column, count in (("subject", state.subjects), ("sample", state.templates)):
            if (found := pc.count_distinct(labels[column]).as_py()) != count:
                problems.append(f"{store.folder.url} holds {found} different {column}s, and its log counts {count}")
        list(store.log.history(snapshot))
        if absent := len(np.unique(store.attributes.absent(state, labels["subject"]))):
            problems.append(
                f"{store.folder.url} holds attributes of {absent} absent subjects; any erasure removes them"
            )
    # A cache is no part of the record, so a read-only backup that has none is still whole.
    repaired = stale and not problems and repair_caches(context, snapshot, stale)
    rebuilt = [snapshot.cache_of(segment) for segment in stale] if repaired else []
    for read in (lambda: stored_keys(store), lambda: sum(map(len, store.recorder.trail.read()))):
        try:
            read()
        except DamageError as error:
            problems.append(str(error))
    if state.purging:
        problems.append(f"an erasure has not finished; run `veinray erase {store.folder.url}` to finish it")
    return CheckReport(not problems, problems, rebuilt, len(snapshot.files()))


def _cache_is_whole(folder: Folder, snapshot: Snapshot, segment: Segment) -> bool:
    """It looks through a new `Folder`, so that a cache which this process built for itself does not count."""
    try:
        open_shard(Folder(folder.url), snapshot, [segment]).entries.whole(np.arange(segment.rows))
    except CacheError:
        return False
    return True
