"""Whole-gallery work: checking, indexing anew, and extracting anew."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from veinray import files
from veinray.errors import CacheError, DamageError, InputError
from veinray.gallery.bulk import enrol_all
from veinray.gallery.compaction import compact, drop_rows
from veinray.gallery.context import Context
from veinray.gallery.enrolment import rejection
from veinray.gallery.tasks import EnrolOrder, HashSet
from veinray.gallery.upkeep import build_caches, settle
from veinray.inputs.capture import Capture
from veinray.results import CheckReport, Enrolment
from veinray.search.opening import ShardOpener, ShardPlan
from veinray.settings import EXTRACTOR_VERSION, Settings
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
    records = [*(segment.name for segment in snapshot.segments), state.model and state.model.encoder, state.erased]
    with context.progress("Checking", len(records) + len(snapshot.segments)) as advance:
        for name in records:
            try:
                if name:
                    store.folder.read_checked(name)
            except DamageError as error:
                hint = ", or run `veinray index --refit`" if state.model and name == state.model.encoder else ""
                problems.append(f"{error}{hint}")
            advance(1)
        for segment in snapshot.segments:
            if not _cache_is_whole(store.folder.url, snapshot, segment):
                stale.append(segment)
            advance(1)
    if (problems or stale) and store.snapshot().version != snapshot.version:
        raise DamageError("a commit replaced those files")  # which starts the check again
    if not problems:
        labels = store.labels(snapshot)
        for column, count in (("subject", state.subjects), ("sample", state.templates)):
            if (found := pc.count_distinct(labels[column]).as_py()) != count:
                problems.append(f"{store.folder.url} holds {found} different {column}s, and its log counts {count}")
        list(store.log.history(snapshot))
    if stale and not problems:
        with store.leases.hold("write"):
            build_caches(context, snapshot, stale)
    rebuilt = [] if problems else [snapshot.cache_of(segment) for segment in stale]
    if state.purging:
        problems.append(f"an erasure has not finished; run `veinray erase {store.folder.url}` to finish it")
    return CheckReport(not problems, problems, rebuilt, len(snapshot.files()))


def _cache_is_whole(url: str, snapshot: Snapshot, segment: Segment) -> bool:
    try:
        ShardOpener().open(ShardPlan(url, replace(snapshot, segments=(segment,)))).entries.whole(
            np.arange(segment.rows)
        )
    except CacheError:
        return False
    return True


def index(context: Context, refit: bool) -> None:
    store = context.store
    store.snapshot()
    with store.writing(), store.leases.hold("commit"):
        base = store.snapshot()
        draft = replace(base, segments=compact(store.folder, base.segments, thorough=True))
        if draft.segments and not refit:
            build_caches(context, draft, list(draft.segments))
        store.commit(base, settle(context, draft, "refit" if refit else "end"), "index")


def reextract(context: Context, profile: str | None, drop_missing: bool) -> Enrolment:
    """Make every template again from its recorded path, and swap all of them in with one commit."""
    store = context.store
    store.snapshot()
    with store.writing("exclusive") as lease:
        base = store.snapshot()
        old = base.state.settings
        settings = Settings.of(old.modality, old.cropped, profile or old.profile)
        labels = store.labels(base)
        samples = labels["sample"].to_pylist()
        captures = [_recorded(row) for batch in labels.to_batches() for row in batch.to_pylist()]
        report = Enrolment(rejections=[rejection(capture, capture.problem) for capture in captures if capture.problem])
        _refuse_losses(report, drop_missing)

        report = Enrolment()
        segments: list[Segment] = []
        order = EnrolOrder(store.folder.url, HashSet(b""), HashSet(b""), base.state.key)
        expected = iter(samples)
        for result in enrol_all(context, settings, captures, len(captures), order, lease):
            changed = []
            for outcome in result.outcomes:
                differs = outcome.sample != next(expected)
                if differs:
                    report.rejections.append(
                        rejection(outcome.capture, outcome.capture.problem or "the file now holds another image")
                    )
                report.enrolled += not differs
                changed += [differs] if outcome.extracted else []
            segments += drop_rows(store.folder, [result.segment], np.array(changed)) if result.segment else ()
        _refuse_losses(report, drop_missing)

        state = replace(
            base.state,
            settings=settings,
            weights=context.weights(settings).digest,
            extractor=EXTRACTOR_VERSION,
            model=None,
        )
        draft = settle(context, Snapshot(base.version, compact(store.folder, segments, thorough=True), state))
        report.gallery_version = store.commit(base, draft, "reextract", report.enrolled, len(samples)).version
        return report


def _recorded(row: dict[str, str]) -> Capture:
    path = row["path"]
    problem = "it was not enrolled from a file" if path is None else None if files.exists(path) else "no such file"
    name = path or f"a sample of {row['subject']}"
    return Capture(path or b"", row["subject"], row["instance"], row["session"], name=name, problem=problem)


def _refuse_losses(report: Enrolment, allowed: bool) -> None:
    if report.rejections and not allowed:
        lines = "".join(f"\n  {lost.path}: {lost.cause}" for lost in report.rejections)
        raise InputError(f"nothing was changed, since these samples would be lost; --drop-missing accepts that:{lines}")
