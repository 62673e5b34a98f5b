"""Printing Markdown tables, and timing."""

import time
from collections.abc import Callable, Iterable, Sequence


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they are made."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The median time of each, after a warm-up. They take turns, so that the machine's moods fall on all alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds + 1)][1:]
    return [sorted(column)[rounds // 2] for column in zip(*times, strict=True)]


RATIOS = ("What", "veinray", "Beside", "Its time", "Ratio", "Target")


def duration(value: float) -> str:
    unit, scale = next(
        (unit, scale) for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if value >= scale or unit == "µs"
    )
    return f"{value / scale:,.{1 if value < 100 * scale else 0}f} {unit}"


def ratio(what: str, ours: float, beside: str, theirs: float, target: float) -> tuple[str, ...]:
    """A row for being `target` times faster."""
    return (
        what,
        duration(ours),
        beside,
        duration(theirs),
        f"{theirs / ours:.1f}x faster",
        f"{target}x" + _missed(theirs / ours < target),
    )


def at_most(what: str, ours: float, beside: str, theirs: float, limit: float) -> tuple[str, ...]:
    """A row for taking at most `limit` times as long."""
    return (
        what,
        duration(ours),
        beside,
        duration(theirs),
        f"{ours / theirs:.2f} of it",
        f"at most {limit}" + _missed(ours / theirs > limit),
    )


def _missed(missed: bool) -> str:
    return ", **missed**" if missed else ""
