"""Making a gallery's model: fitting the encoder, and calibrating the scores that it gives."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from veinray.decision.calibration import Calibration
from veinray.drafts.caches import build_caches
from veinray.drafts.context import Context
from veinray.drafts.impostors import SEARCHES, Trial, calibrate, cross_fitted, repeats, spread_over
from veinray.drafts.sampling import FIT_CAP, SubjectRows, read_templates, time_when
from veinray.errors import CacheError, GalleryError
from veinray.index.cache import owner_keys
from veinray.index.encoder import Encoder
from veinray.kernels.arrays import Array
from veinray.kernels.matmul import repeatable_blas
from veinray.search.opening import open_shard, read_encoder
from veinray.store.folder import MODELS
from veinray.store.snapshot import Model, Snapshot

_T = TypeVar("_T")
# A provisional model is replaced when its enrolment ends, so it may cost only a little of the work done so far.
_PROVISIONAL_SEARCHES = 100
_PROVISIONAL_SHARE = 8  # one sample in so many is fitted on,
_PROVISIONAL_LEAST = 512  # and no fewer than these

_CALIBRATION_SEGMENTS = 256  # about a million templates; beyond that the fitted tail extrapolates


def refit(context: Context, draft: Snapshot, provisional: bool) -> Snapshot:
    """`draft` with a new model, and with its caches."""
    folder, state = context.store.folder, draft.state
    size, searches = FIT_CAP, SEARCHES
    if provisional:
        size = min(size, max(state.templates // _PROVISIONAL_SHARE, _PROVISIONAL_LEAST))
        searches = _PROVISIONAL_SEARCHES
    chosen = SubjectRows.of(context.store, draft, size + searches)
    sample = chosen.first(size)
    unseen = spread_over(chosen.subjects, chosen.subjects > sample.subjects[-1], searches)
    fitted_on = len(sample.subjects)
    templates, probes = np.split(read_templates(context, draft, np.r_[sample.rows, chosen.rows[unseen]]), [fitted_on])
    with repeatable_blas():
        # One hand under many IDs would be taken for what everybody has, and its mates for impostors.
        if (repeated := repeats(templates, sample.subjects, state.settings)).any():
            templates, sample = templates[~repeated[sample.subjects]], sample.without(repeated)
        encoder = Encoder(state.settings).fitted(templates, sample.subjects, sample.classes)
        trials = None
        if len(unseen) < searches:
            trials = cross_fitted(encoder, sample.labels, templates, sample.subjects, sample.classes, searches)
    del templates
    name, prior = folder.add(MODELS, ".safetensors", encoder.to_bytes()), calibrate([], state.settings, state.subjects)
    draft = draft.with_model(Model(name, fitted_on, prior, state.subjects, state.templates, provisional))
    build_caches(context, draft, draft.segments, alone=provisional)
    if trials is None:
        calibration = _calibrate(context, draft, encoder.probes(probes[:, None]), chosen.labels.take(unseen))
    else:
        calibration = calibrate(trials, state.settings, state.subjects - int(repeated.sum()))
    return draft.with_model(replace(draft.model, calibration=calibration))


def recalibrate(context: Context, draft: Snapshot) -> Snapshot:
    """For a gallery that has doubled since it was calibrated, whose newest subjects are therefore outside its fit."""
    folder, state = context.store.folder, draft.state
    newest = SubjectRows.of(context.store, draft, SEARCHES, since=time_when(context.store, draft, 0.6))
    places = spread_over(newest.subjects, np.ones(len(newest.subjects), bool), SEARCHES)
    probes = read_encoder(folder, draft).probes(read_templates(context, draft, newest.rows[places])[:, None])
    calibration = _calibrate(context, draft, probes, newest.labels.take(places))
    return draft.with_model(
        replace(draft.model, calibration=calibration, subjects=state.subjects, templates=state.templates)
    )


def _calibrate(context: Context, draft: Snapshot, probes: Array, labels: pa.Table) -> Calibration:
    """Search the real index with these of its own samples."""

    def run() -> Calibration:
        shard = open_shard(context.store.folder, draft, draft.segments[:_CALIBRATION_SEGMENTS])
        trial = Trial(shard, probes, owner_keys(labels["subject"].to_pylist()))
        return calibrate([trial], draft.state.settings, draft.state.subjects)

    return with_whole_caches(context, draft, run)


def with_whole_caches(context: Context, draft: Snapshot, search: Callable[[], _T]) -> _T:
    """Run a search of a draft, and again after rebuilding each cache that it finds damaged."""
    rebuilt = set()
    while True:
        try:
            return search()
        except CacheError as error:
            if (name := error.args[0]) in rebuilt:
                raise GalleryError(f"the cache of {name} is damaged again as soon as it is rebuilt") from error
            rebuilt.add(name)
            build_caches(context, draft, [segment for segment in draft.segments if segment.name == name])
