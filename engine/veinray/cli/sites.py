"""Commands for running a gallery at several sites: subjects, keys, the audit trail and merging."""

import sys
from enum import StrEnum
from itertools import chain
from typing import Annotated, Any

import typer
from typer import Argument, Option

import veinray
from veinray.cli.display import counted, print_json, print_pairs, print_rows, say
from veinray.cli.inspecting import emit
from veinray.cli.options import Json, Location, Output, Where, with_options
from veinray.errors import UnconfirmedError
from veinray.results import AuditRecord, Key, Subject

keys = typer.Typer(help="Give each client of the service a key of its own.", no_args_is_help=True)


class _Role(StrEnum):
    SEARCH = "search"
    ENROLL = "enroll"
    ADMIN = "admin"


@keys.command("add")
def add_key(
    gallery: Location,
    name: str,
    role: Annotated[_Role, Option(help="search: identify and verify; enroll: also enrol and explain; admin: all.")],
) -> None:
    """Print a new key. It is shown only now, since only its hash is stored."""
    print(veinray.Gallery(gallery).add_key(name, role.value))


@keys.command("list")
def list_keys(gallery: Location, output: Output = None) -> None:
    """List the keys' names and roles."""
    emit(veinray.Gallery(gallery).list_keys(), Key, output)


@keys.command("revoke")
def revoke_key(gallery: Location, name: str) -> None:
    """Withdraw a key. Running services refuse it within a second."""
    veinray.Gallery(gallery).revoke_key(name)
    say(f"'{name}' is revoked")


def audit(
    gallery: Location,
    subject: Annotated[str | None, Option(metavar="ID", help="Only this subject's records.")] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Such as 2026-03-01 or 2026-03-01T09:30+01:00; UTC if it has no zone.")
    ] = None,
    output: Output = None,
    keep_days: Annotated[
        int | None, Option(metavar="N", help="From now on, delete records after N days; at first, 365.")
    ] = None,
) -> None:
    """List who searched for, enrolled, changed or erased whom, and when."""
    from veinray.io.tables import check_output

    opened = veinray.Gallery(gallery)
    if output:
        check_output(output)
    if keep_days is None or (subject, since, output) != (None, None, None):
        emit(opened.audit_each(subject=subject, since=since), AuditRecord, output)
    if keep_days is not None:  # afterwards, so that the records that it deletes are in the output
        opened.set_audit_days(keep_days)
    say(f"records are kept for {counted(opened.audit_days(), 'day')}")


def subjects(gallery: Location, where: Where = None, output: Output = None) -> None:
    """List the subjects with their attributes."""
    from veinray.io.tables import write_table

    opened = veinray.Gallery(gallery)
    found = opened.subjects_each(where=where)
    if output:
        write_table(output, found, Subject)
        return
    names = opened.info().attributes
    rows = ([one.subject, len(one.samples), *map(one.attributes.get, names)] for one in found)
    print_rows(chain([["subject", "samples", *names]], rows))


def set_attributes(
    gallery: Location,
    subject: str,
    values: Annotated[list[str], Argument(metavar="NAME=VALUE...", help="NAME= removes an attribute.")],
    as_json: Json = False,
) -> None:
    """Change a subject's attributes, and print them all."""
    from veinray.inputs.attributes import one_value_each, split_pair

    changed = veinray.Gallery(gallery).set(subject, one_value_each(map(split_pair, values)))
    if as_json:
        print_json(changed)
    else:
        print_rows(changed.attributes.items())


@with_options("workers", "address")
def merge(
    target: Annotated[str, Argument(help="The gallery that receives.")],
    source: Annotated[str, Argument(help="The gallery that is read, and not changed.")],
    erasures_only: Annotated[
        bool, Option("--erasures-only", help="Add nothing; only remove what SOURCE has erased.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Remove from TARGET what SOURCE has erased, without asking.")] = False,
    same_person: Annotated[
        list[str] | None, Option(metavar="ID", help="This ID is one person in both, though the samples do not match.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Add another gallery's templates, attributes and erasures to this one. It is safe to repeat."""
    gallery = veinray.Gallery(target, **options)
    try:
        report = gallery.merge(source, erasures_only=erasures_only, yes=yes, same_person=same_person or ())
    except UnconfirmedError as error:
        if not sys.stdin.isatty():
            raise
        typer.confirm(f"{error.effect.capitalize()}. Go on?", abort=True, err=True)
        report = gallery.merge(source, erasures_only=erasures_only, yes=True, same_person=same_person or ())
    if as_json:
        print_json(report)
    elif report.duplicates:
        print_pairs(report.duplicates, ("in target", "in source"))
    for kept in report.kept_attributes:
        say(f"kept: {kept.name} of '{kept.subject}' stays '{kept.kept}'; the source has '{kept.source}'")
    if report.duplicates:
        say(f"{counted(len(report.duplicates), 'pair')} of IDs may be one person; `veinray rename --merge` joins two")
    say(
        f"{report.added:,} added, {report.already_there:,} already there, "
        f"{report.left_out:,} left out as erased, {report.removed:,} removed"
    )
