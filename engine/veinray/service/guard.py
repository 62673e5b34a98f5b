"""What is settled about a request before its body is read: its token, its size, and whether there is room for it."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veinray.errors import UsageError
from veinray.limits import MAX_UPLOAD_BYTES

OPEN_PATHS = frozenset({"/", "/review.js", "/review.css", "/healthz", "/openapi.json"})
ADMIN_PATHS = frozenset({"/v1/enroll", "/v1/erase"})
MOST_IN_HAND = 64  # searches: about two seconds of work for a small machine
_MOST_CHANGES = 8  # counted apart, since they can wait long for other writers
_TOO_LARGE = f"the request is larger than the limit of {MAX_UPLOAD_BYTES >> 20} MiB"

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'"),
]


@dataclass(frozen=True)
class Tokens:
    search: str
    admin: str | None = None  # without one, nobody may enrol or erase

    def __post_init__(self) -> None:
        if not self.search or self.search == self.admin:
            raise UsageError("the service needs a token, and the admin token must differ from it")


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens
        self._room = {False: MOST_IN_HAND, True: _MOST_CHANGES}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        changes, counted = scope["path"] in ADMIN_PATHS, scope["method"] == "POST"
        refusal = None if scope["path"] in OPEN_PATHS else self._refusal(Headers(scope=scope), changes, counted)
        if refusal:
            await refusal(scope, receive, send_with_headers)
            return
        self._room[changes] -= counted
        try:
            await self._app(scope, receive_within_limit, send_with_headers)
        finally:
            self._room[changes] += counted

    def _refusal(self, headers: Headers, changes: bool, counted: bool) -> JSONResponse | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        search, admin = (
            bool(
                token and scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode())
            )
            for token in (self._tokens.search, self._tokens.admin)
        )
        if not (search or admin):
            return JSONResponse(
                {"detail": "send the header 'Authorization: Bearer TOKEN'"}, 401, {"WWW-Authenticate": "Bearer"}
            )
        if changes and not admin:
            return JSONResponse(
                {"detail": "this needs the token that the service was given as VEINRAY_ADMIN_TOKEN"}, 403
            )
        if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        if counted and self._room[changes] <= 0:
            return JSONResponse({"detail": "the service is busy"}, 429, {"Retry-After": "1"})
        return None
