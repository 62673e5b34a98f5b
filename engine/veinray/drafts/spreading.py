"""Spreading work on whole segments over the workers, so that the driver need not read templates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NoReturn, Protocol

from veinray.drafts.context import Context
from veinray.errors import ClusterError
from veinray.kernels.threads import cores, ordered_map
from veinray.progress import silent
from veinray.store.snapshot import Snapshot
from veinray.workers.tasks import call_each
from veinray.workers.worker import Item, Result

_MIN_ROWS_TO_SEND = 1000  # templates: fewer are done here before a busy worker is free
_MIN_ROWS_TO_START = 20_000  # a few seconds of work
_ROWS_PER_IMAGE = 40  # templates that are read and encoded in the time that one image is extracted
_THREADS = 4  # at most, since each holds a segment several times over


class Spread(Protocol):
    def __call__(self, job: Callable[[Item], Result], items: Sequence[Item], rows: int, /) -> Iterator[Result]:
        """`job` of each item, in order. It may be sent to other processes. `rows` is how many templates it reads."""


def here(job: Callable[[Item], Result], items: Sequence[Item], rows: int) -> Iterator[Result]:
    return ordered_map(job, items, min(cores(), _THREADS) if len(items) > 1 else 0)


@dataclass(frozen=True)
class OnWorkers:
    """Those that the operation has running. If it has none, and the work repays it, some are started."""

    context: Context
    snapshot: Snapshot
    label: str  # of the progress display
    may_start: bool = True

    def __call__(self, job: Callable[[Item], Result], items: Sequence[Item], rows: int) -> Iterator[Result]:
        runtime, pool, long = self.context.runtime, self.context.pool, rows >= _MIN_ROWS_TO_START
        if not (rows > _MIN_ROWS_TO_SEND if pool else long and self.may_start):
            yield from here(job, items, rows)
            return
        with ExitStack() as stack:
            needed = [self.context.store.folder / self.snapshot.segments[0].name]
            pool = pool or stack.enter_context(
                runtime.pool(self.snapshot.state.settings, rows // _ROWS_PER_IMAGE, needed, network=False)
            )
            advance = stack.enter_context((runtime.progress if long else silent)(self.label, len(items)))
            for (result,) in pool.map(call_each, ([item] for item in items), job, self._lost):
                advance(1)
                yield result

    def _lost(self, item: object, cause: str) -> NoReturn:
        raise ClusterError(f"{self.label} failed: the work on one segment killed each worker that tried it")
