"""Who is calling, by a key or one of the two tokens, and what each may ask for."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from veinray.errors import UsageError, VeinrayError
from veinray.results import Key
from veinray.store.keys import ADMIN_TOKEN, TOKEN

_TRUSTED_FOR = 0.5  # seconds from the start of a key's lookup, so that a revocation holds within one


class Level(IntEnum):
    """Each may do all that the lower ones may."""

    SEARCH = 0
    EXPLAIN = 1  # see vein pictures
    ENROLL = 2
    ADMIN = 3


_NEEDED = {
    "/v1/explain": Level.EXPLAIN,
    "/v1/enroll": Level.ENROLL,
    "/v1/erase": Level.ADMIN,
    "/v1/subjects": Level.ADMIN,
    "/v1/audit": Level.ADMIN,
}
_WHO_MAY = {
    Level.EXPLAIN: f"an enroll or admin key, or the token that the service was given as {TOKEN}",
    Level.ENROLL: f"an enroll or admin key, or the token that the service was given as {ADMIN_TOKEN}",
    Level.ADMIN: f"an admin key, or the token that the service was given as {ADMIN_TOKEN}",
}


def level_for(path: str) -> Level:
    return _NEEDED.get("/".join(path.split("/", 3)[:3]), Level.SEARCH)


@dataclass(frozen=True)
class Tokens:
    search: str | None = None
    admin: str | None = None

    def __post_init__(self) -> None:
        if self.search and self.search == self.admin:
            raise UsageError("the admin token must differ from the other")


class Access:
    def __init__(self, tokens: Tokens, find_key: Callable[[str], Key | None]) -> None:
        named = (tokens.search, TOKEN, Level.EXPLAIN), (tokens.admin, ADMIN_TOKEN, Level.ADMIN)
        self._tokens = [(token.encode(), name, level) for token, name, level in named if token]
        self._find_key = find_key
        self._valid: dict[str, tuple[float, Key]] = {}  # by the key itself, with when its lookup began

    async def caller(self, authorization: str, needed: Level) -> str:
        """The name under which the audit trail records this caller, or a refusal."""
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (given := given.strip()):
            raise _unknown("send the header 'Authorization: Bearer KEY', with a key or a token")
        name, level = await self._identify(given)
        if level < needed:
            raise HTTPException(403, f"this needs {_WHO_MAY[needed]}")
        return name

    async def _identify(self, given: str) -> tuple[str, Level]:
        for token, name, level in self._tokens:
            if secrets.compare_digest(given.encode(), token):
                return name, level
        start, known = time.monotonic(), self._valid.get(given)
        if known and start - known[0] < _TRUSTED_FOR:
            return known[1].name, Level[known[1].role.upper()]
        try:
            key = await run_in_threadpool(self._find_key, given)
        except (VeinrayError, OSError) as error:  # the caller is not known yet, so gets no path or cause
            raise HTTPException(503, "the gallery's keys cannot be read; `veinray check` says why") from error
        if key is None:
            self._valid.pop(given, None)
            raise _unknown("the key or token is wrong, or was revoked")
        self._valid[given] = start, key
        return key.name, Level[key.role.upper()]


def _unknown(cause: str) -> HTTPException:
    return HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
