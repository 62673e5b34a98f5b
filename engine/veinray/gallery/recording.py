"""Recording in the audit trail what was done, and for whom."""

import os
import pwd
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from veinray.results import Action, Identification
from veinray.store.store import Store
from veinray.store.trail import now

KEY: ContextVar[str | None] = ContextVar("key", default=None)  # the name of the key that the caller acts for


def record(
    store: Store,
    action: Action,
    version: int,
    subject: str | None = None,
    decision: str | None = None,
    other: str | None = None,
    key: str | None = None,
) -> None:
    """Only IDs that the gallery has may be given, since no erasure could be asked to remove any other."""
    key = key or KEY.get()
    store.recorder.add(now(), key, None if key else _user(), action, decision, subject, other, version)


def record_search(store: Store, action: Action, found: Identification, key: str | None = None) -> None:
    subject, other = (
        [c.subject for c in found.candidates[:2]] if found.decision == "ambiguous" else (found.subject, None)
    )
    record(store, action, found.gallery_version, subject, found.decision, other, key)


def record_many(
    store: Store, action: Action, version: int, entries: Collection[tuple[str | None, str | None, str | None]]
) -> None:
    """Each entry is a key's name, a subject and a decision."""
    if not entries or version < 0:
        return
    keys, subjects, decisions = map(_texts, zip(*entries, strict=True))
    keys, count = pc.fill_null(keys, pa.scalar(KEY.get(), pa.string())), len(entries)
    users = pc.if_else(pc.is_null(keys), _user(), pa.scalar(None, pa.string()))
    times, actions, versions = (pa.repeat(value, count) for value in (now(), action, version))
    store.recorder.add_columns([times, keys, users, actions, decisions, subjects, pa.nulls(count, "string"), versions])


def _texts(values: Iterable[str | None]) -> pa.Array:
    return pa.array(values, pa.string())


@cache
def _user() -> str:
    """By the process's owner, since anyone can set $USER."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"
