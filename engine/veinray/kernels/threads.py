"""Running batches side by side in one process. The kernels release the GIL, so threads use all the cores."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_AHEAD = 4  # batches for each thread, so that they stay busy while the consumer commits


def cores() -> int:
    """Those that this process may run on, but no more than its container's CPU limit."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cpu_limit() or allowed)


@cache
def cpu_limit(root: Path = Path("/")) -> int | None:
    """The least CPU quota of this process's Linux control group and its parents, in cores, rounded up."""
    mount, quotas = root / "sys/fs/cgroup", []
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return None
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if not controllers:  # version 2
            top, names = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            top, names = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):  # a container sees its own group as the top one
            with suppress(OSError, ValueError):  # no quota is "max" in version 2, and -1 in version 1
                quota, period = map(int, " ".join((top / folder / name).read_text() for name in names).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return min(quotas, default=None)


def chunks(items: Iterable[_In], size: int) -> Iterator[list[_In]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def ordered_map(
    function: Callable[[_In], _Out], items: Iterable[_In], threads: int, abandon: Callable[[], None] = lambda: None
) -> Iterator[_Out]:
    """Like `map`, reading only a few items ahead. `abandon` hurries running work if the caller stops early."""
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


def together(function: Callable[[_In], _Out], items: Sequence[_In]) -> list[_Out]:
    """Like `map`, for a few jobs of a millisecond or so. This thread does the last, and any that no other has begun."""
    offered = [_helpers().submit(function, item) for item in items[:-1]] if cores() > 1 else []
    results = {}
    for at in reversed(range(len(items))):
        if at >= len(offered) or offered[at].cancel():
            results[at] = function(items[at])
    return [results[at] if at in results else offered[at].result() for at in range(len(items))]


@cache
def _helpers() -> ThreadPoolExecutor:
    """They last, since starting a thread takes about as long as such a job."""
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    return ThreadPoolExecutor(cores() - 1, "veinray-helper")
