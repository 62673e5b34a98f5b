"""Searching with images: 1:N and 1:1."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from veinray.cluster.bulk import probe_all
from veinray.drafts.context import Context
from veinray.errors import GalleryError, UnknownSubjectError, UsageError
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.index.cache import owner_keys
from veinray.inputs.capture import Capture
from veinray.inputs.sources import Captures
from veinray.kernels.arrays import Array
from veinray.kernels.threads import chunks
from veinray.limits import MAX_TOP
from veinray.results import Candidate, Decision, Identification, Verification
from veinray.store.snapshot import Snapshot, State
from veinray.workers.tasks import Probe, probe_batch

_BATCH = 32

Search = list[Probe]  # images of one person


def check_options(rate: float, top: int = 1) -> None:
    if not 0 < rate < 1:
        raise UsageError(f"an error rate must lie between 0 and 1, not {rate}")
    if not 1 <= top <= MAX_TOP:
        raise UsageError(f"top must lie between 1 and {MAX_TOP}")


def identify(
    context: Context, searcher: Searcher, captures: Captures, top: int, fpir: float, exhaustive: bool
) -> Iterator[Identification]:
    state = context.store.snapshot().state
    context.require_same_extractor(state)
    if context.runtime.compute.sharded:
        searcher.run(lambda view: None, lambda snapshot: None)  # the shards take their GPUs first
    ordered: Iterable[Capture] = _grouped(captures) if captures.grouped else captures
    probes = probe_all(context.runtime, state.settings, ordered, captures.count, "Identifying")
    for searches in chunks(_searches(probes), _BATCH):
        yield from answer(searcher, state, searches, top, fpir, exhaustive)


def answer(
    searcher: Searcher, state: State, searches: list[Search], top: int, fpir: float, exhaustive: bool = False
) -> list[Identification]:
    """From templates to decisions. `state` says how the templates were made."""

    def record(search: Search, candidates: list[Candidate], threshold: float | None, version: int) -> Identification:
        decision, error, quality = _decide(search, candidates, threshold)
        subject = candidates[0].subject if decision == "match" else None
        return Identification(
            search[0].search or search[0].name, decision, subject, candidates, error, threshold, quality, version
        )

    def run(view: OpenVersion) -> list[Identification]:
        _require_unchanged(view, state)
        cascade, views = view.cascade, [_views(search) for search in searches]
        flat = [template for templates in views for template in templates]
        found = iter(cascade.search(view.encoder.encode(np.array(flat)), top, exhaustive) if flat else [])
        # Each subject keeps its best score over a search's images, and the threshold allows for the extra tries.
        fused = [cascade.rank(np.concatenate([next(found) for _ in own]))[:top] for own in views if own]
        lists = iter(cascade.candidates(fused))
        return [
            record(
                search,
                next(lists),
                round(cascade.calibration.threshold(fpir, cascade.templates * len(own)), 3),
                view.snapshot.version,
            )
            if own
            else record(search, [], None, view.snapshot.version)
            for search, own in zip(searches, views, strict=True)
        ]

    return searcher.run(run, lambda snapshot: [record(search, [], None, snapshot.version) for search in searches])


def verify(context: Context, searcher: Searcher, subject: str, captures: list[Capture], fmr: float) -> Verification:
    state = context.store.snapshot().state
    context.require_same_extractor(state)
    search = probe_batch(context.runtime.worker(state.settings), captures)

    def unknown(snapshot: Snapshot) -> Verification:
        raise UnknownSubjectError(f"{context.store.folder.url} has no subject '{subject}'")

    def run(view: OpenVersion) -> Verification:
        _require_unchanged(view, state)
        cascade, views = view.cascade, _views(search)
        candidates, threshold = [], None
        if views:
            compared = np.concatenate(cascade.against(view.encoder.encode(np.array(views)), owner_keys([subject])))
            if not len(compared):
                return unknown(view.snapshot)
            (candidates,) = cascade.candidates([cascade.rank(compared)], len(compared))
            threshold = round(cascade.calibration.threshold(fmr, len(compared)), 3)
        decision, error, quality = _decide(search, candidates, threshold)
        best = candidates[0] if candidates else None
        return Verification(
            captures[0].search or captures[0].name,
            decision,
            subject,
            best,
            error,
            threshold,
            quality,
            view.snapshot.version,
        )

    return searcher.run(run, unknown)


def _views(search: Search) -> list[Array]:
    return [template for probe in search if probe.views is not None for template in probe.views]


def _decide(
    search: Search, candidates: list[Candidate], threshold: float | None
) -> tuple[Decision, str | None, float | None]:
    """The decision, what was wrong with any of the images, and the best quality among them."""
    problems = [
        f"{probe.name}: {probe.problem}" if probe.search else probe.problem for probe in search if probe.problem
    ]
    quality = max((probe.quality for probe in search if probe.quality is not None), default=None)
    decision: Decision = "error" if quality is None else "no_match"
    if candidates and threshold is not None and candidates[0].score >= threshold:
        decision = "match"
    return decision, "; ".join(problems) or None, quality


def _require_unchanged(view: OpenVersion, state: State) -> None:
    now = view.snapshot.state
    if (now.settings, now.weights, now.extractor) != (state.settings, state.weights, state.extractor):
        raise GalleryError("the gallery was re-extracted during the search; run it again")


def _grouped(captures: Iterable[Capture]) -> Iterator[Capture]:
    """Each search's images together, at the place of its first."""
    groups: dict[str | int, list[Capture]] = defaultdict(list)
    for number, capture in enumerate(captures):
        groups[capture.search or number].append(capture)
    return (capture for group in groups.values() for capture in group)


def _searches(probes: Iterable[Probe]) -> Iterator[Search]:
    search: Search = []
    for probe in probes:
        if search and (probe.search is None or probe.search != search[0].search):
            yield search
            search = []
        search.append(probe)
    if search:
        yield search
