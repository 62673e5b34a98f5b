"""Remembering erased images by keyed hashes, so that an old manifest or another gallery does not bring them back."""

import hmac
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from veinray.store.folder import ERASED, Folder
from veinray.store.snapshot import State

_EVENT = np.dtype([("hash", "V16"), ("time", "<i8"), ("erased", "?")])


class Event(NamedTuple):
    """The last erasure or restoration of an image. Of two events, the greater counts."""

    time: int  # microseconds since 1970
    erased: bool


def erased_hash(key: str, sample: bytes) -> bytes:
    return hmac.digest(bytes.fromhex(key), sample, "sha256")[:16]


def read_erased(folder: Folder, state: State) -> bytes:
    """The hashes of all images that were ever erased, 16 bytes each."""
    return folder.read_checked(state.erased) if state.erased else b""


def erased_set(folder: Folder, state: State) -> set[bytes]:
    return set(np.frombuffer(read_erased(folder, state), "V16").tolist())


def read_events(folder: Folder, state: State) -> dict[bytes, Event]:
    """By hash. Format 1 recorded none."""
    stored = np.frombuffer(folder.read_checked(state.erasure_times) if state.erasure_times else b"", _EVENT)
    return {hashed: Event(when, erased) for hashed, when, erased in stored.tolist()}


def with_events(folder: Folder, state: State, events: Mapping[bytes, Event]) -> State:
    """`state` with those of the events that are later than its own. It is the same one if none is."""
    own = read_events(folder, state)
    if not (later := {hashed: event for hashed, event in events.items() if hashed not in own or own[hashed] < event}):
        return state
    times = np.array([(hashed, *event) for hashed, event in sorted((own | later).items())], _EVENT)
    hashes = b"".join(sorted(erased_set(folder, state) | set(later)))
    return replace(
        state, erased=folder.add(ERASED, ".bin", hashes), erasure_times=folder.add(ERASED, ".times", times.tobytes())
    )


def with_erased(folder: Folder, state: State, samples: Iterable[bytes]) -> State:
    now = Event(_now(folder, state), True)
    return with_events(folder, state, {erased_hash(state.key, sample): now for sample in samples})


def with_restored(folder: Folder, state: State, samples: Iterable[bytes]) -> State:
    """For samples that are being enrolled. Those that were never erased leave no record."""
    if not (erased := erased_set(folder, state)):
        return state
    now, hashes = Event(_now(folder, state), False), (erased_hash(k, s) for s in samples for k in state.keys)
    return with_events(folder, state, dict.fromkeys(erased.intersection(hashes), now))


def _now(folder: Folder, state: State) -> int:
    """After all that the gallery knows of, even if some of that came from a clock that is ahead."""
    return max([time.time_ns() // 1000, *(event.time + 1 for event in read_events(folder, state).values())])
