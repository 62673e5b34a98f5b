"""What changing or inspecting a gallery returns."""

from dataclasses import dataclass, field

from veinray.errors import Code


@dataclass(frozen=True)
class Rejection:
    path: str
    subject: str | None
    instance: str | None
    session: str | None
    cause: str
    code: Code
    existing_subject: str | None = None  # the other subject that has this image, or that it matches


@dataclass(frozen=True)
class Planned:
    """What a dry run would enrol."""

    path: str
    subject: str
    instance: str | None
    session: str | None


@dataclass
class Enrolment:
    """Every input is counted once: enrolled, already there, or rejected."""

    enrolled: int = 0
    already_there: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # enrolled from a path that held another image before
    unlike: list[str] = field(default_factory=list)  # enrolled, though they match none of the subject's earlier samples
    planned: list[Planned] = field(default_factory=list)
    gallery_version: int | None = None

    @property
    def rejected(self) -> int:
        return len(self.rejections)


@dataclass(frozen=True)
class Sample:
    subject: str
    instance: str | None
    session: str | None
    sample: str
    path: str | None
    quality: float


@dataclass(frozen=True)
class Info:
    subjects: int
    templates: int
    modality: str
    cropped: bool
    profile: str
    threshold: float | None  # at the default false-positive identification rate
    version: int
    segments: int
    parquet_bytes: int
    fitted_on: int
    format_version: int
    extractor_version: int
    weights_sha256: str
    attributes: list[str]  # the names that a search may choose by


@dataclass(frozen=True)
class Receipt:
    subjects: list[str]
    templates: int
    refitted: bool
    files_deleted: int
    gallery_version: int
    time: str
    look_alikes: list[str]  # subjects that remain, whose IDs differ from an erased one only in the kind of space


@dataclass(frozen=True)
class CheckReport:
    whole: bool
    problems: list[str]
    rebuilt: list[str]
    files: int


@dataclass(frozen=True)
class Operation:
    version: int
    time: str
    operation: str
    added: int
    removed: int
    subjects: int
    templates: int
