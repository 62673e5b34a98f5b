"""What the public methods return. `dataclasses.asdict` of one is the record that commands and the service give."""

from dataclasses import dataclass, field
from typing import Literal

Decision = Literal["match", "no_match", "error"]


@dataclass(frozen=True)
class Parts:
    """Each stage's own similarity, before standardising and fusing."""

    descriptor: float
    superpixels: float
    ridges: float | None


@dataclass(frozen=True)
class Candidate:
    """A subject, by its best sample. The score is in standard deviations above a typical impostor's."""

    subject: str
    score: float
    fmr: float  # estimated chance that one stranger scores this high against one subject
    instance: str | None
    sample: str
    parts: Parts


@dataclass(frozen=True)
class Rejection:
    path: str
    subject: str | None
    instance: str | None
    session: str | None
    cause: str


@dataclass(frozen=True)
class Identification:
    probe: str
    decision: Decision
    subject: str | None
    candidates: list[Candidate]
    error: str | None  # also set beside a decision when only some of a search's images were rejected
    threshold: float | None
    quality: float | None
    gallery_version: int


@dataclass(frozen=True)
class Verification:
    probe: str
    decision: Decision
    subject: str
    candidate: Candidate | None
    error: str | None
    threshold: float | None
    quality: float | None
    gallery_version: int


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
class Duplicate:
    subject_a: str
    subject_b: str
    score: float
    sample_a: str
    sample_b: str
    path_a: str | None
    path_b: str | None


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


@dataclass(frozen=True)
class Receipt:
    subjects: list[str]
    templates: int
    refitted: bool
    files_deleted: int
    gallery_version: int
    time: str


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


@dataclass(frozen=True)
class Estimate:
    """A rate from 0 to 1, and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Score:
    probe: str
    subject: str
    score: float


@dataclass(frozen=True)
class Evaluation:
    modality: str
    profile: str
    protocol: str
    images: int
    subjects: int
    searches: int
    genuine_scores: int
    impostor_scores: int
    rates: dict[str, Estimate]
    lowest_perfect_rank: int  # among the probes that were acquired and whose mate was enrolled
    cmc: list[float]  # from rank 1
    det: list[list[float]]  # pairs of FAR and FRR
    rejections: list[Rejection]
