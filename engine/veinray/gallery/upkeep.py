"""Bringing a draft version into order before it is committed: compaction, the model, the caches and the counts."""

from dataclasses import replace
from typing import Literal, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.arrays import Array
from veinray.errors import CacheError, ClusterError
from veinray.gallery.compaction import compact
from veinray.gallery.context import Context
from veinray.gallery.sampling import FIT_CAP, Lineup, read_templates
from veinray.gallery.tasks import cache_batch
from veinray.model.calibration import Calibration
from veinray.model.encoder import Encoder
from veinray.model.strangers import SEARCHES, Trial, calibrate, cross_fitted, spread_over
from veinray.search.opening import ShardOpener, ShardPlan, read_encoder, write_cache
from veinray.store.folder import CACHE, MODELS
from veinray.store.segments import Segment
from veinray.store.snapshot import Model, Snapshot

# How much a gallery may grow or shrink before its model is made again.
_REFIT_AT = 1.1
_RECALIBRATE_AT = 2  # once the fit has reached its cap
_MIDWAY_AT = 32  # in the middle of an enrolment, whose end will fit it anyway

_MIDWAY_SEARCHES = 100
_CALIBRATION_SEGMENTS = 256  # about a million templates; beyond that the fitted tail extrapolates
_CACHED_PER_IMAGE = 100  # templates that can be encoded in the time that one image is extracted

Occasion = Literal["midway", "end", "refit"]


def settle(context: Context, draft: Snapshot, occasion: Occasion = "end") -> Snapshot:
    """`draft` with small segments merged and a model that suits it, and with every file that it needs written."""
    store = context.store
    draft = replace(draft, segments=compact(store.folder, draft.segments))
    labels = store.labels(draft)
    state = replace(draft.state, subjects=pc.count_distinct(labels["subject"]).as_py(), templates=len(labels))
    draft, model = replace(draft, state=state), state.model
    if not state.templates:
        return _with_model(draft, None)
    if model is None or occasion == "refit" or (model.provisional and occasion == "end"):
        return _refit(context, draft, labels, occasion == "midway")
    ratios = state.templates / model.templates, state.subjects / model.subjects
    change = max(*ratios, 1 / min(ratios))
    capped = min(model.fitted_on, state.templates) >= FIT_CAP
    if not capped and change >= (_MIDWAY_AT if occasion == "midway" else _REFIT_AT):
        return _refit(context, draft, labels, occasion == "midway")
    build_caches(context, draft, missing_caches(context, draft), alone=occasion == "midway")
    if capped and change >= (_MIDWAY_AT if occasion == "midway" else _RECALIBRATE_AT):
        lineup = Lineup.of(labels)
        # The newest subjects came after the fit, so they are true strangers to it.
        times = labels["extracted_at"].cast(pa.int64()).to_numpy()[lineup.rows]
        rows = lineup.rows[spread_over(lineup.subjects, times >= np.quantile(times, 0.6), SEARCHES)]
        calibration = _calibrate_in_place(context, draft, rows)
        return _with_model(
            draft, replace(model, calibration=calibration, subjects=state.subjects, templates=state.templates)
        )
    return draft


def missing_caches(context: Context, snapshot: Snapshot) -> list[Segment]:
    present = set(context.store.folder.names(CACHE))
    return [segment for segment in snapshot.segments if snapshot.cache_of(segment) not in present]


def build_caches(context: Context, snapshot: Snapshot, segments: list[Segment], alone: bool = False) -> None:
    """With `alone`, in this thread: the workers are busy with something else."""
    if not segments:
        return
    folder = context.store.folder
    encoder, rows = read_encoder(folder, snapshot), sum(segment.rows for segment in segments)
    if alone or rows < 20_000:
        for segment in segments:
            write_cache(folder, snapshot, segment, encoder)
        return
    pool = context.pool(
        snapshot.state.settings, rows // _CACHED_PER_IMAGE, [folder / snapshot.model.encoder], network=False
    )
    with pool as workers, context.progress("Indexing", rows) as advance:
        for done in workers.map(
            cache_batch, ([segment] for segment in segments), (folder.url, snapshot, encoder), _lost
        ):
            advance(done)


def _lost(segment: Segment, cause: str) -> NoReturn:
    raise ClusterError(f"{segment.name} could not be indexed: {cause}")


def _with_model(draft: Snapshot, model: Model | None) -> Snapshot:
    return replace(draft, state=replace(draft.state, model=model))


def _refit(context: Context, draft: Snapshot, labels: pa.Table, midway: bool) -> Snapshot:
    folder, state = context.store.folder, draft.state
    everyone = Lineup.of(labels)
    sample = Lineup(everyone.rows[:FIT_CAP], everyone.subjects[:FIT_CAP])
    templates, classes = read_templates(folder, draft, sample.rows), sample.classes(labels)
    encoder = Encoder.fit(templates, sample.subjects, classes, state.settings)
    prior = calibrate([], state.settings, state.subjects)
    name = folder.add(MODELS, ".safetensors", encoder.to_bytes())
    model = Model(name, len(templates), prior, state.subjects, state.templates, midway)
    draft = _with_model(draft, model)
    build_caches(context, draft, list(draft.segments), alone=midway)

    searches = _MIDWAY_SEARCHES if midway else SEARCHES
    unseen = spread_over(everyone.subjects, everyone.subjects > sample.subjects[-1], searches)
    if len(unseen) == searches:
        calibration = _calibrate_in_place(context, draft, everyone.rows[unseen])
    else:
        trials = cross_fitted(encoder, labels.take(sample.rows), templates, sample.subjects, classes, searches)
        calibration = calibrate(trials, state.settings, state.subjects)
    return _with_model(draft, replace(model, calibration=calibration))


def _calibrate_in_place(context: Context, draft: Snapshot, rows: Array) -> Calibration:
    """Search the real index with these of its own rows."""
    folder, settings = context.store.folder, draft.state.settings
    while True:
        try:
            opener = ShardOpener()
            whole = opener.open(ShardPlan(folder.url, draft))
            part = opener.open(ShardPlan(folder.url, replace(draft, segments=draft.segments[:_CALIBRATION_SEGMENTS])))
            return calibrate(
                [Trial(part, whole.entries.whole(rows), whole.owners[rows])], settings, draft.state.subjects
            )
        except CacheError as error:
            build_caches(context, draft, [segment for segment in draft.segments if segment.name == error.args[0]])
