"""Enrolment: workers extract, and write segments and their caches. The driver commits them as they arrive."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TypeVar

import pyarrow.compute as pc

from veinray.cluster.bulk import enrolling
from veinray.drafts.attributes import with_attributes
from veinray.drafts.compaction import drop_rows
from veinray.drafts.context import Context
from veinray.drafts.preparation import Occasion, fits_midway, prepare
from veinray.drafts.spreading import OnWorkers
from veinray.drafts.vetting import Findings, vet
from veinray.errors import Code, UsageError
from veinray.gallery.desk import Groups
from veinray.gallery.recording import record_many
from veinray.gallery.verdicts import Related, Verdicts
from veinray.inputs.attributes import SourceAttributes
from veinray.inputs.capture import OTHER_SPACES, Capture, Listed
from veinray.inputs.sources import Captures
from veinray.progress import silent
from veinray.results import Enrolment, Rejection
from veinray.settings import Settings
from veinray.store.attributes import known_with
from veinray.store.erased import read_erased, with_restored
from veinray.store.snapshot import Snapshot, State
from veinray.store.store import Store
from veinray.workers.enrolling import Enrolled, EnrolOrder, HashSet, LatestCaches, Outcomes
from veinray.workers.worker import Pool

_T = TypeVar("_T")
_COMMIT_EVERY = 3.0  # seconds
_COMMIT_AT_LEAST_EVERY = 10.0  # slow commits are spaced out, up to this
# A commit that needs a provisional model is put off for so many turns, by when the run's speed is known. It is left to
# the end if that is within so many turns of the last commit, since the end fits the model again.
_TURNS_BEFORE_FIT, _TURNS_WORTH_A_FIT = 3, 25
_FEW = 100  # captures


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
class _Run:
    """What all the commits of one enrolment share."""

    first: Snapshot
    request: Request
    attributes: SourceAttributes
    uncounted: deque[tuple[Enrolment, str | None, int]]  # each report, the key that asked, and the captures to come
    groups: Groups | None  # with `all_or_none`

    def spans(self, count: int) -> Iterator[tuple[Enrolment, str | None, range]]:
        """The next `count` captures, by the report that they are counted in."""
        start = 0
        while start < count:
            report, key, left = self.uncounted.popleft()
            end = min(start + left, count)
            if start + left > end:
                self.uncounted.appendleft((report, key, start + left - end))
            yield report, key, range(start, end)
            start = end


@dataclass
class _Pending:
    """The results that are not yet committed."""

    groups: Groups | None
    results: list[Enrolled] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # of the whole groups in them

    def __len__(self) -> int:
        return sum(len(result.outcomes) for result in self.results)

    def take(self) -> tuple[list[Enrolled], list[int] | None]:
        """As many results as hold only whole groups, and the sizes of those groups."""
        count, sizes = len(self.results), None
        if self.groups:
            self.sizes += self.groups.take(len(self) - sum(self.sizes))
            whole = {end: number for number, end in enumerate(accumulate(self.sizes, initial=0))}
            ends = accumulate((len(result.outcomes) for result in self.results), initial=0)
            count, groups = max((number, whole[end]) for number, end in enumerate(ends) if end in whole)
            sizes, self.sizes = self.sizes[:groups], self.sizes[groups:]
        taken, self.results = self.results[:count], self.results[count:]
        return taken, sizes


class _Schedule:
    """When to commit in the middle of a run."""

    def __init__(self, count: int) -> None:
        self._count, self._done = count, 0
        self._first: tuple[float, int] | None = None  # when the first result came, and its size
        self._last = time.monotonic()
        self._due = self._last + _COMMIT_EVERY

    def due(self, arrived: int, needs_fit: Callable[[], bool]) -> bool:
        now, self._done = time.monotonic(), self._done + arrived
        began, before = self._first = self._first or (now, arrived)
        if now < self._due or self._done >= self._count:
            return False
        left = (now - began) * (self._count - self._done) / max(self._done - before, 1)
        known = now - began >= _TURNS_BEFORE_FIT * _COMMIT_EVERY
        return (known and now + left - self._last >= _TURNS_WORTH_A_FIT * _COMMIT_EVERY) or not needs_fit()

    @contextmanager
    def committing(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._last = time.monotonic()
        self._due = self._last + min(_COMMIT_EVERY * (1 + self._last - start), _COMMIT_AT_LEAST_EVERY)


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
    each = deque(zip(reports, keys or [None] * len(sizes), sizes, strict=True))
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
    with store.writing() as lease, _extracting(context, captures, run, lease) as (order, pool, results):
        pending, schedule = _Pending(run.groups), _Schedule(captures.count)
        midway = Context(store, replace(context.runtime, progress=silent), pool)  # the enrolment's own is on show
        for result in results:
            pending.results.append(result)
            if schedule.due(len(result.outcomes), lambda: fits_midway(store.log.latest() or first, len(pending))):
                ready, sizes = pending.take()
                if ready:
                    with schedule.committing():
                        _commit(midway, run, ready, sizes, order.known, "midway")
        return _commit(replace(context, pool=pool), run, *pending.take(), order.known, "end")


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


@contextmanager
def _extracting(
    context: Context, captures: Captures, run: _Run, lease: str | None
) -> Iterator[tuple[EnrolOrder, Pool, Iterator[Enrolled]]]:
    """A dry run has no `lease`."""
    store, (listed, labelling) = context.store, captures.listed()

    def read(snapshot: Snapshot) -> tuple[EnrolOrder, Iterable[Listed]]:
        known = HashSet(store.labels.samples(snapshot.segments), captures.count <= _FEW)
        erased = HashSet(b"" if run.request.restore_erased else read_erased(store.folder, snapshot.state))
        url, keys = lease and store.folder.url, snapshot.state.keys
        order = EnrolOrder(url, known, erased, keys, labelling, LatestCaches(snapshot.version))
        # Only this process knows the stored spellings of IDs, so it labels the captures if any might differ.
        here = captures.count <= _FEW or _has_other_spaces(store, snapshot)
        return order, run.groups or (captures if here else listed)

    order, rows = _read(store, run.first, read)
    settings = run.first.state.settings
    with enrolling(
        context.runtime, settings, rows, captures.count, order, lease, captures.in_memory, bool(run.groups)
    ) as (pool, results):
        yield order, pool, results


def _has_other_spaces(store: Store, snapshot: Snapshot) -> bool:
    subjects = store.labels.subjects(snapshot.segments)
    return bool(pc.any(pc.match_substring_regex(subjects, f"[{OTHER_SPACES}]")).as_py())


def _read(store: Store, first: Snapshot, reader: Callable[[Snapshot], _T]) -> _T:
    """From the latest version, which may be the empty one before the first."""
    return store.read(reader) if store.log.latest() else reader(first)


def _dry_run(context: Context, captures: Captures, run: _Run) -> int:
    with _extracting(context, captures, run, None) as (_, _, results):
        outcomes = Outcomes.joined([result.outcomes for result in results])
    related = _read(context.store, run.first, lambda snapshot: Related.to(outcomes, context.store, snapshot))
    verdicts = Verdicts(outcomes, related, Findings(), run.groups.take(len(outcomes)) if run.groups else None)
    for report, _, span in run.spans(len(outcomes)):
        verdicts.count_in(report, span, planned=True)
    return run.first.version


def _commit(
    context: Context, run: _Run, results: list[Enrolled], sizes: list[int] | None, known: HashSet, occasion: Occasion
) -> int:
    """Under the commit lease, so that what other writers enrolled meanwhile is not enrolled again.

    With `all_or_none`, the outcomes come in groups of these `sizes`.
    """
    store, first, request = context.store, run.first, run.request
    outcomes = Outcomes.joined([result.outcomes for result in results])
    parts = tuple(result.segment for result in results if result.segment)
    with store.leases.hold("commit"):
        base = store.log.latest() or first
        if (base.state.settings, base.state.weights) != (first.state.settings, first.state.weights):
            raise UsageError(f"{store.folder.url} was made meanwhile by another enrolment, with other settings")
        related = Related.to(outcomes, store, base)
        records = {} if request.allow_unlike else related.records(known)

        def drafted(verdicts: Verdicts) -> Snapshot:
            spread = OnWorkers(context, replace(base, segments=parts), "Dropping refused rows")
            kept = drop_rows(store.folder, parts, verdicts.unwanted_rows, spread)
            draft = replace(base, segments=(*base.segments, *kept))
            return prepare(context, draft, occasion, base.state.subjects + verdicts.new_subjects)

        findings = Findings()
        verdicts = Verdicts(outcomes, related, findings, sizes)
        draft = drafted(verdicts)
        newcomers = verdicts.newcomers(records, request.reject_duplicates)
        while newcomers:
            found = vet(context, draft, newcomers)
            findings = Findings(findings.refused | found.refused, findings.unlike | found.unlike)
            before, verdicts = verdicts, Verdicts(outcomes, related, findings, sizes)
            draft = drafted(verdicts) if found.refused else draft
            # A copy of an image becomes new when the first is withheld.
            newcomers = verdicts.newcomers(records, request.reject_duplicates, before)
        added = verdicts.added
        if request.restore_erased:
            draft = replace(draft, state=with_restored(store.folder, draft.state, added))
        if run.attributes.values or run.attributes.rows:
            draft = with_attributes(store, draft, run.attributes.of(verdicts.accepted()))
        if added or draft.state != base.state:
            base = store.commit(base, draft, "enroll", added=len(added))
        entries: dict[tuple[str | None, str | None, str | None], None] = {}  # as a set that keeps its order
        for report, key, span in run.spans(len(outcomes)):
            verdicts.count_in(report, span, planned=False)
            entries |= dict.fromkeys(verdicts.audited(span, key))
        record_many(store, "enroll", base.version, entries)
        for part in set(parts).difference(base.segments):
            store.folder.delete(part.name)
        return base.version
