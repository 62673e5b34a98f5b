"""Adding one gallery's templates, attributes and erasures to another."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.decision.calibration import DEFAULT_FMR, FALSE_PAIRS
from veinray.drafts.compaction import drop_rows
from veinray.drafts.context import Context
from veinray.drafts.fitting import with_whole_caches
from veinray.drafts.preparation import prepare
from veinray.drafts.self_search import SelfSearch
from veinray.errors import ConflictError, UnconfirmedError, UsageError
from veinray.gallery.duplicates import Member, find_pairs
from veinray.gallery.erasure import finish_erasure, remove
from veinray.gallery.recording import record, record_many
from veinray.gallery.shared_erasures import SharedErasures, Side
from veinray.kernels.arrays import Array
from veinray.results import Candidate, Duplicate, KeptAttribute, Merge
from veinray.store.segments import locate, read_segment, write_segment
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store

_NAMED = 20  # IDs in a message


@dataclass(frozen=True)
class Options:
    erasures_only: bool
    yes: bool  # the target's samples may be removed
    same_person: Collection[str]  # IDs that are known to name one person in both galleries


@dataclass(frozen=True)
class _Rows:
    """The labels of a merge, sorted by what becomes of them."""

    kept: pa.Table  # the target's
    new: pa.Table  # the source's, with their numbers there as `row`
    shared: pa.Table  # the source's whose image the target has, with the target's ID as `subject_target`


def merge(context: Context, source: Store, options: Options) -> Merge:
    store = context.store
    if os.path.realpath(source.folder.url) == os.path.realpath(store.folder.url):
        raise UsageError("the target and the source are the same gallery")
    if options.erasures_only and options.same_person:
        raise UsageError("--same-person does not apply with --erasures-only, which adds nobody")
    source.snapshot()
    with store.editing("exclusive" if options.yes else "write"):
        report = source.read(lambda version: _merge(context, Side.of(source, version), options))
        store.recorder.flush()
        return report


def _merge(context: Context, source: Side, options: Options) -> Merge:
    store, base = context.store, context.store.snapshot()
    if not options.erasures_only:
        _require_alike(base.state, source.snapshot.state)
    target = Side.of(store, base)
    erasures = SharedErasures(target, source)
    doomed = erasures.erased(target.labels)
    if doomed.any() and not options.yes:
        raise UnconfirmedError(
            f"the source has erased {doomed.sum():,} of the target's samples, and a merge removes them for good"
        )
    left_out = np.ones(len(source.labels), bool) if options.erasures_only else erasures.erased(source.labels)
    rows = _sorted(target.labels.filter(~doomed), _numbered(source.labels).filter(~left_out))

    without = replace(base, segments=drop_rows(store.folder, base.segments, np.flatnonzero(doomed)))
    draft = _with_rows(context, without, source, rows.new)
    duplicates = with_whole_caches(context, draft, lambda: _examine(context, draft, rows, options.same_person))
    # An erasure of its own, so that a newcomer with an erased subject's ID gets none of their records.
    if doomed.any():
        remove(context, base, erasures.learnt(base.state), _numbered(target.labels).filter(doomed))
    if doomed.any() or (base.state.purging and options.yes):
        finish_erasure(context)
        base = store.snapshot()
        draft = _with_rows(context, base, source, rows.new)
    state, kept = _with_attributes(store, erasures.learnt(draft.state), source, rows)
    if len(rows.new) or state != base.state:
        base = store.commit(base, replace(draft, state=state), "import", added=len(rows.new))
    record(store, "merge", base.version)
    record_many(store, "merge", base.version, [(None, s, "added") for s in pc.unique(rows.new["subject"]).to_pylist()])
    omitted = 0 if options.erasures_only else int(left_out.sum())
    return Merge(len(rows.new), len(rows.shared), omitted, int(doomed.sum()), base.version, duplicates, kept)


def _require_alike(target: State, source: State) -> None:
    for name in ("modality", "cropped", "profile", "extractor"):
        ours, theirs = getattr(target.settings, name), getattr(source.settings, name)
        if ours != theirs:
            remedy = "; `veinray reextract` changes it" if name in ("profile", "extractor") else ""
            raise UsageError(f"the target has {name} {ours} and the source {theirs}, so they cannot be merged{remedy}")
    if (target.settings, target.weights) != (source.settings, source.weights):
        raise UsageError("the two galleries were made with other weights or settings; `veinray reextract` one of them")


def _numbered(labels: pa.Table) -> pa.Table:
    return labels.append_column("row", pa.array(np.arange(len(labels))))


def _sorted(kept: pa.Table, offered: pa.Table) -> _Rows:
    places = pc.index_in(offered["sample"], kept["sample"])
    shared = offered.append_column("subject_target", kept["subject"].take(places)).filter(pc.is_valid(places))
    return _Rows(kept, offered.filter(pc.is_null(places)), shared)


def _with_rows(context: Context, base: Snapshot, source: Side, new: pa.Table) -> Snapshot:
    if not len(new):
        return base if base.rows == base.state.templates else prepare(context, base)
    copies = []
    with context.runtime.progress("Copying", len(new)) as advance:
        for segment, _, places in locate(source.snapshot.segments, new["row"].to_numpy()):
            copies.append(write_segment(context.store.folder, read_segment(source.store.folder, segment).take(places)))
            advance(len(places))
    return prepare(context, replace(base, segments=(*base.segments, *copies)))


def _examine(context: Context, draft: Snapshot, rows: _Rows, same_person: Collection[str]) -> list[Duplicate]:
    """Raise if an ID names two people. Otherwise give the people who have an ID in each gallery."""
    relabelled = rows.shared.filter(pc.not_equal(rows.shared["subject"], rows.shared["subject_target"]))
    if not len(rows.kept) or not (len(rows.new) or len(relabelled)):
        return []
    search, labels = SelfSearch(context.store.folder, draft), _numbered(context.store.labels.all(draft.segments))
    labels = labels.append_column("new", pc.is_in(labels["sample"], rows.new["sample"]))
    proven = rows.shared.filter(pc.equal(rows.shared["subject"], rows.shared["subject_target"]))["subject"]
    in_both = rows.new["subject"].filter(pc.is_in(rows.new["subject"], rows.kept["subject"]))
    doubtful = set(in_both.to_pylist()) - set(proven.to_pylist()) - set(same_person)
    if conflicts := _strangers(search, labels.filter(pc.is_in(labels["subject"], pa.array(doubtful, pa.string())))):
        more = f" and {len(conflicts) - _NAMED:,} more" if len(conflicts) > _NAMED else ""
        raise ConflictError(
            f"nothing was merged, since these IDs name people who do not match in the two galleries: "
            f"{', '.join(map(repr, conflicts[:_NAMED]))}{more}. Rename each in one gallery; or, where it is one "
            "person's other hand or finger, give its ID with --same-person",
            conflicts,
        )
    ours = set(rows.kept["subject"].to_pylist())

    def across(own: Member, other: Candidate) -> tuple[Member, Member] | None:
        return ((other.subject, other.sample), own) if other.subject in ours else None

    pairs = find_pairs(context, search, np.flatnonzero(labels["new"]), FALSE_PAIRS, across) if len(rows.new) else []
    by_ids = {(pair.subject_a, pair.subject_b): pair for pair in (*_same_images(search, labels, relabelled), *pairs)}
    return sorted(by_ids.values(), key=lambda pair: -pair.score)


def _strangers(search: SelfSearch, labels: pa.Table) -> list[str]:
    """The subjects of whose new samples none matches any of their old ones."""
    old: dict[str, list[int]] = defaultdict(list)
    new: dict[str, list[int]] = defaultdict(list)
    for label in labels.select(["subject", "row", "new"]).to_pylist():
        (new if label["new"] else old)[label["subject"]].append(label["row"])
    owners, unmatched = {row: subject for subject, own in new.items() for row in own}, set(new)
    for part, probes in search.probes(np.array(list(owners), int)):
        for subject, probe in zip(map(owners.__getitem__, part.tolist()), probes, strict=True):
            threshold = search.record_threshold(DEFAULT_FMR, len(old[subject]) * len(new[subject]))
            if subject in unmatched and search.scores(probe, np.array(old[subject])).max() >= threshold:
                unmatched.remove(subject)
    return sorted(unmatched)


def _same_images(search: SelfSearch, labels: pa.Table, relabelled: pa.Table) -> list[Duplicate]:
    """A pair for each two IDs under which the galleries hold one image."""
    places: Array = pc.index_in(relabelled["sample"], labels["sample"]).to_numpy()
    one_each = {
        (row["subject_target"], row["subject"]): (at, row)
        for at, row in zip(places.tolist(), relabelled.to_pylist(), strict=True)
    }
    theirs, pairs = dict(one_each.values()), []
    for part, probes in search.probes(np.array(list(theirs), int)):
        for at, probe in zip(part.tolist(), probes, strict=True):
            row, score = theirs[at], round(float(search.scores(probe, np.array([at]))[0]), 3)
            sample, path = row["sample"].hex(), labels["path"][at].as_py()
            pairs.append(Duplicate(row["subject_target"], row["subject"], score, sample, sample, path, row["path"]))
    return pairs


def _with_attributes(store: Store, state: State, source: Side, rows: _Rows) -> tuple[State, list[KeptAttribute]]:
    """The source's values for those who have one of its samples under its ID. The target's own values stay."""
    same = rows.shared.filter(pc.equal(rows.shared["subject"], rows.shared["subject_target"]))
    offered = source.store.attributes.of(source.snapshot.state)
    offered = offered.filter(
        pc.is_in(
            offered["subject"], pa.concat_tables([same.select(["subject"]), rows.new.select(["subject"])])["subject"]
        )
    )
    if not len(offered):
        return state, []
    own = store.attributes.of(state, offered["owner"].to_numpy()).select(["owner", "name", "value"])
    both = offered.join(own, ["owner", "name"], right_suffix="_target", use_threads=False)
    differing = both.filter(pc.not_equal(both["value"], both["value_target"])).sort_by(
        [("subject", "ascending"), ("name", "ascending")]
    )
    kept = [
        KeptAttribute(row["subject"], row["name"], row["value_target"], row["value"]) for row in differing.to_pylist()
    ]
    return store.attributes.changed(state, both.filter(pc.is_null(both["value_target"]))), kept
