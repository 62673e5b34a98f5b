"""Refusing the parts of a request that would otherwise go unused. The OpenAPI document says what each route takes."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from starlette.requests import Request

from veinray.errors import UsageError

_QUERY, _FORM, _JSON = "the query", "the form", "the JSON body"
_BODIES = {"multipart/form-data": _FORM, "application/json": _JSON}


async def check_fields(request: Request) -> None:
    """No name may be unknown, in the wrong place, or repeated, except for a list's in the query or a form."""
    taken = _taken(request.app.openapi(), request.scope["route"].path_format, request.method.lower())
    given = {_QUERY: [name for name, _ in request.query_params.multi_items()]}
    if _FORM in taken:
        given[_FORM] = [name for name, _ in (await request.form()).multi_items()]
    elif body := await request.body():
        if _JSON not in taken:
            raise UsageError("this request takes no body")
        given[_JSON] = _json_names(body)
    for place, names in given.items():
        for name, count in Counter(names).items():
            if name not in taken[place]:
                raise UsageError(_misplaced(name, place, taken))
            if count > 1 and not (place != _JSON and taken[place][name].get("type") == "array"):
                raise UsageError(f"{name}: given {count} times in {place}; give it once")


def _taken(document: dict[str, Any], path: str, method: str) -> dict[str, dict[str, Any]]:
    """For each place, the schema of each name that the route reads there."""
    operation = document["paths"][path][method]
    taken = {_QUERY: {f["name"]: f["schema"] for f in operation.get("parameters", ()) if f["in"] == "query"}}
    for kind, content in operation.get("requestBody", {}).get("content", {}).items():
        model = content["schema"]["$ref"].rpartition("/")[2]
        taken[_BODIES[kind]] = document["components"]["schemas"][model]["properties"]
    return taken


def _json_names(body: bytes) -> list[str]:
    try:
        value = json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise UsageError("the body must be JSON") from error
    return list(value) if isinstance(value, dict) else []


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise UsageError(f"{name}: given {count} times in {_JSON}; give it once")
    return dict(pairs)


def _misplaced(name: str, place: str, taken: dict[str, dict[str, Any]]) -> str:
    for other, names in taken.items():
        if name in names:
            return f"{name}: belongs in {other}, not in {place}"
    return f"{name}: unknown; {place} takes {_listed(taken[place])}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "nothing"
