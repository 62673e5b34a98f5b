"""Measuring accuracy on a labelled set."""

from dataclasses import replace
from typing import Any

import numpy as np

from veinray.cluster.compute import Compute
from veinray.cluster.runtime import Runtime
from veinray.decision.calibration import DEFAULT_FPIR
from veinray.errors import UsageError
from veinray.evaluation.measures import RANKS, Search, measure
from veinray.evaluation.protocols import Split, split
from veinray.evaluation.report import write_report
from veinray.evaluation.trials import extract_probes, scratch_gallery
from veinray.inputs.capture import Capture
from veinray.inputs.sources import Captures, Source
from veinray.io import files
from veinray.io.tables import make_folder
from veinray.limits import MAX_EVALUATED
from veinray.progress import Progress, silent
from veinray.results import Evaluation
from veinray.settings import Settings
from veinray.workers.tasks import Probe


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
    probes = extract_probes(Runtime(Compute(**compute), progress, weights), settings, captures)
    probes = _without_copies(probes)
    searches = []
    with progress("Searching", sum(len(places) for _, places in splits)) as advance:
        for one in splits:
            searches += _run(settings, captures, probes, one)
            advance(len(one[1]))
    evaluation, curves = measure(searches, captures, probes, settings, str(chosen))
    if folder:
        write_report(
            folder, evaluation, curves, searches, {p.sample.hex(): c for c, p in zip(captures, probes, strict=True)}
        )
    return evaluation


def _without_copies(probes: list[Probe]) -> list[Probe]:
    """An image that is there twice would match itself."""
    first: dict[bytes, Probe] = {}
    return [
        probe
        if probe.views is None or first.setdefault(probe.sample, probe) is probe
        else replace(
            probe,
            views=None,
            quality=None,
            sample=b"",
            code="same_image",
            problem=f"the same image as {first[probe.sample].name}",
        )
        for probe in probes
    ]


def _run(settings: Settings, captures: list[Capture], probes: list[Probe], places: Split) -> list[Search]:
    enrolled, asked = places
    mates, queries = [captures[place].subject or "" for place in asked], [probes[place] for place in asked]
    searches = []
    with scratch_gallery(settings, [(captures[place], probes[place]) for place in enrolled]) as gallery:
        answers = gallery.identify(queries, RANKS, DEFAULT_FPIR)
        for place, mate, found, compared in zip(asked, mates, answers, gallery.compare(queries, mates), strict=True):
            names = [candidate.subject for candidate in found.candidates]
            rank = full_rank = names.index(mate) + 1 if mate in names else None
            if rank is None and mate in compared.subjects:
                (everyone,) = gallery.identify([probes[place]], len(gallery.subjects), DEFAULT_FPIR, exhaustive=True)
                full_rank = max([c.subject for c in everyone.candidates].index(mate), len(names)) + 1
            searches.append(Search(captures[place], found, compared, rank or np.inf, full_rank))
    return searches
