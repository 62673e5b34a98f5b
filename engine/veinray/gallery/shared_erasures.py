"""What two galleries together know of erasures. Images are matched by their pixels' hashes, never by an ID."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.kernels.arrays import Array
from veinray.store.erased import Event, erased_hash, erased_set, read_events, with_events
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store


@dataclass(frozen=True)
class Side:
    """One version of one of the galleries."""

    store: Store
    snapshot: Snapshot
    labels: pa.Table

    @staticmethod
    def of(store: Store, snapshot: Snapshot) -> "Side":
        return Side(store, snapshot, store.labels.all(snapshot.segments))


class SharedErasures:
    def __init__(self, target: Side, source: Side) -> None:
        self._target, own, theirs = target, _events(target), _events(source)
        self._news = {hashed: event for hashed, event in theirs.items() if hashed not in own or own[hashed] < event}
        self._events = own | self._news
        self._keys = tuple(dict.fromkeys(target.snapshot.state.keys + (source.snapshot.state.keys if theirs else ())))

    def erased(self, labels: pa.Table) -> Array:
        """Which of these rows' images were erased in either gallery, and not restored in either since."""
        if not self._events:
            return np.zeros(len(labels), bool)

        def last(sample: bytes) -> Event:
            hashes = (erased_hash(key, sample) for key in self._keys)
            return max(self._events.get(hashed, Event(0, False)) for hashed in hashes)

        return np.array([last(sample).erased for sample in labels["sample"].to_pylist()], bool)

    def learnt(self, state: State) -> State:
        """The target's state with the source's erasures, so that it too rejects those images from now on."""
        return with_events(self._target.store.folder, replace(state, merged_keys=self._keys[1:]), self._news)


def _events(side: Side) -> dict[bytes, Event]:
    """Format 1 kept no times, so its erasures count as late as they can be, and its restorations by their rows."""
    folder, state = side.store.folder, side.snapshot.state
    events = read_events(folder, state)
    if not (untimed := erased_set(folder, state) - set(events)):
        return events
    last = max(done.time for done in side.store.log.history(side.snapshot) if done.operation == "erase")
    events |= dict.fromkeys(untimed, Event(int(datetime.fromisoformat(last).timestamp()) * 10**6, True))
    times = pc.cast(side.labels["extracted_at"], pa.int64()).to_pylist()
    for sample, when in zip(side.labels["sample"].to_pylist(), times, strict=True):
        if (hashed := erased_hash(state.key, sample)) in untimed:
            events[hashed] = Event(when, False)
    return events
