"""The worker that does bulk work, and the pool that runs it in this process. It knows nothing of Ray."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from veinray.kernels.arrays import Array, Grey
from veinray.kernels.threads import ordered_map
from veinray.settings import Settings
from veinray.templates.network import Network

Item = TypeVar("Item")
Result = TypeVar("Result")


class Worker:
    def __init__(self, settings: Settings, load_network: Callable[[], Network]) -> None:
        self.settings = settings
        self._load, self._lock = load_network, threading.Lock()
        self._network: Network | None = None

    def network(self, images: Grey) -> Array:
        """Loaded on first use, so that a batch with nothing new in it costs nothing."""
        with self._lock:
            self._network = self._network or self._load()
        return self._network(images)


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def longest_task(self) -> float:
        """In seconds."""

    @property
    def memory_each(self) -> float:
        """The bytes that each worker may use."""

    def map(
        self,
        task: Callable[[Worker, list[Item], Any], Result],
        batches: Iterable[list[Item]],
        shared: Any,
        lost: Callable[[Item, str], Result],
    ) -> Iterator[Result]:
        """`task(worker, batch, shared)` for each batch, in order.

        A batch that keeps killing workers is split, and `lost(item, cause)` stands in for the item to blame.
        A map that is begun before another has ended gets the workers first.
        """


@dataclass(frozen=True)
class ThreadPool:
    worker: Worker
    size: int
    longest_task: float = 3  # an interrupted program waits for its threads
    memory_each: float = math.inf  # such short tasks need little

    def map(
        self,
        task: Callable[[Worker, list[Item], Any], Result],
        batches: Iterable[list[Item]],
        shared: Any,
        lost: Callable[[Item, str], Result],
    ) -> Iterator[Result]:
        return ordered_map(lambda batch: task(self.worker, batch, shared), batches, self.size)
