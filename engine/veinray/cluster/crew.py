"""A set of like actors, to be taken in turn."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError

from veinray.errors import ClusterError

PATIENCE = 300  # seconds to wait for an actor, or for a GPU's answer


class Crew:
    """Actors that are replaced when they die. One that Ray cannot place just never becomes ready."""

    def __init__(self, start: Callable[[], Any], greet: Callable[[Any], Any], seats: int = 1) -> None:
        """`seats` is how many callers may use an actor at once."""
        self._start, self._greet, self._seats = start, greet, seats
        self._ready: queue.Queue[Any] = queue.Queue()
        self._all: list[Any] = []
        self._lock = threading.Lock()
        self._closed = False

    def hire(self, actor: Any = None, tries: int = 3) -> None:
        def greeted(answer: Any) -> None:
            if isinstance(answer.exception(), RayActorError) and tries > 1:
                threading.Thread(target=self.hire, args=(None, tries - 1), daemon=True).start()
                return
            for _ in range(self._seats):
                self._ready.put(answer.exception() or actor)

        with self._lock:
            if not self._closed:
                actor = actor or self._start()
                self._all.append(actor)
                self._greet(actor).future().add_done_callback(greeted)

    def take(self) -> Any:
        while True:
            try:
                actor = self._ready.get(timeout=PATIENCE)
            except queue.Empty:
                raise ClusterError(f"the cluster had no free CPU or GPU for {PATIENCE} seconds") from None
            if isinstance(actor, Exception):
                self._ready.put(actor)
                raise ClusterError(f"a worker could not start: {getattr(actor, 'cause', actor)}")
            if actor in self._all and self._answers(actor):
                return actor

    def _answers(self, actor: Any) -> bool:
        """An actor that died idle, as all on a lost node do, must not count against the batch that meets it."""
        try:
            ray.get(self._greet(actor))
        except RayActorError:
            self.replace(actor)
            return False
        return True

    def give_back(self, actor: Any) -> None:
        self._ready.put(actor)

    def replace(self, actor: Any) -> None:
        with self._lock:
            if actor not in self._all:
                return
            self._all.remove(actor)
            ray.kill(actor)
        self.hire()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for actor in self._all:
                with suppress(RayError):
                    ray.kill(actor)
        self._ready.put(ClusterError("the pool is closed"))
