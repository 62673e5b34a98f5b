"""Measuring accuracy on a labelled set."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from numbers import Integral
from typing import Any

import numpy as np

from veinray.cluster.compute import Compute
from veinray.cluster.runtime import Runtime
from veinray.errors import InputError, UsageError
from veinray.evaluation.extrapolation import SAMPLE_COUNTS, extrapolate
from veinray.evaluation.measures import PairScores, error_against_reject, operating_points, rates
from veinray.evaluation.metrics import frr_at, wilson
from veinray.evaluation.protocols import split
from veinray.evaluation.report import report_folder, write_report
from veinray.evaluation.searches import RANKS, LabelledSearch, search_all
from veinray.evaluation.trials import Extracted, ScratchGallery, extract_probes, scratch_gallery
from veinray.gallery.enrolment import rejection
from veinray.inputs.sources import Captures, Source
from veinray.io import files
from veinray.limits import MAX_EVALUATED
from veinray.progress import Progress, silent
from veinray.results import Evaluation, Rejection
from veinray.results.evaluations import Extrapolation
from veinray.settings import Settings

_MAX_GALLERY_SIZE = 10**10  # subjects: more than there are people
_DET_POINTS = 25


def evaluate(
    source: Source,
    *,
    modality: str,
    cropped: bool = False,
    profile: str = "default",
    protocol: str = "auto",
    folds: int = 5,
    gallery_size: int | None = None,
    pattern: str | None = None,
    report: files.PathLike | None = None,
    weights: files.PathLike | None = None,
    progress: Progress = silent,
    **compute: Any,
) -> Evaluation:
    """Enrol part of a labelled set and search with the rest. `report` is a folder for the figures, scores and plots.

    With `gallery_size`, the misses are also extrapolated to a gallery of so many subjects.
    `compute` takes `workers`, `address`, `device` and `gpu_fraction`, as `Gallery` does.
    """
    if gallery_size is not None and not (isinstance(gallery_size, Integral) and 1 <= gallery_size <= _MAX_GALLERY_SIZE):
        raise UsageError(f"the gallery size must be an integer from 1 to {_MAX_GALLERY_SIZE:,}, not {gallery_size!r}")
    settings, listed = Settings.of(modality, cropped, profile), Captures(source, True, pattern)
    if listed.count > MAX_EVALUATED:
        raise UsageError(f"{listed.count} images are more than the {MAX_EVALUATED} that can be evaluated at once")
    captures = list(listed)
    split(captures, protocol, folds)  # refuses a set that cannot be split before any image is read
    inputs = [part for part in listed._parts if isinstance(part, str)] + [c.path for c in captures if c.path]
    folder = None if report is None else report_folder(report, inputs)

    probes = extract_probes(Runtime(Compute(**compute), progress, weights), settings, captures)
    images, conflicts = _without_repeats(list(zip(captures, probes, strict=True)))
    failures = [rejection(c, p.problem, p.code or "unreadable") for c, p in images if p.problem]
    chosen, splits = split([capture for capture, _ in images], protocol, folds)
    searches: list[LabelledSearch] = []
    extrapolated: list[Extrapolation] = []
    with closing(_Galleries(settings, images)) as galleries:
        total = sum(len(asked) for _, asked in splits)
        with progress("Searching", total) as advance:
            for enrolled, asked in splits:
                galleries.close()  # the previous fold's
                for search in search_all(galleries.of(enrolled), [images[place] for place in asked], total):
                    searches.append(search)
                    advance(1)
        pairs = PairScores.of(searches)
        if not (len(pairs.genuine) and len(pairs.impostor)):
            cause = f"; {failures[0].path}: {failures[0].cause}" if failures else ""
            raise InputError(f"too few images could be used to give both genuine and impostor scores{cause}")
        if gallery_size:
            with progress("Extrapolating", len(SAMPLE_COUNTS)) as advance:
                for samples in SAMPLE_COUNTS:
                    extrapolated += extrapolate(images, chosen, int(gallery_size), samples, galleries.of)
                    advance(1)

    far, frr = pairs.det()
    limits = np.geomspace(1 / pairs.impostor_weights.sum(), 1, _DET_POINTS).tolist()
    evaluation = Evaluation(
        modality=str(settings.modality),
        profile=str(settings.profile),
        protocol=str(chosen),
        images=len(captures),
        repeats=len(captures) - len(images) - len(conflicts),
        subjects=len({capture.subject for capture in captures} - {None}),
        searches=len(searches),
        genuine_scores=len(pairs.genuine),
        impostor_scores=sum(len(search.compared.scores) for search in searches) - len(pairs.genuine),
        operating_points=operating_points(searches),
        extrapolated=sorted(extrapolated, key=lambda cell: (cell.instances, cell.samples)),
        rates=rates(searches, pairs) | {"failure_to_acquire": wilson(len(failures) / len(images), len(images))},
        lowest_perfect_rank=max(search.full_rank or 0 for search in searches),
        cmc=[float(np.mean([search.rank <= k for search in searches])) for k in range(1, RANKS + 1)],
        det=[[limit, frr_at(far, frr, limit)] for limit in limits],
        error_against_reject=error_against_reject(searches, {p.sample.hex(): p.quality for _, p in images}),
        rejections=failures + conflicts,
    )
    if folder:
        write_report(folder, evaluation, searches, pairs, {probe.sample.hex(): capture for capture, probe in images})
    return evaluation


def _without_repeats(images: Sequence[Extracted]) -> tuple[list[Extracted], list[Rejection]]:
    """Each image once, since a repeat would match itself, and the repeats that name a different subject."""
    first: dict[object, Extracted] = {}
    conflicts = []
    for place, (capture, probe) in enumerate(images):
        # A rejected image has no hash, so it is known by its path.
        key = probe.sample or (None if capture.problem else capture.path) or place
        earlier, _ = first.setdefault(key, (capture, probe))
        if earlier.subject != capture.subject:
            cause = f"the same image as {earlier.name}, of subject '{earlier.subject}'"
            conflicts.append(rejection(capture, cause, "same_image"))
    return list(first.values()), conflicts


class _Galleries:
    """Scratch galleries of some of the images. One that is asked for again is not calibrated again."""

    def __init__(self, settings: Settings, images: Sequence[Extracted]) -> None:
        self._settings, self._images, self._stack = settings, images, ExitStack()
        self._made: dict[frozenset[int], ScratchGallery] = {}

    def of(self, places: list[int]) -> ScratchGallery:
        usable = frozenset(place for place in places if self._images[place][1].views is not None)
        if usable not in self._made:
            enrolled = [self._images[place] for place in places]
            self._made[usable] = self._stack.enter_context(scratch_gallery(self._settings, enrolled))
        return self._made[usable]

    def close(self) -> None:
        self._made.clear()
        self._stack.close()
