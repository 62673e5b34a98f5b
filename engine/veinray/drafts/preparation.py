"""Preparing a draft version for its commit: compaction, the counts, the model and the caches."""

from dataclasses import replace
from typing import Literal

from veinray.drafts.caches import build_caches, missing_caches
from veinray.drafts.compaction import compact, is_small
from veinray.drafts.context import Context
from veinray.drafts.fitting import recalibrate, refit
from veinray.drafts.sampling import FIT_CAP
from veinray.drafts.spreading import OnWorkers
from veinray.stages.catalogue import template_type
from veinray.store.snapshot import Snapshot

# How much a gallery may grow or shrink before its model is made again.
_REFIT_AT = 1.1
_RECALIBRATE_AT = 2  # once the fit has reached its cap; growth by this much needs no new fit
_MIDWAY_AT = 32  # in the middle of an enrolment, whose end will fit it anyway
_SMALL_EACH = 32  # small segments for each worker that may wait, unmerged, for the end of an enrolment

Occasion = Literal["midway", "end", "refit"]


def fits_midway(base: Snapshot, added: int) -> bool:
    """Whether a commit of so many more rows, in the middle of an enrolment, would have to make a model."""
    return base.state.model is None or base.rows + added >= _MIDWAY_AT * base.model.templates


def prepare(context: Context, draft: Snapshot, occasion: Occasion = "end", subjects: int | None = None) -> Snapshot:
    """`draft` with small segments merged and a model that suits it, and with every file that it needs written.

    Its `subjects` are counted unless they are given.
    """
    store, midway = context.store, occasion == "midway"
    if not (midway and context.pool) or sum(map(is_small, draft.segments)) > _SMALL_EACH * context.pool.size:
        merged = compact(store.folder, draft.segments, spread=OnWorkers(context, draft, "Merging segments"))
        draft = replace(draft, segments=merged)
    if subjects is None:
        subjects = store.labels.count_subjects(draft.segments)
    draft, model = draft.with_state(subjects=subjects, templates=draft.rows), draft.state.model
    if not draft.rows:
        return draft.with_model(None)
    draft = draft.with_state(columns=template_type(draft.state.settings).names)
    if model is None or occasion == "refit" or (model.provisional and not midway):
        return refit(context, draft, midway)
    ratios = draft.rows / model.templates, subjects / model.subjects
    capped = min(model.fitted_on, draft.rows) >= FIT_CAP
    due = max(*ratios, 1 / min(ratios)) >= (_MIDWAY_AT if midway else _RECALIBRATE_AT if capped else _REFIT_AT)
    if due and not (capped and ratios[0] >= _RECALIBRATE_AT):  # only growth brings subjects that the fit has not seen
        return refit(context, draft, midway)
    build_caches(context, draft, missing_caches(context, draft), alone=midway)
    return recalibrate(context, draft) if due else draft
