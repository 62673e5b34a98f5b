"""Running batches side by side in one process. The kernels release the GIL, so threads use all the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_AHEAD = 4  # batches for each thread, so that they stay busy while the consumer commits


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(items: Iterable[_In], size: int) -> Iterator[list[_In]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def ordered_map(
    function: Callable[[_In], _Out], items: Iterable[_In], threads: int, abandon: Callable[[], None] = lambda: None
) -> Iterator[_Out]:
    """Like `map`, with bounded work in hand. `abandon` is called to hurry running work if the caller stops early."""
    if threads < 1:
        yield from map(function, items)
        return
    running: deque[Future[_Out]] = deque()
    with ThreadPoolExecutor(threads) as executor:
        try:
            for item in items:
                running.append(executor.submit(function, item))
                if len(running) >= _AHEAD * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BaseException:
            executor.shutdown(wait=False, cancel_futures=True)
            abandon()
            raise
