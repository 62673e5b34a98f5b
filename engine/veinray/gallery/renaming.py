"""Giving a subject another ID, which merges two subjects if it is in use."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from veinray.drafts.attributes import values_of, with_values
from veinray.drafts.compaction import rewrite
from veinray.drafts.context import Context
from veinray.drafts.preparation import prepare
from veinray.errors import UnknownSubjectError, UsageError
from veinray.gallery.recording import record
from veinray.gallery.spellings import Spellings
from veinray.index.cache import owner_keys
from veinray.inputs.capture import plain_spaces
from veinray.kernels.arrays import Array
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store

_LOG = logging.getLogger("veinray")


def rename(
    context: Context, spellings: Spellings, old: str, new: str, merge: bool, values: Mapping[str, str | None]
) -> int:
    store = context.store

    def relabel(table: pa.Table, part: Array) -> pa.Table:
        at = table.schema.get_field_index("subject")
        return table.set_column(at, table.field(at), pc.if_else(part, new, table["subject"]))

    with store.editing() as base:
        spell = spellings.speller()
        if old != new:
            old, new = spell(old), spell(new)
            new = plain_spaces(new) if old == new else new  # only the kind of space is being changed
        if old == new:
            raise UsageError("the old and the new ID are the same")
        found = store.labels.find(base.segments, subject=[old])
        if not len(found):
            raise UnknownSubjectError(f"{store.folder.url} has no subject '{old}'")
        if (taken := len(store.labels.find(base.segments, subject=[new]))) and not merge:
            raise UsageError(f"subject '{new}' exists; pass --merge to join the two, which cannot be undone")
        segments = rewrite(store.folder, base.segments, found["row"].to_numpy(), relabel)
        draft = _with_attributes_moved(store, replace(base, segments=segments), old, new)
        draft = with_values(store, draft, new, values) if values else draft
        latest = store.commit(base, prepare(context, draft), "merge" if taken else "rename")
        record(store, "rename", latest.version, new, "merged" if taken else "renamed", old)
        if values:
            record(store, "set", latest.version, new, "changed")
        store.recorder.flush()  # under the lease, since an erasure finds a subject's earlier IDs by this record
        return len(found)


def _with_attributes_moved(store: Store, draft: Snapshot, old: str, new: str) -> Snapshot:
    """Where both subjects have an attribute, `new` keeps its value."""
    moved, kept = (values_of(store, draft, [subject])[subject] for subject in (old, new))
    if not moved:
        return draft
    if differing := sorted(name for name in moved.keys() & kept.keys() if moved[name] != kept[name]):
        _LOG.warning("The two subjects differ in %s; the one that remains keeps its own.", ", ".join(differing))
    draft = with_values(store, draft, new, moved | kept)
    return replace(draft, state=store.attributes.without(draft.state, owner_keys([old])))
