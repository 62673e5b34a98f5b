"""Workers as child processes, for runs that are too long for threads and too short to repay starting Ray.

They are not `multiprocessing`'s, which would run the caller's script again in each of them.
"""

import math
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

import cv2

from veinray.errors import ClusterError
from veinray.kernels.threads import ordered_map
from veinray.settings import Settings
from veinray.templates.network import load_network
from veinray.templates.weights import Weights
from veinray.workers.worker import Item, Result, ThreadPool, Worker


class _Child:
    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-W", "ignore", "-m", __name__, str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # so that an interrupt reaches the parent alone
            )
        self.shared: bytes | None = None  # what it was last sent for a whole map


class ProcessPool:
    longest_task, memory_each = ThreadPool.longest_task, math.inf

    def __init__(self, settings: Settings, weights: Weights, size: int) -> None:
        self.size, self._settings, self._weights = size, settings, weights
        self._children = [_Child() for _ in range(size)]
        self._idle = queue.SimpleQueue[_Child]()
        for child in self._children:
            self._idle.put(child)

    def map(
        self,
        task: Callable[[Worker, list[Item], Any], Result],
        batches: Iterable[list[Item]],
        shared: Any,
        lost: Callable[[Item, str], Result],
    ) -> Iterator[Result]:
        common = pickle.dumps((self._settings, self._weights, task, shared))

        def run(batch: list[Item]) -> Result:
            child = self._idle.get()
            try:
                child.pipe.send((None if child.shared is common else common, batch))
                child.shared = common
                result, error = child.pipe.recv()
            except (EOFError, OSError) as cause:
                raise ClusterError(
                    f"a worker ended with status {child.process.wait()}. What was committed is kept; with "
                    "--address local, the work is tried again and an image that kills a worker is rejected"
                ) from cause
            finally:
                self._idle.put(child)
            if error:
                raise error
            return result

        return ordered_map(run, batches, self.size, self._end)

    def _end(self) -> None:
        for child in self._children:
            child.process.kill()
        for child in self._children:
            child.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
        for child in self._children:
            child.pipe.close()


def _work(parent: Connection) -> None:
    requests = queue.SimpleQueue[Any]()

    def listen() -> None:
        """Nothing is written once the parent has gone, and its lease with it."""
        try:
            while True:
                requests.put(parent.recv())
        finally:
            os._exit(1)

    cv2.setNumThreads(1)
    threading.Thread(target=listen, daemon=True).start()
    worker = None
    while True:
        common, batch = requests.get()
        if common:
            settings, weights, task, shared = pickle.loads(common)
            worker = worker or Worker(settings, partial(load_network, weights))
        try:
            parent.send((task(worker, batch, shared), None))
        except Exception as error:
            parent.send((None, error))


if __name__ == "__main__":
    _work(Connection(int(sys.argv[1])))
