"""Commands that search a gallery."""

import os
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import typer
from typer import Argument, Option

import veinray
from veinray.cli.display import counted, print_identifications, print_json, print_pairs, print_rows, say
from veinray.cli.options import (
    ONE_IMAGE,
    REJECTED,
    SEARCHING,
    Fmr,
    Fpir,
    Json,
    Location,
    Output,
    Pattern,
    Top,
    Where,
    with_options,
)
from veinray.decision.calibration import DEFAULT_FMR, DEFAULT_FPIR, FALSE_PAIRS
from veinray.errors import UsageError
from veinray.results import Duplicate, Identification, Stray

Images = Annotated[list[str], Argument(metavar="IMAGE...", help="One or more images of one person.")]


@with_options(*SEARCHING)
def identify(
    gallery: Location,
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Images, folders or manifests.")],
    top: Top = 10,
    fpir: Fpir = DEFAULT_FPIR,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Align with every template, with no shortlist.")] = False,
    output: Output = None,
    pattern: Pattern = None,
    where: Where = None,
    **options: Any,
) -> None:
    """Find who each probe is, or that it is nobody enrolled."""
    from veinray.io.tables import check_output, write_table

    if output:
        check_output(output, sources)
    tally: Counter[str] = Counter()

    def tallied(records: Iterable[Identification]) -> Iterator[Identification]:
        for record in records:
            tally[record.decision] += 1
            if record.error:
                tally["faulty"] += 1
                say(f"rejected: {record.probe}: {record.error}")
            yield record

    with veinray.Gallery(gallery, **options) as opened:
        records = tallied(
            opened.identify_each(sources, top=top, fpir=fpir, exhaustive=exhaustive, pattern=pattern, where=where)
        )
        if output:
            write_table(output, records, Identification)
        else:
            print_identifications(records)
    doubtful = f"{tally['ambiguous']:,} ambiguous, " if tally["ambiguous"] else ""
    say(f"{tally['match']:,} matched, {doubtful}{tally['no_match']:,} not matched, {tally['error']:,} rejected")
    if tally["faulty"]:
        raise typer.Exit(REJECTED)


@with_options(*ONE_IMAGE)
def verify(
    gallery: Location,
    subject: str,
    images: Images,
    fmr: Fmr = DEFAULT_FMR,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Decide whether the images are one subject's. Read the decision: no_match also exits with 0."""
    with veinray.Gallery(gallery, **options) as opened:
        result = opened.verify(subject, images, fmr=fmr)
    if as_json:
        print_json(result)
    elif result.candidate:
        print(f"{result.decision}: score {result.candidate.score:.1f}, threshold {result.threshold:.1f}")
    _exit_if_rejected(result.probe, result.error)


@with_options(*ONE_IMAGE)
def explain(
    gallery: Location,
    images: Images,
    output: Annotated[str, Option(metavar="FILE", help="A .png file.")],
    fpir: Fpir = DEFAULT_FPIR,
    where: Where = None,
    **options: Any,
) -> None:
    """Draw each stage of a search, to see where a capture goes wrong."""
    from veinray.io.tables import check_output, write_file

    url = check_output(output, images, (".png",))
    with veinray.Gallery(gallery, **options) as opened:
        explanation = opened.explain(images, fpir=fpir, where=where)
    write_file(url, explanation.png())
    print_identifications([explanation.identification])
    if explanation.hint:
        say(explanation.hint)
    _exit_if_rejected(explanation.identification.probe, explanation.identification.error)


def _exit_if_rejected(image: str, cause: str | None) -> None:
    if cause:
        say(f"rejected: {image}: {cause}")
        raise typer.Exit(REJECTED)


@with_options("workers", "address", "device", "shards")
def dedupe(
    gallery: Location,
    output: Output = None,
    false_pairs: Annotated[
        float | None,
        Option(help="How many pairs may be reported by chance, on average.", show_default=str(FALSE_PAIRS)),
    ] = None,
    strays: Annotated[
        bool, Option("--strays", help="List samples that do not match their own record instead.")
    ] = False,
    **options: Any,
) -> None:
    """Find one person under two IDs, and samples filed under the wrong subject."""
    from veinray.io.tables import check_output, write_table

    if output:
        check_output(output)
    with veinray.Gallery(gallery, **options) as opened:
        found = opened.dedupe(false_pairs=false_pairs, strays=strays)
    if output:
        write_table(output, found, Stray if strays else Duplicate)
    elif found and strays:
        header = "subject", "instance", "sample", "score", "matches", "path"
        print_rows([header, *((s.subject, s.instance, s.sample, f"{s.score:.1f}", s.matches, s.path) for s in found)])
    elif found:
        print_pairs(found)
    say(f"{counted(len(found), 'stray' if strays else 'pair')} found")


@with_options("weights", "address", "device", "shards")
def serve(
    gallery: Location,
    host: Annotated[str, Option(help="Anything but loopback needs a TLS proxy in front.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    **options: Any,
) -> None:
    """Answer searches over HTTP, with a review page. Clients send a key, VEINRAY_TOKEN or VEINRAY_ADMIN_TOKEN."""
    from veinray.progress import silent
    from veinray.service.access import Tokens
    from veinray.service.server import serve

    if not host:
        raise UsageError("the host is empty; 0.0.0.0 means every address")
    options["progress"] = silent
    opened = veinray.Gallery(gallery, workers=0, **options)
    given, admin = (os.environ.get(name, "").strip() or None for name in ("VEINRAY_TOKEN", "VEINRAY_ADMIN_TOKEN"))
    keys = opened.list_keys()
    tokens = Tokens(given or (None if keys else secrets.token_urlsafe(32)), admin)

    def announce(url: str) -> None:
        if tokens.search and not given:
            say(f"Token, shown only now: {tokens.search}")
        if not tokens.admin and all(key.role == "search" for key in keys):
            say("Enrolling and erasing are off; add a key that may do them, or set VEINRAY_ADMIN_TOKEN.")
        say(f"Serving on {url}")

    serve(opened, tokens, host, port, announce)
