"""What running a gallery at several sites returns: subjects, keys, the audit trail and merges."""

from dataclasses import dataclass, field
from typing import Literal

from veinray.results.galleries import Sample
from veinray.results.searches import Duplicate

Role = Literal["search", "enroll", "admin"]
Action = Literal["identify", "verify", "explain", "enroll", "rename", "set", "show", "erase", "merge"]


@dataclass(frozen=True)
class Subject:
    subject: str
    attributes: dict[str, str]
    samples: list[Sample]


@dataclass(frozen=True)
class SubjectPage:
    subjects: list[Subject]
    next: str | None  # give it as `after` for the next page; None on the last


@dataclass(frozen=True)
class Key:
    name: str
    role: Role
    created: str


@dataclass(frozen=True)
class AuditRecord:
    time: str
    key: str | None  # the name of the service's key
    user: str | None  # the local user, where no key was used
    operation: Action
    decision: str | None
    subject: str | None  # the ID at that time; None if nobody was named, or once the subject is erased
    other: str | None  # the ID before a rename, or the second subject of an ambiguous search
    gallery_version: int


@dataclass(frozen=True)
class KeptAttribute:
    """The two galleries of a merge give a subject different values, and the target's stays."""

    subject: str
    name: str
    kept: str
    source: str


@dataclass(frozen=True)
class Merge:
    """Each template of the source is added, already there, or left out. With `erasures_only`, none is counted."""

    added: int
    already_there: int
    left_out: int  # erased in either gallery
    removed: int  # from the target, since the source erased them
    gallery_version: int
    duplicates: list[Duplicate] = field(default_factory=list)  # subject_a is the target's, and subject_b the source's
    kept_attributes: list[KeptAttribute] = field(default_factory=list)
