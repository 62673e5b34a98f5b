"""Enrolment: workers extract and write Parquet, and the driver commits it as it arrives."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import TypeVar

import numpy as np
import pyarrow as pa

from veinray.cluster.bulk import enrol_all
from veinray.drafts.attributes import with_attributes
from veinray.drafts.compaction import drop_rows
from veinray.drafts.context import Context
from veinray.drafts.preparation import Occasion, prepare
from veinray.drafts.vetting import Findings, Newcomer, vet
from veinray.errors import Code, ImageError, UsageError
from veinray.gallery.desk import Groups, split, withheld
from veinray.gallery.recording import record_many
from veinray.inputs.attributes import SourceAttributes
from veinray.inputs.capture import Capture
from veinray.inputs.sources import Captures
from veinray.results import Enrolment, Planned, Rejection
from veinray.settings import Settings
from veinray.store.attributes import known_with
from veinray.store.erased import read_erased, with_restored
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
    all_or_none: bool = False


@dataclass(frozen=True)
class _Verdict:
    """What becomes of one capture: it has a `refusal`, or is `new`, or is already in the gallery."""

    outcome: Outcome
    refusal: ImageError | None
    new: bool
    changed: bool  # its path held another image before
    unlike: bool  # it matches none of its subject's earlier samples
    group: int | None = None  # of captures that are enrolled together or not at all

    def count_in(self, report: Enrolment) -> None:
        if self.refusal:
            rejected = rejection(self.outcome.capture, str(self.refusal), self.refusal.code)
            report.rejections.append(replace(rejected, existing_subject=self.refusal.existing_subject))
        elif self.new:
            report.enrolled += 1
        else:
            report.already_there += 1
        if self.changed:
            report.changed.append(self.outcome.capture.name)
        if self.unlike:
            report.unlike.append(self.outcome.capture.name)


@dataclass(frozen=True)
class _Run:
    """What all the commits of one enrolment share."""

    first: Snapshot
    request: Request
    attributes: SourceAttributes
    reports: Iterator[tuple[Enrolment, str | None]]  # for each capture: where it is counted, and the key that sent it
    groups: Groups | None  # with `all_or_none`


def enroll(context: Context, captures: Captures, request: Request) -> Enrolment:
    return enroll_each(context, captures, request, [captures.count])[0]


def enroll_each(
    context: Context, captures: Captures, request: Request, sizes: Sequence[int], keys: Sequence[str | None] = ()
) -> list[Enrolment]:
    """One run, with a report for the first `sizes[0]` captures, another for the next `sizes[1]`, and so on.

    `keys` name who asked for each, for the audit trail.
    """
    reports, first = [Enrolment() for _ in sizes], _starting_point(context, request)
    known_with(first.state, captures.attributes.names)
    each = chain.from_iterable(map(repeat, zip(reports, keys or [None] * len(sizes), strict=True), sizes))
    run = _Run(first, request, captures.attributes, each, Groups(captures, sizes) if request.all_or_none else None)
    version = (_dry_run if request.dry_run else _run)(context, captures, run)
    context.store.recorder.flush()
    return [replace(report, gallery_version=version if version >= 0 else None) for report in reports]


def _run(context: Context, captures: Captures, run: _Run) -> int:
    """Gives the gallery's version at the end."""
    store, first, request = context.store, run.first, run.request
    if first.version < 0:
        store.folder.create(request.group)
    elif request.group and request.group != store.folder.group():
        raise UsageError("a group is set by the first enrolment; later, change it with chgrp and chmod")
    with store.writing() as lease:
        order = _order(context, first, request)
        pending: list[Enrolled] = []

        def commit(occasion: Occasion) -> int:
            nonlocal pending
            count = sum(len(result.outcomes) for result in pending)
            sizes = run.groups.take(count) if run.groups else None
            ready, pending = split(store.folder, pending, count if sizes is None else sum(sizes))
            return _commit(context, run, ready, sizes, order.known, occasion)

        due = time.monotonic() + _COMMIT_EVERY
        done = 0
        ordered = run.groups or captures
        for result in enrol_all(context.runtime, first.state.settings, ordered, captures.count, order, lease):
            pending.append(result)
            done += len(result.outcomes)
            if (now := time.monotonic()) >= due and done < captures.count:
                commit("midway")
                spent = time.monotonic() - now
                due = time.monotonic() + min(_COMMIT_EVERY * (1 + spent), _COMMIT_AT_LEAST_EVERY)
        return commit("end")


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
        return EnrolOrder(None if request.dry_run else store.folder.url, known, erased, snapshot.state.keys)

    return _read(store, first, read)


def _read(store: Store, first: Snapshot, reader: Callable[[Snapshot], _T]) -> _T:
    """From the latest version, which may be the empty one before the first."""
    return store.read(reader) if store.log.latest() else reader(first)


def _dry_run(context: Context, captures: Captures, run: _Run) -> int:
    first = run.first
    order = _order(context, first, run.request)
    results = enrol_all(context.runtime, first.state.settings, run.groups or captures, captures.count, order, None)
    outcomes = [outcome for result in results for outcome in result.outcomes]
    labels = _read(context.store, first, lambda snapshot: _related(context.store, snapshot, outcomes))
    for verdict in _judge(outcomes, labels, Findings(), run.groups.take(len(outcomes)) if run.groups else None):
        verdict.count_in(report := next(run.reports)[0])
        if verdict.new:
            capture = verdict.outcome.capture
            report.planned.append(Planned(capture.name, capture.subject or "", capture.instance, capture.session))
    return first.version


def _commit(
    context: Context, run: _Run, results: list[Enrolled], sizes: list[int] | None, known: HashSet, occasion: Occasion
) -> int:
    """Under the commit lease, so that what other writers enrolled meanwhile is not enrolled again.

    With `all_or_none`, the outcomes come in groups of these `sizes`.
    """
    store, first, request = context.store, run.first, run.request
    outcomes = [outcome for result in results for outcome in result.outcomes]
    parts = [result.segment for result in results if result.segment]
    with store.leases.hold("commit"):
        base = store.log.latest() or first
        if (base.state.settings, base.state.weights) != (first.state.settings, first.state.weights):
            raise UsageError(f"{store.folder.url} was made meanwhile by another enrolment, with other settings")
        labels = _related(store, base, outcomes)
        earlier = set(labels["subject"].to_pylist())

        def drafted(verdicts: list[_Verdict]) -> Snapshot:
            rows = [verdict for verdict in verdicts if verdict.outcome.extracted]  # one for each row of `parts`
            kept = drop_rows(store.folder, parts, np.flatnonzero([not row.new for row in rows]))
            subjects = {row.outcome.capture.subject for row in rows if row.new} - earlier
            draft = replace(base, segments=(*base.segments, *kept))
            return prepare(context, draft, occasion, base.state.subjects + len(subjects))

        findings = Findings()
        verdicts = _judge(outcomes, labels, findings, sizes)
        draft = drafted(verdicts)
        newcomers = _newcomers(verdicts, labels, known, request)
        while any(newcomer.record or newcomer.whole_gallery for newcomer in newcomers):
            found = vet(context, draft, newcomers)
            findings = Findings(findings.refused | found.refused, findings.unlike | found.unlike)
            before, verdicts = verdicts, _judge(outcomes, labels, findings, sizes)
            draft = drafted(verdicts) if found.refused else draft
            # A copy of an image becomes new when the first is withheld.
            unvetted = [verdict for verdict, old in zip(verdicts, before, strict=True) if not old.new]
            newcomers = _newcomers(unvetted, labels, known, request)
        added = [verdict.outcome.sample for verdict in verdicts if verdict.new]
        if request.restore_erased:
            draft = replace(draft, state=with_restored(store.folder, draft.state, added))
        if run.attributes.values or run.attributes.rows:
            draft = with_attributes(store, draft, run.attributes.of(_accepted(verdicts)))
        if added or draft.state != base.state:
            base = store.commit(base, draft, "enroll", added=len(added))
        entries: dict[tuple[str | None, str | None, str | None], None] = {}  # as a set that keeps its order
        for verdict in verdicts:
            report, key = next(run.reports)
            verdict.count_in(report)
            entries[key, *_audited(verdict, earlier)] = None
        record_many(store, "enroll", base.version, entries)
        for name in {part.name for part in parts} - base.files():
            store.folder.delete(name)
        return base.version


def _accepted(verdicts: list[_Verdict]) -> pa.Array:
    """The subjects that get the source's attributes: those with an image that is new or already there."""
    failed = {verdict.group for verdict in verdicts if verdict.refusal} - {None}
    subjects = {v.outcome.capture.subject for v in verdicts if not v.refusal and v.group not in failed}
    return pa.array(subjects, pa.string())


def _audited(verdict: _Verdict, earlier: set[str]) -> tuple[str | None, str]:
    """The subject and the decision for the audit trail, which names only subjects that the gallery has."""
    subject = verdict.outcome.capture.subject
    if not verdict.refusal:
        return subject, "enrolled" if verdict.new else "already_there"
    if verdict.refusal.existing_subject:
        return verdict.refusal.existing_subject, "duplicate"
    return subject if isinstance(subject, str) and subject in earlier else None, "rejected"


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
    new = ((verdict.outcome, verdict.group) for verdict in verdicts if verdict.new)
    return [
        Newcomer(o.sample, o.capture.instance, records[o.capture.subject], request.reject_duplicates, group)
        for o, group in new
    ]


def _judge(outcomes: list[Outcome], labels: pa.Table, findings: Findings, sizes: list[int] | None) -> list[_Verdict]:
    """In order, so that of two copies of an image the first is the new one."""
    owners = dict(zip(labels["sample"].to_pylist(), labels["subject"].to_pylist(), strict=True))
    reused = set(labels["path"].drop_null().to_pylist())

    def judged(outcome: Outcome, group: int | None = None) -> _Verdict:
        capture, owner = outcome.capture, owners.get(outcome.sample)
        refusal = ImageError(capture.problem, capture.code) if capture.problem else findings.refused.get(outcome.sample)
        if not refusal and owner not in (None, capture.subject):
            refusal = ImageError(f"the same image is enrolled under subject '{owner}'", "same_image", owner)
        if new := not refusal and owner is None:
            owners[outcome.sample] = capture.subject
        changed, unlike = new and capture.path in reused, new and outcome.sample in findings.unlike
        return _Verdict(outcome, refusal, new, changed, unlike, group)

    if sizes is None:
        return list(map(judged, outcomes))
    verdicts, rest = [], iter(outcomes)
    for group, size in enumerate(sizes):
        own = [judged(outcome, group) for outcome in islice(rest, size)]
        if any(verdict.refusal for verdict in own):
            held = {verdict.outcome.sample for verdict in own if verdict.new}
            for sample in held:
                del owners[sample]
            own = [
                _Verdict(v.outcome, withheld(), False, False, False, group)
                if not v.refusal and v.outcome.sample in held
                else v
                for v in own
            ]
        verdicts += own
    return verdicts
