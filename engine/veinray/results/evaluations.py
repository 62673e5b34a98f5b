"""What an evaluation returns."""

from dataclasses import dataclass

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
