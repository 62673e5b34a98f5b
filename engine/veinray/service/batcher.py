"""Searching requests that arrive together as one batch. A request that finds the service idle waits for nothing."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from veinray.gallery.api import Gallery
from veinray.inputs.capture import Capture
from veinray.kernels.threads import cores
from veinray.results import Identification

_RUNNING = 2  # batches at once, so that the cores stay busy while one is being answered


@dataclass(frozen=True)
class _Request:
    capture: Capture
    options: tuple[int, float]
    answer: Future[Identification] = field(default_factory=Future)


class Batcher:
    def __init__(self, gallery: Gallery, observe: Callable[[int], None]) -> None:
        """`observe` is told the size of each batch."""
        self._gallery, self._observe = gallery, observe
        self._waiting: deque[_Request] = deque()
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(_RUNNING)

    def submit(self, capture: Capture, top: int, fpir: float) -> Future[Identification]:
        request = _Request(capture, (top, fpir))
        with self._lock:
            self._waiting.append(request)
        self._threads.submit(self._run)
        return request.answer

    def close(self) -> None:
        self._threads.shutdown()

    def _run(self) -> None:
        """Take the oldest request and those like it. An earlier call may have taken them all."""
        with self._lock:
            batch = [request for request in self._waiting if request.options == self._waiting[0].options][: 8 * cores()]
            taken = set(map(id, batch))
            self._waiting = deque(request for request in self._waiting if id(request) not in taken)
        batch = [request for request in batch if request.answer.set_running_or_notify_cancel()]
        if not batch:
            return
        self._observe(len(batch))
        top, fpir = batch[0].options
        try:
            answers = self._gallery.identify([request.capture for request in batch], top=top, fpir=fpir)
        except Exception as error:
            for request in batch:
                request.answer.set_exception(error)
        else:
            for request, answer in zip(batch, answers, strict=True):
                request.answer.set_result(answer)
