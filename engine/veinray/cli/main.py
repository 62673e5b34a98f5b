"""The `veinray` command."""

import atexit
import gc
import io
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from veinray.cli import building, inspecting, searching, sites, standalone
from veinray.cli.display import say, survive_closed_stderr
from veinray.errors import UsageError, VeinrayError

_COMMANDS: dict[str, list[Any]] = {
    "Build": [building.enroll, building.erase, building.rename, building.index, building.reextract],
    "Search": [searching.identify, searching.verify, searching.explain, searching.dedupe, searching.serve],
    "Inspect": [inspecting.info, inspecting.list_samples, inspecting.history, inspecting.check, inspecting.doctor],
    "Run at sites": [sites.subjects, sites.set_attributes, sites.audit, sites.merge],
    "Try and measure": [
        standalone.demo,
        standalone.compare,
        standalone.synth,
        standalone.evaluate,
        standalone.export_weights,
    ],
}
_NAMES: dict[Any, str] = {inspecting.list_samples: "list", sites.set_attributes: "set"}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("veinray"))
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Identify people by their finger, hand or palm veins."""


def _program(wanted: str | None) -> typer.Typer:
    """With only the `wanted` command, if there is one of that name, since Typer takes 0.1 s to prepare them all."""
    # Tracebacks stay plain, since the pretty ones can print templates.
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, callback=_root)
    every = {
        _NAMES.get(command, command.__name__.replace("_", "-")): (panel, command)
        for panel, commands in _COMMANDS.items()
        for command in commands
    }
    for name, (panel, command) in every.items():
        if name == wanted or wanted not in every:
            app.command(name, rich_help_panel=panel)(command)
    if wanted not in every:
        app.add_typer(sites.keys, name="keys", rich_help_panel="Run at sites")
    return app


def run(arguments: Sequence[str] | None = None) -> None:
    """It always ends in SystemExit: 0 done, 1 failed, 2 wrong usage, 3 done but some files were rejected."""
    words = sys.argv[1:] if arguments is None else arguments
    try:
        _program(words[0] if words else None)(arguments, prog_name="veinray")
    except (VeinrayError, OSError) as error:
        say(f"veinray: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)


def main(arguments: Sequence[str] | None = None) -> None:
    """The program's entry point. Settings that affect the whole process belong here, or in `service.server`."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that leases and Ray are released
    # Imports make many objects that last. Collecting among them, also at exit, took a quarter of a short command.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    # Where SciPy is installed, Numba imports it for linear algebra, which no kernel uses. That is a tenth of a command.
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    survive_closed_stderr()
    # Pillow warns of odd tags and of large pictures. veinray reads the first, and has its own limit for the second.
    warnings.filterwarnings("ignore", module="PIL")
    run(arguments)
