"""Making a gallery's model: fitting the encoder, and calibrating the scores that it gives."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from veinray.decision.calibration import Calibration
from veinray.decision.impostors import SEARCHES, Trial, calibrate, cross_fitted, spread_over
from veinray.drafts.caches import build_caches
from veinray.drafts.context import Context
from veinray.drafts.sampling import FIT_CAP, SubjectRows, read_templates, time_when
from veinray.errors import CacheError
from veinray.index.encoder import Encoder
from veinray.kernels.arrays import Array
from veinray.kernels.matmul import repeatable_blas
from veinray.search.opening import open_shard
from veinray.store.folder import MODELS
from veinray.store.segments import locate
from veinray.store.snapshot import Model, Snapshot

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
    chosen_rows = SubjectRows.of(context.store, draft, size + searches)
    sample = chosen_rows.first(size)
    unseen = chosen_rows.rows[spread_over(chosen_rows.subjects, chosen_rows.subjects > sample.subjects[-1], searches)]
    templates, subjects, classes = read_templates(folder, draft, sample.rows), sample.subjects, sample.classes

    trials = None
    with repeatable_blas(), ThreadPoolExecutor(1) as beside:
        blank = Encoder.with_codebook(templates, state.settings)
        if len(unseen) < searches:
            trials = beside.submit(cross_fitted, blank, sample.labels, templates, subjects, classes, searches)
        name = folder.add(MODELS, ".safetensors", blank.fitted(templates, subjects, classes).to_bytes())
    prior = calibrate([], state.settings, state.subjects)
    draft = draft.with_model(Model(name, len(templates), prior, state.subjects, state.templates, provisional))
    build_caches(context, draft, draft.segments, alone=provisional)

    calibration = (
        calibrate(trials.result(), state.settings, state.subjects) if trials else _calibrate(context, draft, unseen)
    )
    return draft.with_model(replace(draft.model, calibration=calibration))


def recalibrate(context: Context, draft: Snapshot) -> Snapshot:
    """For a gallery that has doubled since its fit, whose newest subjects are therefore true strangers to it."""
    newest = SubjectRows.of(context.store, draft, SEARCHES, since=time_when(context.store, draft, 0.6))
    rows = newest.rows[spread_over(newest.subjects, np.ones(len(newest.subjects), bool), SEARCHES)]
    state, calibration = draft.state, _calibrate(context, draft, rows)
    return draft.with_model(
        replace(draft.model, calibration=calibration, subjects=state.subjects, templates=state.templates)
    )


def _calibrate(context: Context, draft: Snapshot, rows: Array) -> Calibration:
    """Search the real index with these of its own rows."""
    folder, state = context.store.folder, draft.state
    while True:
        try:
            probes, owners, turns = [], [], []
            for segment, here, places in locate(draft.segments, rows):
                home = open_shard(folder, draft, [segment])
                probes.append(home.entries.whole(places))
                owners.append(home.owners[places])
                turns.append(here)
            order = np.argsort(np.concatenate(turns))
            shard = open_shard(folder, draft, draft.segments[:_CALIBRATION_SEGMENTS])
            trial = Trial(shard, np.concatenate(probes)[order], np.concatenate(owners)[order])
            return calibrate([trial], state.settings, state.subjects)
        except CacheError as error:
            build_caches(context, draft, [segment for segment in draft.segments if segment.name == error.args[0]])
