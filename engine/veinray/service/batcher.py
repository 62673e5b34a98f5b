"""Running requests that arrive together as one batch. A request that finds the service idle waits for nothing."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from veinray.gallery.recording import KEY
from veinray.inputs.capture import Capture

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class _Request:
    captures: list[Capture]
    options: dict[str, Any]
    key: str | None
    answer: Future[Any]


class Batcher(Generic[_Answer]):
    def __init__(self, run: Callable[..., list[_Answer]], threads: Executor, most: int) -> None:
        """`run(a list of captures for each request, keys=who sent each, **options)` answers up to `most`, in order."""
        self._run, self._threads, self._most = run, threads, most
        self._waiting: list[_Request] = []
        self._lock = threading.Lock()

    async def submit(self, captures: list[Capture], **options: Any) -> _Answer:
        request = _Request(captures, options, KEY.get(), Future())
        with self._lock:
            self._waiting.append(request)
        self._threads.submit(self._run_next)
        return await asyncio.wrap_future(request.answer)

    def _take(self) -> list[_Request]:
        """The oldest request and those with the same options. An earlier call may have taken them all."""
        batch: list[_Request] = []
        rest: list[_Request] = []
        with self._lock:
            for request in self._waiting:
                joins = len(batch) < self._most and request.options == self._waiting[0].options
                (batch if joins else rest).append(request)
            self._waiting = rest
        return [request for request in batch if request.answer.set_running_or_notify_cancel()]

    def _run_next(self) -> None:
        if not (batch := self._take()):
            return
        try:
            keys = [request.key for request in batch]
            answers = self._run([request.captures for request in batch], keys=keys, **batch[0].options)
            pairs = list(zip(batch, answers, strict=True))
        except Exception as error:
            for request in batch:
                request.answer.set_exception(error)
        else:
            for request, answer in pairs:
                request.answer.set_result(answer)
