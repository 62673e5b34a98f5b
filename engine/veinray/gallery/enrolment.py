"""Enrolment: workers extract and write Parquet, and the driver commits it as it arrives."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from veinray.cluster.bulk import enrol_all
from veinray.drafts.compaction import drop_rows
from veinray.drafts.context import Context
from veinray.drafts.preparation import Occasion, prepare
from veinray.errors import UsageError
from veinray.gallery.duplicates import enrolled_twice
from veinray.inputs.capture import Capture
from veinray.inputs.sources import Captures
from veinray.results import Enrolment, Planned, Rejection
from veinray.settings import Settings
from veinray.store.erased import read_erased
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store
from veinray.workers.tasks import Enrolled, EnrolOrder, HashSet, Outcome

_T = TypeVar("_T")
_COMMIT_EVERY = 3.0  # seconds of work that a crash may cost
_COMMIT_AT_LEAST_EVERY = 10.0  # commits get dearer as a gallery grows, and are spaced out up to this


@dataclass(frozen=True)
class Request:
    """The first three are None where the gallery's own, or the defaults, are meant."""

    modality: str | None = None
    cropped: bool | None = None
    profile: str | None = None
    dry_run: bool = False
    restore_erased: bool = False
    reject_duplicates: bool = False
    group: str | None = None


def enroll(context: Context, captures: Captures, request: Request) -> Enrolment:
    store = context.store
    first = _starting_point(context, request)
    if request.dry_run:
        return _dry_run(context, captures, request, first)
    if first.version < 0:
        store.folder.create(request.group)
    elif request.group and request.group != store.folder.group():
        raise UsageError("a group is set by the first enrolment; later, change it with chgrp and chmod")
    report = Enrolment()
    with store.writing() as lease:
        order = _order(context, first, request)
        pending: list[Enrolled] = []
        due = time.monotonic() + _COMMIT_EVERY
        done = 0
        for result in enrol_all(context.runtime, first.state.settings, captures, captures.count, order, lease):
            pending.append(result)
            done += len(result.outcomes)
            if (now := time.monotonic()) >= due and done < captures.count:
                _commit(context, first, pending, request, report, "midway")
                pending, spent = [], time.monotonic() - now
                due = time.monotonic() + min(_COMMIT_EVERY * (1 + spent), _COMMIT_AT_LEAST_EVERY)
        _commit(context, first, pending, request, report, "end")
    return report


def rejection(capture: Capture, cause: str) -> Rejection:
    """With the full path, so that the table of rejections works as a manifest from anywhere."""
    return Rejection(capture.path or capture.name, capture.subject, capture.instance, capture.session, cause)


def _starting_point(context: Context, request: Request) -> Snapshot:
    """The latest version, or the empty one before the first."""
    latest = context.store.log.latest()
    if latest is None:
        if request.modality is None:
            raise UsageError(
                f"{context.store.folder.url} is a new gallery, so it needs a modality: finger, dorsal or palm"
            )
        settings = Settings.of(request.modality, bool(request.cropped), request.profile or "default")
        return Snapshot(-1, (), State(settings, "" if request.dry_run else context.runtime.weights(settings).digest))
    for name in ("modality", "cropped", "profile"):
        asked, stored = getattr(request, name), getattr(latest.state.settings, name)
        if asked is not None and asked != stored:
            raise UsageError(f"{context.store.folder.url} was made with {name} {stored}, not {asked}")
    if not request.dry_run:
        context.require_same_extractor(latest.state)
    return latest


def _order(context: Context, first: Snapshot, request: Request) -> EnrolOrder:
    store = context.store

    def read(snapshot: Snapshot) -> EnrolOrder:
        known = HashSet(store.labels.samples(snapshot.segments))
        erased = HashSet(b"" if request.restore_erased else read_erased(store.folder, snapshot.state))
        return EnrolOrder(None if request.dry_run else store.folder.url, known, erased, snapshot.state.key)

    return _read(store, first, read)


def _read(store: Store, first: Snapshot, reader: Callable[[Snapshot], _T]) -> _T:
    """From the latest version, which may be the empty one before the first."""
    return store.read(reader) if store.log.latest() else reader(first)


def _dry_run(context: Context, captures: Captures, request: Request, first: Snapshot) -> Enrolment:
    order = _order(context, first, request)
    results = enrol_all(context.runtime, first.state.settings, captures, captures.count, order, None)
    outcomes = [outcome for result in results for outcome in result.outcomes]
    labels = _read(context.store, first, lambda snapshot: _related(context.store, snapshot, outcomes))
    report = Enrolment(gallery_version=first.version if first.version >= 0 else None)
    new = _account(outcomes, labels, {}, report)
    report.planned = [
        Planned(c.name, c.subject or "", c.instance, c.session) for c in (o.capture for o in outcomes if id(o) in new)
    ]
    return report


def _commit(
    context: Context, first: Snapshot, results: list[Enrolled], request: Request, report: Enrolment, occasion: Occasion
) -> None:
    """Under the commit lease, so that what other writers enrolled meanwhile is not enrolled again."""
    store = context.store
    outcomes = [outcome for result in results for outcome in result.outcomes]
    extracted = [outcome for outcome in outcomes if outcome.extracted]
    parts = [result.segment for result in results if result.segment]
    with store.leases.hold("commit"):
        base = store.log.latest() or first
        if (base.state.settings, base.state.weights) != (first.state.settings, first.state.weights):
            raise UsageError(f"{store.folder.url} was made meanwhile by another enrolment, with other settings")
        labels = _related(store, base, outcomes)

        def drafted(new: set[int]) -> Snapshot:
            kept = drop_rows(store.folder, parts, np.flatnonzero([id(outcome) not in new for outcome in extracted]))
            newcomers = {o.capture.subject for o in extracted if id(o) in new} - set(labels["subject"].to_pylist())
            draft = replace(base, segments=(*base.segments, *kept))
            return prepare(context, draft, occasion, base.state.subjects + len(newcomers))

        refused: dict[bytes, str] = {}
        if request.reject_duplicates and (new := _account(outcomes, labels, refused, Enrolment())):
            refused = enrolled_twice(
                context, drafted(new), [outcome.sample for outcome in extracted if id(outcome) in new]
            )
        new = _account(outcomes, labels, refused, report)
        draft = drafted(new)
        if new or draft.state != base.state:
            base = store.commit(base, draft, "enroll", added=len(new))
        report.gallery_version = base.version if base.version >= 0 else None
        for name in {part.name for part in parts} - base.files():
            store.folder.delete(name)


def _related(store: Store, snapshot: Snapshot, outcomes: list[Outcome]) -> pa.Table:
    """The labels of the gallery's rows that bear on these."""
    extracted = [outcome.capture for outcome in outcomes if outcome.extracted]
    return store.labels.find(
        snapshot.segments,
        sample={outcome.sample for outcome in outcomes},
        subject={capture.subject for capture in extracted},
        path={capture.path for capture in extracted} - {None},
    )


def _account(outcomes: list[Outcome], labels: pa.Table, refused: dict[bytes, str], report: Enrolment) -> set[int]:
    """Count each outcome in the report, and give the identities of those that are new to the gallery."""
    owners = dict(zip(labels["sample"].to_pylist(), labels["subject"].to_pylist(), strict=True))
    reused = set(labels["path"].drop_null().to_pylist())
    new = set()
    for outcome in outcomes:
        capture, owner = outcome.capture, owners.get(outcome.sample)
        cause = capture.problem or refused.get(outcome.sample)
        if not cause and owner not in (None, capture.subject):
            cause = f"the same image is enrolled under subject '{owner}'"
        if cause:
            report.rejections.append(rejection(capture, cause))
        elif owner is not None:
            report.already_there += 1
        else:
            owners[outcome.sample] = capture.subject
            new.add(id(outcome))
            report.enrolled += 1
            if capture.path in reused:
                report.changed.append(capture.name)
    return new
