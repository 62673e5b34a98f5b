"""Streaming captures through the workers, in order, with progress."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

from veinray.cluster.compute import image_seconds
from veinray.cluster.runtime import Runtime
from veinray.inputs.capture import Capture, Listed, capture_of
from veinray.settings import Settings
from veinray.store.segments import MAX_ROWS
from veinray.workers.enrolling import Enrolled, EnrolOrder, enrol_batch
from veinray.workers.tasks import Probe, probe_batch
from veinray.workers.worker import Item, Pool

BATCH = 64  # images: under a second of one core
_STEP = 8  # images that the network takes at a time
_BYTES_EACH = 300_000  # a worker that writes a whole segment and its cache peaks at 1.1 GB


@contextmanager
def enrolling(
    runtime: Runtime,
    settings: Settings,
    rows: Iterable[Listed],
    count: int,
    order: EnrolOrder,
    lease: str | None,
    in_memory: bool = False,
    whole_subjects: bool = False,
) -> Iterator[tuple[Pool, Iterator[Enrolled]]]:
    """The workers, which may be given other work too, and their results.

    Nodes show that they share the gallery's storage by seeing the `lease` file. A dry run has none. Batches stay small
    if the images are `in_memory`. With `whole_subjects`, they end where the subject changes.
    """
    needed, label = ([f"{order.url}/{lease}"], "Enrolling") if lease else ([], "Checking")
    subject = (lambda row: capture_of(row).subject) if whole_subjects else None
    with _started(runtime, settings, rows, count, needed, network=bool(lease)) as (pool, started):
        most = BATCH if in_memory else largest_batch(pool, settings)

        def results() -> Generator[Enrolled, None, None]:
            cut = batches(started, count, pool, most, subject)
            with runtime.progress(label, count) as advance:
                for result in pool.map(enrol_batch, cut, order, partial(Enrolled.lost, order)):
                    advance(len(result.outcomes))
                    yield result

        with closing(results()) as stream:  # so that no thread is still writing when the caller sweeps
            yield pool, stream


def probe_all(
    runtime: Runtime, settings: Settings, captures: Iterable[Capture], count: int, label: str
) -> Iterator[Probe]:
    with (
        _started(runtime, settings, captures, count, [], network=True) as (pool, started),
        runtime.progress(label, count) as advance,
    ):
        for probes in pool.map(probe_batch, batches(started, count, pool, BATCH), None, Probe.lost):
            advance(len(probes))
            yield from probes


@contextmanager
def _started(
    runtime: Runtime, settings: Settings, rows: Iterable[Listed], count: int, needed: Sequence[str], network: bool
) -> Iterator[tuple[Pool, Iterator[Any]]]:
    """Workers that can see the first few images, and all the rows."""
    rest = iter(rows)
    first = list(islice(rest, 8))
    paths = [path for row in first if (path := capture_of(row).path)]
    with runtime.pool(settings, count, [*needed, *paths], network) as pool:
        yield pool, chain(first, rest)


def largest_batch(pool: Pool, settings: Settings) -> int:
    """A whole segment, if a worker has the time and the memory for one."""
    fitting = min(MAX_ROWS, pool.longest_task / image_seconds(settings), pool.memory_each / _BYTES_EACH)
    return max(BATCH, int(fitting))


def batches(
    items: Iterator[Item], count: int, pool: Pool, most: int, key: Callable[[Item], object] | None = None
) -> Iterator[list[Item]]:
    """They start small, so that results come soon, and shrink at the end, so that the workers finish together.

    One goes on past its size, up to a whole segment, while the `key` stays the same.
    """
    least, sent, ahead = min(_STEP, -(-count // pool.size)), 0, list[Item]()
    while True:
        size = min(max(BATCH, sent // pool.size), (count - sent) // (2 * pool.size), most) // _STEP * _STEP
        size = max(size, min(least, BATCH), 1)
        batch, ahead = [*ahead, *islice(items, size - len(ahead))], []
        if not batch:
            return
        while key and (ahead := list(islice(items, 1))) and key(ahead[0]) == key(batch[-1]) and len(batch) < MAX_ROWS:
            batch += ahead
        sent += len(batch)
        yield batch
