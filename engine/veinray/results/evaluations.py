"""What an evaluation returns."""

from dataclasses import dataclass
from typing import Literal

from veinray.results.galleries import Rejection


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
class OperatingPoint:
    """What `identify` decides when it is asked for this FPIR."""

    fpir: float
    threshold: float  # the mean over searches, since each fold has its own
    missed: Estimate  # searches not decided `match` with the right subject
    strangers_named: Estimate  # searches decided `match` or `ambiguous` when their own subject is left out


@dataclass(frozen=True)
class Extrapolation:
    """The misses to expect in a gallery of another size. Mates that its shortlist would lose are not counted."""

    gallery_size: int  # subjects
    fpir: float
    samples: int  # enrolled of each instance
    instances: int  # hands or fingers that each subject enrols and shows
    simulated_pairs: bool  # the two instances are different subjects'
    searches: int
    threshold: float | None
    missed: Estimate | None
    unavailable: str | None  # why the threshold and the misses are None


@dataclass(frozen=True)
class RejectPoint:
    """The misses at the default threshold among the acquired probes that have at least this quality."""

    quality_of: Literal["probe", "pair"]  # a pair's is the lower of the probe's and its mate's best sample's
    least_quality: float
    set_aside: float  # the share of those probes
    missed: float


@dataclass(frozen=True)
class Evaluation:
    modality: str
    profile: str
    protocol: str
    images: int
    repeats: int  # of those images: listed before under the same subject, and used once
    subjects: int
    searches: int
    genuine_scores: int
    impostor_scores: int
    operating_points: list[OperatingPoint]
    extrapolated: list[Extrapolation]  # empty unless a gallery size was given
    rates: dict[str, Estimate]  # those named fnir_at_fpir_* choose their thresholds in hindsight
    lowest_perfect_rank: int  # among the probes that were acquired and whose mate was enrolled
    cmc: list[float]  # from rank 1
    det: list[list[float]]  # pairs of FAR and FRR
    error_against_reject: list[RejectPoint]
    rejections: list[Rejection]
