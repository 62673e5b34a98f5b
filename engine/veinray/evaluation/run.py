"""Measuring accuracy on a labelled set."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from veinray import files
from veinray.arrays import Array
from veinray.cluster.compute import Compute
from veinray.errors import InputError, UsageError
from veinray.evaluation.metrics import Tradeoff, equal_error_rate, far_at_zero_frr, frr_at, wilson, with_intervals
from veinray.evaluation.protocols import Split, split
from veinray.evaluation.report import Mistake, render
from veinray.evaluation.trials import Comparisons, extract_probes, scratch_gallery
from veinray.gallery.context import Context
from veinray.gallery.enrolment import rejection
from veinray.gallery.tasks import Probe
from veinray.inputs.capture import Capture
from veinray.inputs.sources import Captures, Source
from veinray.limits import MAX_EVALUATED
from veinray.model.calibration import DEFAULT_FPIR
from veinray.progress import Progress, silent
from veinray.results import Evaluation, Identification, Score
from veinray.settings import Settings
from veinray.store.store import Store
from veinray.tables import make_folder, staged, write_table

_RANKS = 10
_FPIRS = (0.001, 0.01, 0.1)
_MISTAKES = 6  # of each kind in the report


@dataclass(frozen=True)
class _Search:
    capture: Capture
    found: Identification
    compared: Comparisons
    rank: float  # of the mate among the candidates; infinite if it is not one
    full_rank: int | None  # beyond the list, by exhaustive search; None if the image was rejected

    @property
    def mate_score(self) -> float:
        """It counts only at rank 1."""
        return self.found.candidates[0].score if self.rank == 1 else -np.inf

    @property
    def best_wrong(self) -> float:
        return max((c.score for c in self.found.candidates if c.subject != self.capture.subject), default=-np.inf)


def evaluate(
    source: Source,
    *,
    modality: str,
    cropped: bool = False,
    profile: str = "default",
    protocol: str = "auto",
    folds: int = 5,
    pattern: str | None = None,
    report: files.PathLike | None = None,
    weights: files.PathLike | None = None,
    progress: Progress = silent,
    **compute: Any,
) -> Evaluation:
    """Enrol part of a labelled set and search with the rest. `report` is a folder for the figures, scores and plots.

    `compute` takes `workers`, `address`, `device` and `gpu_fraction`, as `Gallery` does.
    """
    settings, listed = Settings.of(modality, cropped, profile), Captures(source, True, pattern)
    if listed.count > MAX_EVALUATED:
        raise UsageError(f"{listed.count} images are more than the {MAX_EVALUATED} that can be evaluated at once")
    captures = list(listed)
    chosen, splits = split(captures, protocol, folds)
    folder = report and make_folder(report)
    probes = extract_probes(Context(Store(""), Compute(**compute), progress, weights), settings, captures)
    probes = _without_copies(probes)
    searches = []
    with progress("Searching", sum(len(places) for _, places in splits)) as advance:
        for one in splits:
            searches += _run(settings, captures, probes, one)
            advance(len(one[1]))
    evaluation, curves = _measure(searches, captures, probes, settings, str(chosen))
    if folder:
        _write(folder, evaluation, curves, searches, {p.sample.hex(): c for c, p in zip(captures, probes, strict=True)})
    return evaluation


def _without_copies(probes: list[Probe]) -> list[Probe]:
    """An image that is there twice would match itself."""
    first: dict[bytes, Probe] = {}
    return [
        probe
        if probe.views is None or first.setdefault(probe.sample, probe) is probe
        else replace(
            probe, views=None, quality=None, sample=b"", problem=f"the same image as {first[probe.sample].name}"
        )
        for probe in probes
    ]


def _run(settings: Settings, captures: list[Capture], probes: list[Probe], places: Split) -> list[_Search]:
    enrolled, asked = places
    mates, queries = [captures[place].subject or "" for place in asked], [probes[place] for place in asked]
    searches = []
    with scratch_gallery(settings, [(captures[place], probes[place]) for place in enrolled]) as gallery:
        answers = gallery.identify(queries, _RANKS, DEFAULT_FPIR)
        for place, mate, found, compared in zip(asked, mates, answers, gallery.compare(queries, mates), strict=True):
            names = [candidate.subject for candidate in found.candidates]
            rank = full_rank = names.index(mate) + 1 if mate in names else None
            if rank is None and mate in compared.subjects:
                (everyone,) = gallery.identify([probes[place]], len(gallery.subjects), DEFAULT_FPIR, exhaustive=True)
                full_rank = max([c.subject for c in everyone.candidates].index(mate), len(names)) + 1
            searches.append(_Search(captures[place], found, compared, rank or np.inf, full_rank))
    return searches


def _measure(
    searches: list[_Search], captures: list[Capture], probes: list[Probe], settings: Settings, protocol: str
) -> tuple[Evaluation, dict[str, Any]]:
    subjects, owners = np.unique([search.capture.subject or "" for search in searches], return_inverse=True)
    scores = np.concatenate([search.compared.scores for search in searches])
    mated = np.array([name == search.capture.subject for search in searches for name in search.compared.subjects], bool)
    if mated.all() or not mated.any():
        cause = next((f"; {probe.name}: {probe.problem}" for probe in probes if probe.problem), "")
        raise InputError(f"too few images could be used to give both genuine and impostor scores{cause}")
    score_owners = np.repeat(owners, [len(search.compared.scores) for search in searches])
    score_owners = np.r_[score_owners[mated], score_owners[~mated]]
    verification = Tradeoff(scores[mated], scores[~mated])
    identification = Tradeoff(np.array([s.mate_score for s in searches]), np.array([s.best_wrong for s in searches]))
    shares: dict[str, Array] = {f"rank_{k}": np.array([s.rank <= k for s in searches]) for k in (1, 5, _RANKS)}
    shares["shortlist_recall"] = np.array([search.compared.shortlisted for search in searches])
    shares["accepted"] = np.array([search.found.subject == search.capture.subject for search in searches])
    shares["false_positives"] = np.array(
        [search.best_wrong >= (search.found.threshold or np.inf) for search in searches]
    )

    def measure(counts: Array) -> dict[str, float]:
        far, frr = verification.curve(counts[score_owners])
        fpir, fnir = identification.curve(np.tile(counts[owners], 2))
        return (
            {name: float(np.average(share, weights=counts[owners])) for name, share in shares.items()}
            | {f"fnir_at_fpir_{limit}": frr_at(fpir, fnir, limit) for limit in _FPIRS}
            | {
                "eer": equal_error_rate(far, frr),
                "frr_at_zero_far": frr_at(far, frr, 0),
                "far_at_zero_frr": far_at_zero_frr(far, frr),
            }
        )

    rates = with_intervals(measure, len(subjects), len(searches))
    rejections = [rejection(c, p.problem) for c, p in zip(captures, probes, strict=True) if p.problem]
    rates["failure_to_acquire"] = wilson(len(rejections) / len(captures), len(captures))
    far, frr = verification.curve()
    evaluation = Evaluation(
        modality=str(settings.modality),
        profile=str(settings.profile),
        protocol=protocol,
        images=len(captures),
        subjects=len({capture.subject for capture in captures} - {None}),
        searches=len(searches),
        genuine_scores=int(mated.sum()),
        impostor_scores=int((~mated).sum()),
        rates=rates,
        lowest_perfect_rank=max(search.full_rank or 0 for search in searches),
        cmc=[float(np.mean([search.rank <= k for search in searches])) for k in range(1, _RANKS + 1)],
        det=[[limit, frr_at(far, frr, limit)] for limit in np.geomspace(1 / (~mated).sum(), 1, 25).tolist()],
        rejections=rejections,
    )
    return evaluation, {
        "det": (far, frr),
        "open_set": identification.curve(),
        "genuine": scores[mated],
        "impostor": scores[~mated],
    }


def _write(
    folder: str, evaluation: Evaluation, curves: dict[str, Any], searches: list[_Search], by_sample: dict[str, Capture]
) -> None:
    for name, genuine in (("genuine", True), ("impostor", False)):
        rows = (
            Score(search.capture.name, subject, round(score, 3))
            for search in searches
            for subject, score in zip(search.compared.subjects, search.compared.scores.tolist(), strict=True)
            if (subject == search.capture.subject) == genuine
        )
        write_table(f"{folder}/{name}.csv", rows, Score)

    weakest: list[Mistake] = []
    strongest: list[Mistake] = []
    for search in searches:
        for candidate in search.found.candidates:
            mistake = Mistake(search.capture, by_sample[candidate.sample], candidate.score, search.found.threshold)
            (weakest if candidate.subject == search.capture.subject else strongest).append(mistake)
        if search.rank > _RANKS and search.capture.subject in search.compared.subjects:
            mate = next(
                c for c in by_sample.values() if c.subject == search.capture.subject and c is not search.capture
            )
            score = search.compared.scores[search.compared.subjects.index(search.capture.subject or "")]
            weakest.append(Mistake(search.capture, mate, float(score), search.found.threshold))
    weakest, strongest = sorted(weakest, key=lambda m: m.score), sorted(strongest, key=lambda m: -m.score)
    page = render(evaluation, curves, weakest[:_MISTAKES], strongest[:_MISTAKES])
    for name, text in (("metrics.json", json.dumps(asdict(evaluation), indent=2)), ("report.html", page)):
        with staged(f"{folder}/{name}") as draft, open(draft, "w", encoding="utf-8") as file:
            file.write(text)
