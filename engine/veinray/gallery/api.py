"""The public interface. Each method imports what it needs, so that looking at a gallery loads no kernels."""

import builtins
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from veinray.cluster.compute import Compute
from veinray.decision.calibration import DEFAULT_FMR, DEFAULT_FPIR, FALSE_PAIRS, LEAST_RATE
from veinray.errors import UsageError
from veinray.gallery.spellings import Spellings
from veinray.inputs.attributes import Wanted
from veinray.inputs.capture import Capture, subject_id
from veinray.inputs.sources import Captures, Source, one_person
from veinray.io import files
from veinray.progress import Progress, silent
from veinray.results import (
    CheckReport,
    Enrolment,
    Identification,
    Info,
    Operation,
    Receipt,
    Sample,
    Verification,
)
from veinray.store.store import Store

if TYPE_CHECKING:
    from veinray.drafts.context import Context
    from veinray.gallery.explanation import Explanation
    from veinray.gallery.searcher import Searcher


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
    ) -> builtins.list[Identification]:
        """One record for each probe, in order. A stranger is named with chance `fpir`."""
        return [*self.identify_each(source, top=top, fpir=fpir, exhaustive=exhaustive, pattern=pattern)]

    def identify_each(
        self,
        source: Source,
        *,
        top: int = 10,
        fpir: float = DEFAULT_FPIR,
        exhaustive: bool = False,
        pattern: str | None = None,
    ) -> Iterator[Identification]:
        """The records of `identify` as they are made, for more probes than fit in memory."""
        from veinray.gallery.identification import check_options, identify

        check_options(fpir, top)
        self._store.snapshot()
        return identify(self._context, self._searcher, Captures(source, False, pattern), top, fpir, exhaustive)

    def verify(self, subject: str, image: Source, *, fmr: float = DEFAULT_FMR) -> Verification:
        """Are these, one or more images of a person, the subject's? Someone else is accepted with chance `fmr`."""
        from veinray.gallery.identification import check_options, verify

        check_options(fmr)
        subject = self._spellings.speller()(subject_id(subject))
        return verify(self._context, self._searcher, subject, one_person(image), fmr)

    def explain(self, image: Source, *, top: int = 10, fpir: float = DEFAULT_FPIR) -> "Explanation":
        """A search with one or more images of a person, and a picture of each stage that they got through."""
        from veinray.gallery.explanation import explain
        from veinray.gallery.identification import check_options

        check_options(fpir, top)
        return explain(self._context, self._searcher, one_person(image), top, fpir)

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

    def rename(self, old: str, new: str, *, merge: bool = False) -> int:
        """Give a subject another ID, which with `merge` may be in use. Returns the number of samples moved."""
        from veinray.gallery.renaming import rename

        return rename(self._context, self._spellings, subject_id(old), subject_id(new), merge)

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
        from veinray.gallery.reextraction import reextract

        return reextract(self._context, profile, drop_missing, None if images is None else Captures(images, False))

    def check(self) -> CheckReport:
        """Verify every checksum and count, and rebuild damaged caches."""
        from veinray.gallery.checking import check

        return check(self._context)

    def list(self) -> builtins.list[Sample]:
        """Every sample, by subject."""
        labels = self._store.read(lambda snapshot: self._store.labels.all(snapshot.segments))
        labels = labels.sort_by([(key, "ascending") for key in ("subject", "path", "sample")])
        columns = (labels[name].to_pylist() for name in ("subject", "instance", "session", "sample", "path", "quality"))
        return [
            Sample(subject, instance, session, sample.hex(), path, round(quality, 3))
            for subject, instance, session, sample, path, quality in zip(*columns, strict=True)
        ]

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
        )

    def history(self) -> builtins.list[Operation]:
        """What was done and when, oldest first. It names nobody."""
        return [*self._store.log.history(self._store.snapshot())]

    def close(self) -> None:
        """Release the index and any search actors. The gallery opens them again if it is used."""
        if "_searcher" in vars(self):
            self._searcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
