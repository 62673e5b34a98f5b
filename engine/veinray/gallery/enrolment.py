"""Enrolment: workers extract and write Parquet, and the driver commits it as it arrives."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import TypeVar

import numpy as np
import pyarrow as pa

from veinray.cluster.bulk import enrol_all
from veinray.drafts.compaction import drop_rows
from veinray.drafts.context import Context
from veinray.drafts.preparation import Occasion, prepare
from veinray.drafts.vetting import Findings, Newcomer, vet
from veinray.errors import Code, ImageError, UsageError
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
_COMMIT_AT_LEAST_EVERY = 10.0  # commits get slower as a gallery grows, and are spaced out up to this


@dataclass(frozen=True)
class Request:
    """`modality`, `cropped` and `profile` are None to use the gallery's settings, or the defaults in a new one."""

    modality: str | None = None
    cropped: bool | None = None
    profile: str | None = None
    dry_run: bool = False
    restore_erased: bool = False
    reject_duplicates: bool = False
    group: str | None = None
    allow_unlike: bool = False


@dataclass(frozen=True)
class _Verdict:
    """What becomes of one capture: it has a `refusal`, or is `new`, or is already in the gallery."""

    outcome: Outcome
    refusal: ImageError | None
    new: bool
    changed: bool  # its path held another image before
    unlike: bool  # it matches none of its subject's earlier samples

    def count_in(self, report: Enrolment) -> None:
        if self.refusal:
            report.rejections.append(rejection(self.outcome.capture, str(self.refusal), self.refusal.code))
        elif self.new:
            report.enrolled += 1
        else:
            report.already_there += 1
        if self.changed:
            report.changed.append(self.outcome.capture.name)
        if self.unlike:
            report.unlike.append(self.outcome.capture.name)


def enroll(context: Context, captures: Captures, request: Request) -> Enrolment:
    return enroll_each(context, captures, request, [captures.count])[0]


def enroll_each(context: Context, captures: Captures, request: Request, sizes: Sequence[int]) -> list[Enrolment]:
    """One run, with a report for the first `sizes[0]` captures, another for the next `sizes[1]`, and so on."""
    reports = [Enrolment() for _ in sizes]
    version = _run(context, captures, request, chain.from_iterable(map(repeat, reports, sizes)))
    return [replace(report, gallery_version=version if version >= 0 else None) for report in reports]


def _run(context: Context, captures: Captures, request: Request, reports: Iterator[Enrolment]) -> int:
    """Count each capture in the next of the `reports`, and give the gallery's version at the end."""
    store = context.store
    first = _starting_point(context, request)
    if request.dry_run:
        _dry_run(context, captures, request, first, reports)
        return first.version
    if first.version < 0:
        store.folder.create(request.group)
    elif request.group and request.group != store.folder.group():
        raise UsageError("a group is set by the first enrolment; later, change it with chgrp and chmod")
    with store.writing() as lease:
        order = _order(context, first, request)
        pending: list[Enrolled] = []
        due = time.monotonic() + _COMMIT_EVERY
        done = 0
        for result in enrol_all(context.runtime, first.state.settings, captures, captures.count, order, lease):
            pending.append(result)
            done += len(result.outcomes)
            if (now := time.monotonic()) >= due and done < captures.count:
                _commit(context, first, pending, request, order.known, reports, "midway")
                pending, spent = [], time.monotonic() - now
                due = time.monotonic() + min(_COMMIT_EVERY * (1 + spent), _COMMIT_AT_LEAST_EVERY)
        return _commit(context, first, pending, request, order.known, reports, "end")


def rejection(capture: Capture, cause: str, code: Code) -> Rejection:
    """With the full path, so that the table of rejections works as a manifest from anywhere."""
    return Rejection(capture.path or capture.name, capture.subject, capture.instance, capture.session, cause, code)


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


def _dry_run(
    context: Context, captures: Captures, request: Request, first: Snapshot, reports: Iterator[Enrolment]
) -> None:
    order = _order(context, first, request)
    results = enrol_all(context.runtime, first.state.settings, captures, captures.count, order, None)
    outcomes = [outcome for result in results for outcome in result.outcomes]
    labels = _read(context.store, first, lambda snapshot: _related(context.store, snapshot, outcomes))
    for verdict in _judge(outcomes, labels, Findings()):
        verdict.count_in(report := next(reports))
        if verdict.new:
            capture = verdict.outcome.capture
            report.planned.append(Planned(capture.name, capture.subject or "", capture.instance, capture.session))


def _commit(
    context: Context,
    first: Snapshot,
    results: list[Enrolled],
    request: Request,
    known: HashSet,
    reports: Iterator[Enrolment],
    occasion: Occasion,
) -> int:
    """Under the commit lease, so that what other writers enrolled meanwhile is not enrolled again."""
    store = context.store
    outcomes = [outcome for result in results for outcome in result.outcomes]
    parts = [result.segment for result in results if result.segment]
    with store.leases.hold("commit"):
        base = store.log.latest() or first
        if (base.state.settings, base.state.weights) != (first.state.settings, first.state.weights):
            raise UsageError(f"{store.folder.url} was made meanwhile by another enrolment, with other settings")
        labels = _related(store, base, outcomes)

        def drafted(verdicts: list[_Verdict]) -> Snapshot:
            rows = [verdict for verdict in verdicts if verdict.outcome.extracted]  # one for each row of `parts`
            kept = drop_rows(store.folder, parts, np.flatnonzero([not row.new for row in rows]))
            subjects = {row.outcome.capture.subject for row in rows if row.new} - set(labels["subject"].to_pylist())
            draft = replace(base, segments=(*base.segments, *kept))
            return prepare(context, draft, occasion, base.state.subjects + len(subjects))

        verdicts = _judge(outcomes, labels, Findings())
        draft, newcomers = drafted(verdicts), _newcomers(verdicts, labels, known, request)
        if any(newcomer.record or newcomer.whole_gallery for newcomer in newcomers):
            findings = vet(context, draft, newcomers)
            verdicts = _judge(outcomes, labels, findings)
            draft = drafted(verdicts) if findings.refused else draft
        added = sum(verdict.new for verdict in verdicts)
        if added or draft.state != base.state:
            base = store.commit(base, draft, "enroll", added=added)
        for verdict in verdicts:
            verdict.count_in(next(reports))
        for name in {part.name for part in parts} - base.files():
            store.folder.delete(name)
        return base.version


def _related(store: Store, snapshot: Snapshot, outcomes: list[Outcome]) -> pa.Table:
    """The labels of the gallery's rows that share a sample, subject or path with these outcomes."""
    extracted = [outcome.capture for outcome in outcomes if outcome.extracted]
    return store.labels.find(
        snapshot.segments,
        sample={outcome.sample for outcome in outcomes},
        subject={capture.subject for capture in extracted},
        path={capture.path for capture in extracted} - {None},
    )


def _newcomers(verdicts: list[_Verdict], labels: pa.Table, known: HashSet, request: Request) -> list[Newcomer]:
    """The new samples, each with the checks that it needs. `known` holds the samples from before this enrolment."""
    records = defaultdict(list)
    for subject, sample in zip(labels["subject"].to_pylist(), labels["sample"].to_pylist(), strict=True):
        if not request.allow_unlike and sample in known:
            records[subject].append(sample)
    outcomes = (verdict.outcome for verdict in verdicts if verdict.new)
    return [
        Newcomer(o.sample, o.capture.instance, records[o.capture.subject], request.reject_duplicates) for o in outcomes
    ]


def _judge(outcomes: list[Outcome], labels: pa.Table, findings: Findings) -> list[_Verdict]:
    """In order, so that of two copies of an image the first is the new one."""
    owners = dict(zip(labels["sample"].to_pylist(), labels["subject"].to_pylist(), strict=True))
    reused = set(labels["path"].drop_null().to_pylist())
    verdicts = []
    for outcome in outcomes:
        capture, owner = outcome.capture, owners.get(outcome.sample)
        refusal = ImageError(capture.problem, capture.code) if capture.problem else findings.refused.get(outcome.sample)
        if not refusal and owner not in (None, capture.subject):
            refusal = ImageError(f"the same image is enrolled under subject '{owner}'", "same_image")
        if new := not refusal and owner is None:
            owners[outcome.sample] = capture.subject
        changed, unlike = new and capture.path in reused, new and outcome.sample in findings.unlike
        verdicts.append(_Verdict(outcome, refusal, new, changed, unlike))
    return verdicts
