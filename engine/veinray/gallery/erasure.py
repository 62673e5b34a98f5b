"""Removing subjects or samples from every file of a gallery."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.drafts.compaction import drop_rows
from veinray.drafts.context import Context
from veinray.drafts.preparation import prepare
from veinray.drafts.sampling import FIT_CAP
from veinray.errors import GalleryError, UnknownSubjectError, UsageError
from veinray.gallery.auditing import forget_erased
from veinray.gallery.recording import record_many
from veinray.gallery.spellings import Spellings
from veinray.index.cache import owner_keys
from veinray.io.scratch import remove_leftovers
from veinray.results import Receipt
from veinray.store.erased import with_erased
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store


def check_choice(subjects: Sequence[str], samples: Sequence[str]) -> None:
    if subjects and samples:
        raise UsageError(
            "name either subjects, which erases all their samples, or single samples, not both; nothing was erased"
        )


def erase(context: Context, spellings: Spellings, subjects: Sequence[str], samples: Sequence[str]) -> Receipt:
    """Commit the gallery without them, delete every file that it no longer needs, and commit that this is done."""
    store = context.store
    check_choice(subjects, samples)
    try:
        hashes = [bytes.fromhex(sample) for sample in samples]
    except ValueError as error:
        raise UsageError("a sample is named by the 32 hexadecimal digits that `veinray list` shows") from error
    if not (subjects or samples or store.snapshot().state.purging):
        raise UsageError("name the subjects or the samples to erase")
    with store.editing("exclusive") as base:
        # An interrupted erasure is finished by running it again, which must not reach a look-alike of its subject.
        subjects = [*dict.fromkeys(subjects if base.state.purging else map(spellings.speller(), subjects))]
        found, unknown = _choose(store, base, subjects, hashes)
        # After an interrupted erasure its subjects are unknown already, and only their files remain.
        if unknown and (len(found) or not base.state.purging):
            if base.state.purging:
                finish_erasure(context)
            raise UnknownSubjectError(f"{store.folder.url} has no {unknown[0]}; nothing was erased")
        latest, refit = base, len(found) > 0 and _needs_refit(base)
        if len(found):
            latest = remove(context, base, with_erased(store.folder, base.state, found["sample"].to_pylist()), found)
        deleted = len(base.files() - latest.files()) + finish_erasure(context)
        when = datetime.now(UTC).isoformat(timespec="seconds")
        version = store.snapshot().version
        return Receipt(subjects, len(found), refit, deleted, version, when, spellings.look_alikes(subjects))


def remove(context: Context, base: Snapshot, state: State, found: pa.Table) -> Snapshot:
    """Commit `state` without the rows that were found. It needs the exclusive lease, and then `finish_erasure`."""
    store, samples = context.store, set(found["sample"].to_pylist())
    subjects = pc.unique(found["subject"]).to_pylist()
    records = store.labels.find(base.segments, subject=subjects).select(["subject", "sample"]).to_pylist()
    remaining = {row["subject"] for row in records if row["sample"] not in samples}
    absent = store.attributes.absent(state, store.labels.subjects(base.segments))  # see `forget_dropped`
    state = store.attributes.without(state, np.r_[absent, owner_keys(set(subjects) - remaining)])
    draft = Snapshot(base.version, drop_rows(store.folder, base.segments, found["row"].to_numpy()), state)
    draft = draft.with_state(purging=True, last_erasure=base.version + 1)
    draft = prepare(context, draft, "refit" if _needs_refit(base) else "end")
    latest = store.commit(base, draft, "erase", removed=len(found))
    entries = [(None, subject, "sample") if subject in remaining else (None, None, "subject") for subject in subjects]
    record_many(store, "erase", latest.version, entries)
    store.recorder.flush()
    return latest


def forget_dropped(store: Store) -> None:
    """Remove the attributes and the audited IDs of subjects who lost their last sample in another way than erasure."""
    with store.editing() as base:
        absent = store.attributes.absent(base.state, store.labels.subjects(base.segments))
        draft = replace(base, state=store.attributes.without(base.state, absent))
        forget_erased(store, store.commit(base, draft.with_state(last_erasure=base.version + 1), "purge"))


def _needs_refit(base: Snapshot) -> bool:
    """A whitening fitted on few samples spans their descriptors, and could give them back."""
    return base.model.fitted_on < FIT_CAP


def finish_erasure(context: Context) -> int:
    """Delete what erased templates may be left in, and say how many files that was. It needs the exclusive lease."""
    store = context.store
    deleted, base = store.sweep(), store.snapshot()
    if left := store.present() - base.files():
        raise GalleryError(f"{store.folder / min(left)} was kept because the gallery is damaged; see `veinray check`")
    forget_erased(store, base)
    remove_leftovers()
    store.commit(base, base.with_state(purging=False), "purge")
    return deleted


def _choose(
    store: Store, base: Snapshot, subjects: Sequence[str], samples: Sequence[bytes]
) -> tuple[pa.Table, list[str]]:
    """The rows of these subjects and these samples, and which of them have no row."""
    found = store.labels.find(base.segments, subject=subjects, sample=samples)
    present = {*found["subject"].to_pylist(), *found["sample"].to_pylist()}
    unknown = [f"subject '{subject}'" for subject in subjects if subject not in present]
    return found, unknown + [f"sample {sample.hex()}" for sample in samples if sample not in present]
