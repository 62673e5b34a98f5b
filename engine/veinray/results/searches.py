"""What searches return."""

from dataclasses import dataclass
from typing import Literal

from veinray.errors import Code

Decision = Literal["match", "no_match", "ambiguous", "error"]


@dataclass(frozen=True)
class Parts:
    """Each stage's own similarity, before standardising and fusing."""

    descriptor: float
    superpixels: float
    ridges: float | None  # this and the next two are None where the gallery does without the stage
    fine_ridges: float | None
    texture: float | None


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
class Identification:
    probe: str
    decision: Decision
    subject: str | None
    candidates: list[Candidate]
    error: str | None  # also set beside a decision when only some of a search's images were rejected
    threshold: float | None
    quality: float | None
    gallery_version: int
    code: Code | None = None  # of the first image that was rejected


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
    code: Code | None = None  # of the first image that was rejected


@dataclass(frozen=True)
class Comparison:
    """Of two images, with no gallery. If either is rejected, it has no score."""

    a: str
    b: str
    quality_a: float | None
    quality_b: float | None
    decision: Decision
    score: float | None = None
    threshold: float | None = None
    fmr: float | None = None  # estimated chance that two strangers score this high
    parts: Parts | None = None
    error: str | None = None
    code: Code | None = None  # of the first image that was rejected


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
class Stray:
    """A sample that does not match the rest of its record: its instance if it names one, or else its subject."""

    subject: str
    instance: str | None
    sample: str
    path: str | None
    score: float  # its best against the rest
    matches: str | None  # another subject that it does match
