"""Searching with images: 1:N and 1:1."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

from veinray.cluster.bulk import probe_all
from veinray.decision.calibration import LEAST_RATE
from veinray.drafts.context import Context
from veinray.errors import GalleryError, UnknownSubjectError, UsageError
from veinray.gallery.answers import Answer, Search, against_one, among_all
from veinray.gallery.hints import TRIED, likely_cause
from veinray.gallery.recording import record, record_search
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.gallery.subsets import Where, conditions_of
from veinray.index.cache import owner_keys
from veinray.inputs.capture import Capture
from veinray.inputs.sources import Captures, as_one_search, joined_names
from veinray.kernels.threads import chunks, cores, ordered_map
from veinray.limits import MAX_TOP
from veinray.results import Identification, Verification
from veinray.search.shard import Shard
from veinray.store.attributes import Conditions
from veinray.store.snapshot import Snapshot, State
from veinray.workers.tasks import Probe, probe_batch

_BATCH = 32
_FEW_MATCHES = 0.1  # of a batch: fewer than this, and the images may be at fault
_LOG = logging.getLogger("veinray")


def check_options(rate: float, top: int = 1) -> None:
    if not LEAST_RATE <= rate < 1:
        raise UsageError(f"an error rate must be at least {LEAST_RATE} and below 1, not {rate}")
    if not 1 <= top <= MAX_TOP:
        raise UsageError(f"top must lie between 1 and {MAX_TOP}")


def identify(
    context: Context, searcher: Searcher, captures: Captures, top: int, fpir: float, exhaustive: bool, where: Conditions
) -> Iterator[Identification]:
    state = context.store.snapshot().state
    context.require_same_extractor(state)
    if context.runtime.compute.sharded:
        searcher.run(lambda version: None, lambda snapshot: None)  # the shards take their GPUs first
    ordered: Iterable[Capture] = _grouped(captures) if captures.grouped else captures
    probes = probe_all(context.runtime, state.settings, ordered, captures.count, "Identifying")
    searched = named = 0
    for searches in chunks(_searches(probes), _BATCH):
        answers = answer(searcher, state, searches, top, fpir, exhaustive, where)
        for found in answers:
            record_search(context.store, "identify", found)
            searched, named = searched + 1, named + (found.decision in ("match", "ambiguous"))
        yield from answers
    if searched >= TRIED and named < _FEW_MATCHES * searched:
        spread = list(islice(captures, 0, None, captures.count // TRIED))
        if cause := likely_cause(context, searcher, spread[:TRIED]):
            _LOG.warning("%d of %d searches matched anyone. %s", named, searched, cause)


def identify_people(
    context: Context,
    searcher: Searcher,
    people: Sequence[list[Capture]],
    top: int,
    fpir: float,
    where: Where,
    keys: Sequence[str | None],
) -> list[Identification]:
    """A few searches in this process, with as little around them as can be."""
    state = context.store.snapshot().state
    conditions, worker = conditions_of(where, state), context.runtime.worker(state.settings)
    context.require_same_extractor(state)
    captures = [capture for own in people for capture in as_one_search(own, joined_names(own))]
    batches = list(chunks(captures, -(-len(captures) // cores())))
    probes = chain.from_iterable(ordered_map(partial(probe_batch, worker), batches, len(batches) if batches[1:] else 0))
    searches = [Search(list(islice(probes, len(own)))) for own in people]
    answers = answer(searcher, state, searches, top, fpir, where=conditions)
    for found, key in zip(answers, keys, strict=True):
        record_search(context.store, "identify", found, key)
    return answers


def answer(
    searcher: Searcher,
    state: State,
    searches: list[Search],
    top: int,
    fpir: float,
    exhaustive: bool = False,
    where: Conditions = (),
) -> list[Identification]:
    """From templates to decisions. `state` says how the templates were made."""

    def records(answers: Iterable[Answer], snapshot: Snapshot) -> list[Identification]:
        return [
            Identification(
                probe=search.name,
                decision=found.decision,
                subject=found.candidates[0].subject if found.decision == "match" else None,
                candidates=found.candidates,
                error=search.error,
                threshold=found.threshold,
                quality=search.quality,
                gallery_version=snapshot.version,
                code=search.code,
            )
            for search, found in zip(searches, answers, strict=True)
        ]

    def run(version: OpenVersion) -> list[Identification]:
        _require_unchanged(version, state)
        if not (part := version.within(searcher.store, where)):
            return nobody(version.snapshot)
        return records(among_all(part, searches, top, fpir, exhaustive), version.snapshot)

    def nobody(snapshot: Snapshot) -> list[Identification]:
        return records(map(Answer.without_candidates, searches), snapshot)

    return searcher.run(run, nobody)


def verify(context: Context, searcher: Searcher, subject: str, captures: list[Capture], fmr: float) -> Verification:
    state = context.store.snapshot().state
    context.require_same_extractor(state)
    search, owner = Search(probe_batch(context.runtime.worker(state.settings), captures)), owner_keys([subject])

    def unknown(snapshot: Snapshot) -> Verification:
        record(context.store, "verify", snapshot.version, None, "unknown_subject")
        raise UnknownSubjectError(f"{context.store.folder.url} has no subject '{subject}'")

    def run(version: OpenVersion) -> Verification:
        _require_unchanged(version, state)
        if not (samples := sum(version.cascade.shards.each(Shard.count, owner))):
            return unknown(version.snapshot)
        found = against_one(version, search, owner, samples, fmr)
        return Verification(
            probe=search.name,
            decision=found.decision,
            subject=subject,
            candidate=found.candidates[0] if found.candidates else None,
            error=search.error,
            threshold=found.threshold,
            quality=search.quality,
            gallery_version=version.snapshot.version,
            code=search.code,
        )

    result = searcher.run(run, unknown)
    record(context.store, "verify", result.gallery_version, subject, result.decision)
    return result


def warm_up(context: Context, searcher: Searcher) -> None:
    """A search with a synthetic image, which is nobody's and so is not recorded."""
    from veinray.synthesis.capturing import captures

    state = context.store.snapshot().state
    context.require_same_extractor(state)
    image = captures(state.settings.modality, 0, 0, 1)[0]
    answer(searcher, state, [Search(probe_batch(context.runtime.worker(state.settings), [Capture(image)]))], 1, 0.5)
    searcher.run(lambda version: None, lambda snapshot: None)  # in case the image was rejected
    context.store.recorder.try_writing()


def _require_unchanged(version: OpenVersion, state: State) -> None:
    now = version.snapshot.state
    if (now.settings, now.weights) != (state.settings, state.weights):
        raise GalleryError("the gallery was re-extracted during the search; run it again")


def _grouped(captures: Iterable[Capture]) -> Iterator[Capture]:
    """Each search's images together, at the place of its first."""
    groups: dict[str | int, list[Capture]] = defaultdict(list)
    for number, capture in enumerate(captures):
        groups[capture.search or number].append(capture)
    return (capture for group in groups.values() for capture in group)


def _searches(probes: Iterable[Probe]) -> Iterator[Search]:
    search: list[Probe] = []
    for probe in probes:
        if search and (probe.search is None or probe.search != search[0].search):
            yield Search(search)
            search = []
        search.append(probe)
    if search:
        yield Search(search)
