"""Commands that look at a gallery or a machine."""

from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

import typer
from typer import Argument, Option

import veinray
from veinray.cli.display import counted, plain, print_fields, print_json, print_rows, say
from veinray.cli.options import Json, Location, Output, Weights, with_options
from veinray.results import Operation, Sample


def info(gallery: Location, as_json: Json = False) -> None:
    """Show a gallery's counts and settings."""
    (print_json if as_json else print_fields)(veinray.Gallery(gallery).info())


def list_samples(gallery: Location, output: Output = None) -> None:
    """List the subjects and their samples."""
    emit(veinray.Gallery(gallery).list(), Sample, output)


def history(gallery: Location, output: Output = None) -> None:
    """List what was done to a gallery, and when. It names nobody."""
    emit(veinray.Gallery(gallery).history(), Operation, output)


def emit(records: Iterable[Any], kind: type, output: str | None) -> None:
    from veinray.io.tables import write_table

    if output:
        write_table(output, records, kind)
    else:
        print_rows(chain([list(kind.__annotations__)], (list(vars(record).values()) for record in records)))


@with_options()
def check(gallery: Location, **options: Any) -> None:
    """Verify every checksum and count. The exit status is 0 only if the gallery is whole."""
    report = veinray.Gallery(gallery, **options).check()
    for name in report.rebuilt:
        say(f"rebuilt: {name}")
    print(plain("\n".join(report.problems)) or f"whole: {counted(report.files, 'file')} checked")
    if not report.whole:
        raise typer.Exit(1)


def doctor(
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH...", help="Galleries or image folders that must be visible.")
    ] = None,
    address: Annotated[str | None, Option(help="Also examine each node of this Ray cluster.")] = None,
    weights: Weights = None,
) -> None:
    """Check versions, weights, GPUs, nodes and storage, and say how to fix what is wrong."""
    from veinray.cluster.diagnosis import diagnose

    failed = False
    for finding in diagnose(address, paths or [], weights):
        print(plain(f"{'FAIL' if finding.fix else 'ok  '}  {finding.subject}: {finding.detail}"), flush=True)
        if finding.fix:
            failed = True
            print(f"      fix: {finding.fix}")
    if failed:
        raise typer.Exit(1)
