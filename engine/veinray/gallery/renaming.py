"""Giving a subject another ID, which merges two subjects if it is in use."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from veinray.drafts.compaction import rewrite
from veinray.drafts.context import Context
from veinray.drafts.preparation import prepare
from veinray.errors import UnknownSubjectError, UsageError
from veinray.gallery.spellings import Spellings
from veinray.inputs.capture import plain_spaces
from veinray.kernels.arrays import Array


def rename(context: Context, spellings: Spellings, old: str, new: str, merge: bool) -> int:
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
        store.commit(base, prepare(context, replace(base, segments=segments)), "merge" if taken else "rename")
        return len(found)
