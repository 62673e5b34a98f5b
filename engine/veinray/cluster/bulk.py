"""Streaming captures through the workers, in order, with progress."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

from veinray.cluster.runtime import Runtime
from veinray.inputs.capture import Capture
from veinray.settings import Settings
from veinray.workers.tasks import Enrolled, EnrolOrder, Probe, enrol_batch, probe_batch
from veinray.workers.worker import Pool

BATCH = 64  # images: about two seconds of one core


def enrol_all(
    runtime: Runtime, settings: Settings, captures: Iterable[Capture], count: int, order: EnrolOrder, lease: str | None
) -> Iterator[Enrolled]:
    """Nodes show that they share the gallery's storage by seeing the `lease` file. A dry run has none."""
    needed, label = ([f"{order.url}/{lease}"], "Enrolling") if lease else ([], "Checking")
    with (
        _started(runtime, settings, captures, count, needed, network=bool(lease)) as (pool, batches),
        runtime.progress(label, count) as advance,
    ):
        for result in pool.map(enrol_batch, batches, order, Enrolled.lost):
            advance(len(result.outcomes))
            yield result


def probe_all(
    runtime: Runtime, settings: Settings, captures: Iterable[Capture], count: int, label: str
) -> Iterator[Probe]:
    with (
        _started(runtime, settings, captures, count, [], network=True) as (pool, batches),
        runtime.progress(label, count) as advance,
    ):
        for probes in pool.map(probe_batch, batches, None, Probe.lost):
            advance(len(probes))
            yield from probes


@contextmanager
def _started(
    runtime: Runtime, settings: Settings, captures: Iterable[Capture], count: int, needed: Sequence[str], network: bool
) -> Iterator[tuple[Pool, Iterator[list[Capture]]]]:
    """Workers that can see the first few images, and batches for them."""
    rest = iter(captures)
    first = list(islice(rest, 8))
    with runtime.pool(settings, count, [*needed, *(c.path for c in first if c.path)], network) as pool:
        yield pool, _batches(chain(first, rest), count, pool.size)


def _batches(captures: Iterator[Capture], count: int, workers: int) -> Iterator[list[Capture]]:
    """They shrink toward the end, so that the workers finish together. The network takes 8 images at a time."""
    least = min(8, max(1, -(-count // workers)))
    while batch := list(islice(captures, min(BATCH, max(least, count // (4 * workers) // 8 * 8)))):
        count -= len(batch)
        yield batch
