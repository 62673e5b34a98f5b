"""Admitting a request: checking its key, receiving its body within limits of size and time, and counting it."""

import asyncio
import time
from collections import deque

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veinray.gallery.recording import KEY
from veinray.limits import MAX_UPLOAD_BYTES
from veinray.service.access import Access, Level, level_for

OPEN_PATHS = frozenset({"/", "/review.js", "/review.css", "/healthz", "/readyz", "/openapi.json"})
# Requests that have arrived whole and are being answered: about two seconds of searches for a small machine. Changes
# have the same allowance, counted apart, since they can wait long for other writers.
MAX_ACTIVE = 64
_MAX_ARRIVING_BYTES = MAX_ACTIVE * MAX_UPLOAD_BYTES  # of all the bodies that are not yet whole
STALL_SECONDS = 20.0  # an upload is dropped after this much silence, or when it is this far behind the slowest rate
_SLOWEST_RATE = 8000  # bytes a second: a poor mobile connection
_TOO_LARGE = f"the request is larger than the limit of {MAX_UPLOAD_BYTES >> 20} MiB"

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'"),
]


class Guard:
    """A request takes one of the places only when all of it has arrived, so stalled uploads keep nobody out."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._active = {"searches": 0, "changes": 0}
        self._arriving_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if scope["path"] in OPEN_PATHS:  # their bodies are never read
            await self._app(scope, receive, send_with_headers)
            return
        headers, needed = Headers(scope=scope), level_for(scope["path"])
        kind, counted = "changes" if needed >= Level.ENROLL else "searches", scope["method"] != "GET"
        try:
            await self._access.caller(authorization := headers.get("authorization", ""), needed)
            if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            messages = await self._receive_body(receive)
            caller = await self._access.caller(authorization, needed)  # it may have been revoked during a slow upload
            if counted and self._active[kind] >= MAX_ACTIVE:
                raise _busy()
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, send_with_headers)
            return

        async def replay() -> Message:
            return messages.popleft() if messages else await receive()

        if messages[-1]["type"] == "http.disconnect":
            return
        self._active[kind] += counted
        previous = KEY.set(caller)
        try:
            await self._app(scope, replay, send_with_headers)
        finally:
            KEY.reset(previous)
            self._active[kind] -= counted

    async def _receive_body(self, receive: Receive) -> deque[Message]:
        messages: deque[Message] = deque()
        start, received = time.monotonic(), 0
        try:
            while not messages or messages[-1].get("more_body"):
                behind = max(0.0, time.monotonic() - start - received / _SLOWEST_RATE)
                async with asyncio.timeout(STALL_SECONDS - behind):
                    messages.append(await receive())
                size = len(messages[-1].get("body", b""))
                received += size
                self._arriving_bytes += size
                if received > MAX_UPLOAD_BYTES:
                    raise HTTPException(413, _TOO_LARGE)
                if self._arriving_bytes > _MAX_ARRIVING_BYTES:
                    raise _busy()
        except TimeoutError as error:
            raise HTTPException(408, "the upload stalled, and was dropped", {"Connection": "close"}) from error
        finally:
            self._arriving_bytes -= received
        return messages


def _busy() -> HTTPException:
    return HTTPException(429, "the service is busy", {"Retry-After": "1"})
