"""The routes that need an admin key: subjects, erasure and the audit trail."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from fastapi import APIRouter, Path, Query
from pydantic import StrictInt

from veinray.errors import UsageError
from veinray.gallery.api import Gallery
from veinray.inputs.attributes import one_value_each
from veinray.inputs.capture import subject_id
from veinray.limits import MAX_PAGE
from veinray.results import AuditRecord, Receipt, Subject, SubjectPage
from veinray.service.parameters import Where

_T = TypeVar("_T")

Id = Annotated[str, Path(description="Percent-encoded. It may hold any character, `/` included.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]


@dataclass(frozen=True)
class Choice:
    """Either subjects, with all their samples, or single samples."""

    subjects: list[str] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    """A new ID in `subject`, which with `merge` may be in use; or `attributes` to set, where null removes one."""

    subject: str | None = None
    merge: bool = False
    attributes: dict[str, str | StrictInt | None] = field(default_factory=dict)


@dataclass(frozen=True)
class AuditPage:
    """Give `next` as `since` for the next page; it is null on the last."""

    records: list[AuditRecord]
    next: str | None


def add_administering(api: APIRouter, gallery: Gallery, thread: Executor) -> None:
    async def in_turn(change: Callable[[], _T]) -> _T:
        return await asyncio.wrap_future(thread.submit(copy_context().run, change))

    @api.get("/v1/subjects")
    def list_subjects(where: Where, after: str | None = None, limit: Limit = 100) -> SubjectPage:
        """In the order of their IDs. Give `next` as `after` for the next page; it is null on the last."""
        return gallery.subjects(where=where, after=after, limit=limit)

    @api.get("/v1/subjects/{subject:path}")
    def show_subject(subject: Id) -> Subject:
        """The attributes and the samples."""
        return gallery.subject(subject)

    @api.patch("/v1/subjects/{subject:path}")
    async def change_subject(subject: Id, change: Change) -> Subject:
        """Rename a subject, merge it into another, or set its attributes."""
        values = one_value_each(change.attributes.items())
        if change.merge and change.subject is None:
            raise UsageError("merge: needs `subject`, the ID to merge into")
        if change.subject is None and not values:
            raise UsageError("give a new ID as `subject`, or `attributes`")
        new = subject_id(subject if change.subject is None else change.subject)

        def apply() -> Subject:
            if change.merge or new != subject_id(subject):
                gallery.rename(subject, new, merge=change.merge, attributes=values)
                return gallery.subject(new)
            return gallery.set(new, values) if values else gallery.subject(new)

        return await in_turn(apply)

    @api.post("/v1/erase")
    async def erase(choice: Choice) -> Receipt:
        """Erase subjects or single samples."""
        return await in_turn(lambda: gallery.erase(*choice.subjects, samples=choice.samples))

    @api.get("/v1/audit")
    def audit(subject: str | None = None, since: str | None = None, limit: Limit = 1000) -> AuditPage:
        """Who did what, oldest first. A page goes past `limit` to take in all the records of its last moment."""
        records: list[AuditRecord] = []
        for record in gallery.audit_each(subject=subject, since=since):
            if len(records) >= limit and record.time != records[-1].time:
                return AuditPage(records, record.time.replace("+00:00", "Z"))
            records.append(record)
        return AuditPage(records, None)
