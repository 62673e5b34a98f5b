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
