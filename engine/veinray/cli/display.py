"""What commands print. Results go to standard output; progress and messages to standard error."""

import io
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from rich.cells import cell_len

from veinray.kernels.threads import chunks
from veinray.results import Duplicate, Identification

_PLAIN_EVERY = 10  # seconds between progress lines in a log


def plain(value: object) -> str:
    """With control characters escaped, so that a terminal does not act on them."""
    text = "" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class _MessageFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def survive_closed_stderr() -> None:
    """Drop messages that cannot be written, as after `2>&1 | head`, so that the command still finishes its work."""
    if isinstance(sys.stderr, io.TextIOWrapper):
        file = _MessageFile(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(file, sys.stderr.encoding, "backslashreplace", write_through=True)


def say(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(record: Any) -> None:
    print(json.dumps(asdict(record)))


def print_fields(record: Any) -> None:
    print_rows(
        (name.replace("_", " "), ", ".join(value) if isinstance(value, list) else value)
        for name, value in asdict(record).items()
    )


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, a screenful at a time, so that a long table starts at once."""
    widths: list[int] = []
    for chunk in chunks(([plain(value) for value in row] for row in rows), 200):
        widths = [
            max(*map(cell_len, column), widths[at] if widths else 0)
            for at, column in enumerate(zip(*chunk, strict=True))
        ]
        lines = (
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
            for row in chunk
        )
        print("\n".join(line.rstrip() for line in lines), flush=True)


def print_identifications(records: Iterable[Identification]) -> None:
    def rows() -> Iterator[Sequence[object]]:
        yield "probe", "decision", "threshold", "rank", "subject", "score", "false-match rate"
        for record in records:
            head = [record.probe, record.decision, record.threshold and f"{record.threshold:.1f}"]
            for rank, candidate in enumerate(record.candidates, 1):
                chance = "< 1e-12" if candidate.fmr < 1e-12 else f"{candidate.fmr:.1g}"
                yield *head, rank, candidate.subject, f"{candidate.score:.1f}", chance
                head = [""] * 3
            if not record.candidates:
                yield *head, "", "", "", ""

    print_rows(rows())


def print_pairs(pairs: Iterable[Duplicate], titles: tuple[str, str] = ("subject a", "subject b")) -> None:
    rows = ((p.subject_a, p.subject_b, f"{p.score:.1f}", p.path_a or p.sample_a, p.path_b or p.sample_b) for p in pairs)
    print_rows([(*titles, "score", "sample a", "sample b"), *rows])


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and plain lines in a log. Both give the rate and the time left."""
    start = shown = time.monotonic()
    done = 0

    def status() -> str:
        rate = done / max(time.monotonic() - start, 1e-3)
        return (
            f"{done:,}/{total:,}, {rate:,.1f} a second, {timedelta(seconds=round((total - done) / rate))} left"
            if done
            else ""
        )

    if not sys.stderr.isatty():

        def log(count: int) -> None:
            nonlocal done, shown
            done += count
            if time.monotonic() - shown > _PLAIN_EVERY or (done == total and time.monotonic() - start > 1):
                shown = time.monotonic()
                say(f"{label}: {status()}")

        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress

    with Progress(
        label,
        BarColumn(),
        "{task.description}",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=total)

        def draw(count: int) -> None:
            nonlocal done
            done += count
            bar.update(task, completed=done, description=status())

        yield draw
