"""Changing who is in a gallery: erasure, renaming and merging."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from veinray.arrays import Array
from veinray.cluster.connection import remove_leftovers
from veinray.errors import GalleryError, UnknownSubjectError, UsageError
from veinray.gallery.compaction import drop_rows, rewrite
from veinray.gallery.context import Context
from veinray.gallery.sampling import FIT_CAP
from veinray.gallery.upkeep import settle
from veinray.results import Receipt
from veinray.store.erased import add_erased
from veinray.store.snapshot import Snapshot


def erase(context: Context, subjects: Sequence[str], samples: Sequence[str]) -> Receipt:
    """Commit the gallery without them, delete every file that it no longer needs, and commit that this is done."""
    store = context.store
    try:
        hashes = [bytes.fromhex(sample) for sample in samples]
    except ValueError as error:
        raise UsageError("a sample is named by the 32 hexadecimal digits that `veinray list` shows") from error
    if not (subjects or samples or store.snapshot().state.purging):
        raise UsageError("name the subjects or the samples to erase")
    store.snapshot()
    with store.writing("exclusive"):
        base = latest = store.snapshot()
        labels = store.labels(base)
        chosen, unknown = _choose(labels, subjects, hashes)
        # After an interrupted erasure its subjects are unknown already, and only their files remain.
        if unknown and (chosen.any() or not base.state.purging):
            if base.state.purging:
                finish_erasure(context)
            raise UnknownSubjectError(f"{store.folder.url} has no {unknown[0]}; nothing was erased")
        # A whitening fitted on few samples spans their descriptors, and could give them back.
        refit = bool(chosen.any()) and base.model.fitted_on < FIT_CAP
        if chosen.any():
            erased = add_erased(store.folder, base.state, labels["sample"].filter(chosen).to_pylist())
            state = replace(base.state, erased=erased, purging=True)
            draft = settle(
                context,
                Snapshot(base.version, drop_rows(store.folder, base.segments, chosen), state),
                "refit" if refit else "end",
            )
            latest = store.commit(base, draft, "erase", removed=int(chosen.sum()))
        deleted = len(base.files() - latest.files()) + finish_erasure(context)
        when = datetime.now(UTC).isoformat(timespec="seconds")
        return Receipt(list(subjects), int(chosen.sum()), refit, deleted, store.snapshot().version, when)


def finish_erasure(context: Context) -> int:
    """Delete what erased templates may be left in, and say how many files that was. It needs the exclusive lease."""
    store = context.store
    deleted, base = store.sweep(), store.snapshot()
    if left := store.present() - base.files():
        raise GalleryError(f"{store.folder / min(left)} was kept because the gallery is damaged; see `veinray check`")
    remove_leftovers()
    store.commit(base, replace(base, state=replace(base.state, purging=False)), "purge")
    return deleted


def rename(context: Context, old: str, new: str, merge: bool) -> int:
    store = context.store
    store.snapshot()
    if old == new:
        raise UsageError("the old and the new ID are the same")

    def relabel(table: pa.Table, part: Array) -> pa.Table:
        at = table.schema.get_field_index("subject")
        return table.set_column(at, table.field(at), pc.if_else(part, new, table["subject"]))

    with store.writing(), store.leases.hold("commit"):
        base = store.snapshot()
        labels = store.labels(base)
        chosen, unknown = _choose(labels, [old], [])
        if unknown:
            raise UnknownSubjectError(f"{store.folder.url} has no {unknown[0]}")
        if (taken := _choose(labels, [new], [])[0].any()) and not merge:
            raise UsageError(f"subject '{new}' exists; pass --merge to join the two, which cannot be undone")
        draft = settle(context, replace(base, segments=rewrite(store.folder, base.segments, chosen, relabel)))
        store.commit(base, draft, "merge" if taken else "rename")
        return int(chosen.sum())


def _choose(labels: pa.Table, subjects: Sequence[str], samples: Sequence[bytes]) -> tuple[Array, list[str]]:
    """Which rows are these subjects' or these samples, and which of them have no row."""
    by_subject = pc.is_in(labels["subject"], pa.array(subjects, pa.string()))
    chosen = pc.or_(by_subject, pc.is_in(labels["sample"], pa.array(samples, pa.binary())))
    found = labels.filter(chosen)
    present = {*found["subject"].to_pylist(), *found["sample"].to_pylist()}
    unknown = [f"subject '{subject}'" for subject in subjects if subject not in present]
    unknown += [f"sample {sample.hex()}" for sample in samples if sample not in present]
    return chosen.to_numpy(zero_copy_only=False).astype(bool), unknown
