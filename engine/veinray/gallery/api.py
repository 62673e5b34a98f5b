"""The public interface. Each method imports what it needs, so that looking at a gallery loads no kernels."""

import builtins
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from veinray.cluster.compute import Compute
from veinray.decision.calibration import DEFAULT_FMR, DEFAULT_FPIR, FALSE_PAIRS, LEAST_RATE
from veinray.errors import UsageError
from veinray.gallery.auditing import Moment, read_audit
from veinray.gallery.spellings import Spellings
from veinray.gallery.subsets import Where, conditions_of
from veinray.inputs.attributes import Value, Wanted, one_value_each
from veinray.inputs.capture import Capture, subject_id
from veinray.inputs.sources import Captures, Source, one_person
from veinray.io import files
from veinray.progress import Progress, silent
from veinray.results import (
    AuditRecord,
    CheckReport,
    Enrolment,
    Identification,
    Info,
    Key,
    Merge,
    Operation,
    Receipt,
    Role,
    Sample,
    Subject,
    SubjectPage,
    Verification,
)
from veinray.store import keys
from veinray.store.samples import samples_of
from veinray.store.store import Store

if TYPE_CHECKING:
    from veinray.drafts.context import Context
    from veinray.gallery.explanation import Explanation
    from veinray.gallery.searcher import Searcher
    from veinray.gallery.subjects import Directory


class Gallery:
    """A gallery in a folder or at an s3:// URL. The first `enroll` creates it.

    Every call sees the latest commit, from any process, and calls may come from several threads. `weights` is a
    safetensors file of VGG-16; `progress` is told of long work; the other options are those of `Compute`.
    """

    def __init__(
        self,
        path: files.PathLike,
        *,
        weights: files.PathLike | None = None,
        workers: int | None = None,
        address: str | None = None,
        device: Any = "auto",
        gpu_fraction: float = 1.0,
        shards: int | None = None,
        progress: Progress = silent,
    ) -> None:
        self._store = Store(path)
        self._spellings = Spellings(self._store)
        self._compute = Compute(workers, address, str(device), gpu_fraction, shards)
        self._weights, self._progress = weights, progress

    @cached_property
    def _context(self) -> "Context":
        from veinray.cluster.runtime import Runtime
        from veinray.drafts.context import Context

        return Context(self._store, Runtime(self._compute, self._progress, self._weights))

    @cached_property
    def _searcher(self) -> "Searcher":
        from veinray.gallery.searcher import Searcher

        return Searcher(self._context)

    @cached_property
    def _directory(self) -> "Directory":
        from veinray.gallery.subjects import Directory

        return Directory(self._store)

    def _stored_id(self, subject: str) -> str:
        return self._spellings.speller()(subject_id(subject))

    def enroll(
        self,
        source: Source,
        *,
        subject: str | None = None,
        instance: str | None = None,
        session: str | None = None,
        modality: str | None = None,
        cropped: bool | None = None,
        profile: str | None = None,
        pattern: str | None = None,
        dry_run: bool = False,
        restore_erased: bool = False,
        reject_duplicates: bool = False,
        allow_unlike: bool = False,
        all_or_none: bool = False,
        attributes: Wanted = (),
        group: str | None = None,
    ) -> Enrolment:
        """Add a manifest, a data frame, a folder, `Capture`s, or images of one `subject`. It is safe to repeat.

        `subject`, `instance` and `session` each replace that label of the source, and leave it the others.
        `attributes` names the columns to keep for each subject, or maps names to values for all of them. With
        `all_or_none`, a subject that has an image rejected gets none.
        """
        from veinray.gallery.enrolment import Request, enroll

        labels = {"subject": subject, "instance": instance, "session": session}
        given = {name: label for name, label in labels.items() if label not in (None, "")}
        if subject is not None:
            subject_id(subject)
        elif given:
            raise UsageError("an instance or a session needs a subject")
        request = Request(
            modality, cropped, profile, dry_run, restore_erased, reject_duplicates, group, allow_unlike, all_or_none
        )
        captures = Captures(source, True, pattern, given, self._spellings.speller(), attributes)
        return enroll(self._context, captures, request)

    def enroll_each(
        self,
        enrolments: Sequence[Sequence[Capture]],
        *,
        restore_erased: bool = False,
        reject_duplicates: bool = False,
        allow_unlike: bool = False,
        all_or_none: bool = False,
        attributes: Wanted = (),
        keys: Sequence[str | None] = (),
    ) -> builtins.list[Enrolment]:
        """Add several lists of captures to an existing gallery in one run, and report on each list separately.

        `keys` name who asked for each list, for the audit trail.
        """
        from veinray.gallery.enrolment import Request, enroll_each

        self._store.snapshot()
        flat = [capture for own in enrolments for capture in own]
        captures = Captures(flat, True, spell=self._spellings.speller(), attributes=attributes)
        request = Request(
            restore_erased=restore_erased,
            reject_duplicates=reject_duplicates,
            allow_unlike=allow_unlike,
            all_or_none=all_or_none,
        )
        return enroll_each(self._context, captures, request, [len(own) for own in enrolments], keys)

    def identify(
        self,
        source: Source,
        *,
        top: int = 10,
        fpir: float = DEFAULT_FPIR,
        exhaustive: bool = False,
        pattern: str | None = None,
        where: Where = None,
    ) -> builtins.list[Identification]:
        """One record for each probe, in order. A stranger is named with chance `fpir`.

        `where` maps attributes to a value or to several, and only the subjects who have one of each are searched.
        """
        return [*self.identify_each(source, top=top, fpir=fpir, exhaustive=exhaustive, pattern=pattern, where=where)]

    def identify_each(
        self,
        source: Source,
        *,
        top: int = 10,
        fpir: float = DEFAULT_FPIR,
        exhaustive: bool = False,
        pattern: str | None = None,
        where: Where = None,
    ) -> Iterator[Identification]:
        """The records of `identify` as they are made, for more probes than fit in memory."""
        from veinray.gallery.identification import check_options, identify

        check_options(fpir, top)
        conditions = conditions_of(where, self._store.snapshot().state)
        captures = Captures(source, False, pattern)
        return identify(self._context, self._searcher, captures, top, fpir, exhaustive, conditions)

    def identify_people(
        self,
        people: Sequence[Sequence[Capture]],
        *,
        top: int = 10,
        fpir: float = DEFAULT_FPIR,
        where: Where = None,
        keys: Sequence[str | None] = (),
    ) -> builtins.list[Identification]:
        """One search for each list of captures, in this process. `keys` name who asked, for the audit trail."""
        from veinray.gallery.identification import check_options, identify_people

        check_options(fpir, top)
        each, asked = [[*Captures(own, False)] for own in people], keys or [None] * len(people)
        return identify_people(self._context, self._searcher, each, top, fpir, where, asked) if each else []

    def verify(self, subject: str, image: Source, *, fmr: float = DEFAULT_FMR) -> Verification:
        """Are these, one or more images of a person, the subject's? Someone else is accepted with chance `fmr`."""
        from veinray.gallery.identification import check_options, verify

        check_options(fmr)
        return verify(self._context, self._searcher, self._stored_id(subject), one_person(image), fmr)

    def explain(
        self, image: Source, *, top: int = 10, fpir: float = DEFAULT_FPIR, where: Where = None
    ) -> "Explanation":
        """A search with one or more images of a person, and a picture of each stage that they got through."""
        from veinray.gallery.explanation import explain
        from veinray.gallery.identification import check_options

        check_options(fpir, top)
        return explain(self._context, self._searcher, one_person(image), top, fpir, where)

    def dedupe(self, *, false_pairs: float | None = None, strays: bool = False) -> builtins.list[Any]:
        """A `Duplicate` for each pair of subjects that share a hand or finger, best first.

        About `false_pairs` (0.1) of them are chance. With `strays`, it is a `Stray` for each sample that does not
        match the rest of its own record.
        """
        from veinray.gallery.duplicates import dedupe
        from veinray.gallery.strays import find_strays

        if strays and false_pairs is not None:
            raise UsageError("the number of false pairs does not apply to strays")
        if false_pairs is not None and not false_pairs >= LEAST_RATE:
            raise UsageError(f"the number of false pairs must be at least {LEAST_RATE}")
        if strays:
            return find_strays(self._context, self._searcher)
        return dedupe(self._context, self._searcher, false_pairs or FALSE_PAIRS)

    def erase(self, *subjects: str, samples: Sequence[str] = ()) -> Receipt:
        """Remove either subjects or single samples from every file. With neither, finish an interrupted erasure."""
        from veinray.gallery.erasure import erase

        receipt = erase(self._context, self._spellings, [*map(subject_id, subjects)], samples)
        self.close()
        return receipt

    def rename(
        self, old: str, new: str, *, merge: bool = False, attributes: Mapping[str, Value | None] | None = None
    ) -> int:
        """Give a subject another ID, which with `merge` may be in use. Returns the number of samples moved.

        `attributes` are set in the same commit.
        """
        from veinray.gallery.renaming import rename

        values = one_value_each((attributes or {}).items())
        return rename(self._context, self._spellings, subject_id(old), subject_id(new), merge, values)

    def index(self, *, refit: bool = False) -> Info:
        """Merge small segments and rebuild every index from Parquet; with `refit`, the model too."""
        from veinray.gallery.indexing import index

        index(self._context, refit)
        return self.info()

    def reextract(
        self, *, profile: str | None = None, drop_missing: bool = False, images: Source | None = None
    ) -> Enrolment:
        """Make every template anew, from the same pixels among `images` or else from its recorded path.

        Only with `drop_missing` may an image be gone.
        """
        from veinray.gallery.erasure import forget_dropped
        from veinray.gallery.reextraction import reextract

        before = self.info().subjects
        report = reextract(self._context, profile, drop_missing, None if images is None else Captures(images, False))
        if report.rejections and self.info().subjects != before:
            forget_dropped(self._store)
        return report

    def check(self) -> CheckReport:
        """Verify every checksum and count, and rebuild damaged caches."""
        from veinray.gallery.checking import check

        return check(self._context)

    def list(self) -> builtins.list[Sample]:
        """Every sample, by subject."""
        return samples_of(self._store.read(lambda snapshot: self._store.labels.all(snapshot.segments)))

    def subjects(self, *, where: Where = None, after: str | None = None, limit: int = 100) -> SubjectPage:
        """A page of subjects in the order of their IDs, from the first that comes `after` the one given."""
        return self._directory.page(where, after, limit)

    def subjects_each(self, *, where: Where = None) -> Iterator[Subject]:
        """The subjects of all the pages."""
        return self._directory.each(where)

    def subject(self, subject: str) -> Subject:
        """One subject's attributes and samples."""
        from veinray.gallery.subjects import show

        return show(self._store, self._stored_id(subject))

    def set(
        self, subject: str, attributes: Mapping[str, Value | None] | None = None, /, **more: Value | None
    ) -> Subject:
        """Change these attributes of a subject, and leave the others. None or empty text removes one."""
        from veinray.gallery.subjects import set_attributes

        values = one_value_each([*(attributes or {}).items(), *more.items()])
        return set_attributes(self._store, self._stored_id(subject), values)

    def merge(
        self,
        source: "files.PathLike | Gallery",
        *,
        erasures_only: bool = False,
        yes: bool = False,
        same_person: Collection[str] = (),
    ) -> Merge:
        """Add another gallery's templates, attributes and erasures. Only with `yes` is anything removed from this one.

        An ID that both have must match by its samples, unless it is among `same_person`.
        """
        from veinray.gallery.merging import Options, merge

        known = [*map(self._stored_id, [same_person] if isinstance(same_person, str) else same_person)]
        theirs = source._store if isinstance(source, Gallery) else Store(source)
        report = merge(self._context, theirs, Options(erasures_only, yes, known))
        if report.removed:
            self.close()
        return report

    def add_key(self, name: str, role: Role) -> str:
        """A new key for the service. Only its hash is stored, so it cannot be shown again."""
        return keys.add_key(self._store, name, role)

    def revoke_key(self, name: str) -> None:
        keys.revoke_key(self._store, name)

    def list_keys(self) -> builtins.list[Key]:
        self._store.snapshot()
        return sorted(keys.stored_keys(self._store).values(), key=lambda key: key.name)

    def find_key(self, secret: str) -> Key | None:
        """The name and role of a key, if it is valid now."""
        return keys.find_key(self._store, secret)

    def audit(self, *, subject: str | None = None, since: Moment | None = None) -> builtins.list[AuditRecord]:
        """Who did what, oldest first. A time with no zone is in UTC."""
        return [*self.audit_each(subject=subject, since=since)]

    def audit_each(self, *, subject: str | None = None, since: Moment | None = None) -> Iterator[AuditRecord]:
        """The records of `audit`, made one at a time."""
        return read_audit(self._store, None if subject is None else self._stored_id(subject), since)

    def audit_days(self) -> int:
        """How long audit records are kept."""
        self._store.snapshot()
        return self._store.recorder.trail.keep_days()

    def set_audit_days(self, days: int) -> None:
        """Delete older records, now and from now on."""
        if not isinstance(days, int) or days < 1:
            raise UsageError(f"audit records are kept for a whole number of days, at least 1, not {days}")
        self._store.snapshot()
        self._store.recorder.trail.set_keep_days(days)

    def info(self) -> Info:
        snapshot = self._store.snapshot()
        state, model, settings = snapshot.state, snapshot.state.model, snapshot.state.settings
        return Info(
            subjects=state.subjects,
            templates=state.templates,
            modality=str(settings.modality),
            cropped=settings.cropped,
            profile=str(settings.profile),
            threshold=round(model.calibration.threshold(DEFAULT_FPIR, state.templates * settings.views), 3)
            if model
            else None,
            version=snapshot.version,
            segments=len(snapshot.segments),
            parquet_bytes=sum(segment.size for segment in snapshot.segments),
            fitted_on=model.fitted_on if model else 0,
            format_version=state.format,
            extractor_version=state.extractor,
            weights_sha256=state.weights,
            attributes=[*state.attribute_names],
        )

    def history(self) -> builtins.list[Operation]:
        """What was done and when, oldest first. It names nobody."""
        return [*self._store.log.history(self._store.snapshot())]

    def warm_up(self) -> None:
        """Load the network and the index now, and not in the first search. It warns if searches cannot be audited."""
        from veinray.gallery.identification import warm_up

        warm_up(self._context, self._searcher)

    def close(self) -> None:
        """Write waiting audit records, and release the index and any search actors, which a later call opens again."""
        self._store.recorder.flush()
        vars(self).pop("_directory", None)
        if "_searcher" in vars(self):
            self._searcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
