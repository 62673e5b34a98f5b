"""Arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from veinray.cli.display import progress

REJECTED = 3  # the exit status when the work is done but some files were rejected

Location = Annotated[str, Argument(metavar="GALLERY", help="A folder or an s3:// URL.")]
Output = Annotated[str | None, Option(metavar="FILE", help="Write a .jsonl, .csv or .parquet file instead of a table.")]
Pattern = Annotated[
    str | None, Option(metavar="REGEX", help="Label a folder's files by the groups subject, instance and session.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="Only subjects with this attribute. Repeat it: any value of a name, all names."),
]
Fmr = Annotated[float, Option(help="The share of other people that may be accepted.")]
Top = Annotated[int, Option(help="Candidates to list.")]
Fpir = Annotated[float, Option(help="The share of strangers that may be named.")]
Weights = Annotated[
    str | None,
    Option(metavar="FILE", help="VGG-16, for the paper profile or extractor 1; else $VEINRAY_WEIGHTS or the hub."),
]

_PANEL = "Where it runs"
_SHARED = {
    "weights": (Weights, None),
    "workers": (
        Annotated[
            int | None,
            Option(help="CPU workers; one a core by default; 0 works in this process alone.", rich_help_panel=_PANEL),
        ],
        None,
    ),
    "address": (
        Annotated[
            str | None, Option(help="A Ray cluster: auto in a job, local for the embedded one.", rich_help_panel=_PANEL)
        ],
        None,
    ),
    "device": (Annotated[str, Option(help="auto, cpu or cuda.", rich_help_panel=_PANEL)], "auto"),
    "gpu_fraction": (Annotated[float, Option(help="Of a GPU for each extraction actor.", rich_help_panel=_PANEL)], 1.0),
    "shards": (
        Annotated[
            int | None, Option(help="Search actors; by default, from the gallery's size.", rich_help_panel=_PANEL)
        ],
        None,
    ),
}
ONE_IMAGE = ("weights", "device")
EXTRACTING = ("weights", "workers", "address", "device", "gpu_fraction")
SEARCHING = (*EXTRACTING, "shards")

_Command = Callable[..., None]


def with_options(*names: str) -> Callable[[_Command], _Command]:
    """Add shared options to a command. It receives them, and the progress display, as `**options`."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            command(**arguments, progress=progress)

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, annotation=_SHARED[name][0], default=_SHARED[name][1]
            )
            for name in names
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return run

    return decorate
