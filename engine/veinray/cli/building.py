"""Commands that change a gallery."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

import veinray
from veinray.cli.display import counted, print_fields, print_json, print_rows, say
from veinray.cli.options import EXTRACTING, REJECTED, Json, Location, Pattern, with_options
from veinray.errors import UsageError
from veinray.results import Rejection
from veinray.settings import Modality, Profile

_SHOWN = 20  # rejections, when a table holds them all


@with_options(*EXTRACTING)
def enroll(
    gallery: Location,
    source: Annotated[
        str, Argument(help="A manifest, a folder with a subfolder for each subject, or with --subject an image.")
    ],
    modality: Annotated[Modality | None, Option(help="Set by the first enrolment.")] = None,
    cropped: Annotated[
        bool, Option("--cropped", help="The images are ready regions. Set by the first enrolment.")
    ] = False,
    profile: Annotated[Profile | None, Option(help="Set by the first enrolment.")] = None,
    pattern: Pattern = None,
    subject: Annotated[str | None, Option(help="Enrol all of SOURCE under this ID.")] = None,
    instance: Annotated[str | None, Option(help="With --subject: which finger or hand.")] = None,
    session: Annotated[str | None, Option(help="With --subject: when, or on what, it was captured.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be enrolled, and change nothing.")] = False,
    rejects: Annotated[str | None, Option(metavar="FILE", help="Write the rejections as a manifest.")] = None,
    reject_duplicates: Annotated[
        bool, Option("--reject-duplicates", help="Refuse images that match another subject.")
    ] = False,
    allow_unlike: Annotated[
        bool, Option("--allow-unlike", help="Admit images that do not match their subject's earlier ones.")
    ] = False,
    restore_erased: Annotated[bool, Option("--restore-erased", help="Enrol images even if they were erased.")] = False,
    all_or_none: Annotated[
        bool, Option("--all-or-none", help="Enrol none of a subject's images if any of them is rejected.")
    ] = False,
    attributes: Annotated[
        list[str] | None,
        Option(metavar="COLUMN,...", help="Manifest columns to keep for each subject. NAME=VALUE sets one for all."),
    ] = None,
    group: Annotated[str | None, Option(help="Let this Unix group use a new gallery.")] = None,
    **options: Any,
) -> None:
    """Add images to a gallery, creating it if need be. It is safe to repeat."""
    from veinray.io.tables import check_output, write_table

    if rejects:
        check_output(rejects, [source])
    report = veinray.Gallery(gallery, **options).enroll(
        source,
        subject=subject,
        instance=instance,
        session=session,
        modality=modality,
        cropped=cropped or None,
        profile=profile,
        pattern=pattern,
        dry_run=dry_run,
        restore_erased=restore_erased,
        reject_duplicates=reject_duplicates,
        allow_unlike=allow_unlike,
        all_or_none=all_or_none,
        attributes=[item for given in attributes or () for item in given.split(",")],
        group=group,
    )
    if rejects:  # before anything is printed, which fails if the reader has gone
        write_table(rejects, report.rejections, Rejection)
    if report.planned:
        print_rows(
            [("path", "subject", "instance", "session"), *(tuple(vars(planned).values()) for planned in report.planned)]
        )
    for path in report.changed:
        say(f"changed: {path} held another image when it was enrolled before; the gallery keeps both")
    for path in report.unlike:
        say(f"unlike: {path} matches none of its subject's earlier samples; it was enrolled as another hand or finger")
    if dry_run and reject_duplicates:
        say("a dry run extracts no templates, so it did not look for duplicates")
    verb = "would be enrolled" if dry_run else "enrolled"
    finish(
        report.rejections,
        f"{report.enrolled:,} {verb}, {report.already_there:,} already there, {report.rejected:,} rejected",
        rejects,
    )


def finish(rejections: Sequence[Rejection], summary: str, table: str | None = None) -> None:
    for rejection in rejections[: _SHOWN if table else None]:
        line = f"{rejection.path}: {rejection.cause}"
        say(f"withheld: {line}" if rejection.code == "withheld" else f"rejected: {line} (code: {rejection.code})")
    if table and len(rejections) > _SHOWN:
        say(f"{table} lists the rest")
    say(summary)
    if rejections:
        raise typer.Exit(REJECTED)


@with_options("workers", "address")
def index(
    gallery: Location,
    refit: Annotated[bool, Option("--refit", help="Fit the model anew as well.")] = False,
    **options: Any,
) -> None:
    """Rebuild every index from Parquet. Enrolment keeps them current without this."""
    info = veinray.Gallery(gallery, **options).index(refit=refit)
    say(f"{counted(info.templates, 'template')} indexed in {counted(info.segments, 'segment')}")


@with_options()
def erase(
    gallery: Location,
    subjects: Annotated[list[str] | None, Argument(metavar="SUBJECT...")] = None,
    sample: Annotated[
        list[str] | None, Option(help="A sample to erase, as `list` names it, in place of SUBJECT.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Remove subjects from every file, and print a receipt. With none, finish an interrupted erasure."""
    from veinray.gallery.erasure import check_choice

    subjects, sample = subjects or [], sample or []
    check_choice(subjects, sample)
    if (subjects or sample) and not yes:
        if not sys.stdin.isatty():
            raise UsageError("erasure cannot be undone; pass --yes to confirm it")
        chosen = counted(len(subjects), "subject") if subjects else counted(len(sample), "sample")
        typer.confirm(f"Erase {chosen} for good?", abort=True, err=True)
    receipt = veinray.Gallery(gallery, **options).erase(*subjects, samples=sample)
    for other in receipt.look_alikes:
        say(f"not erased: {other!r} is another subject, whose ID differs only in the kind of space")
    (print_json if as_json else print_fields)(receipt)


@with_options()
def rename(
    gallery: Location,
    old: str,
    new: str,
    merge: Annotated[bool, Option("--merge", help="Join OLD to NEW, which exists.")] = False,
    **options: Any,
) -> None:
    """Give a subject another ID."""
    say(f"{counted(veinray.Gallery(gallery, **options).rename(old, new, merge=merge), 'sample')} moved")


@with_options(*EXTRACTING)
def reextract(
    gallery: Location,
    profile: Annotated[Profile | None, Option(help="Change to this profile.")] = None,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Go on without the samples whose images are gone.")
    ] = False,
    images: Annotated[
        str | None, Option(metavar="SOURCE", help="A folder or manifest in which to find the images by their pixels.")
    ] = None,
    **options: Any,
) -> None:
    """Make every template anew from its image, with this extractor and these weights."""
    report = veinray.Gallery(gallery, **options).reextract(profile=profile, drop_missing=drop_missing, images=images)
    finish(report.rejections, f"{report.enrolled:,} extracted anew, {report.rejected:,} dropped")
