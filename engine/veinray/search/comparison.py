"""Comparisons of a probe with templates: their record, the stages that fill it in, and their order."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from veinray.kernels.arrays import Array
from veinray.stages.catalogue import PARTS
from veinray.stages.descriptor import Descriptor
from veinray.stages.stage import ALL_STEPS, Stage, Step

# One view of a probe against one template.
SCORED = np.dtype([("shard", "i4"), ("view", "i4"), ("row", "i8"), ("owner", "u8"), ("parts", PARTS)])

Fetch = Callable[[str, Array], Array]  # a stage's entries in these rows


def pairings(rows: Array, views: int) -> Array:
    """Each of so many views with each of the rows, not yet compared."""
    scored = np.zeros(views * len(rows), SCORED)
    scored["view"], scored["row"], scored["parts"] = np.arange(views).repeat(len(rows)), np.tile(rows, views), np.nan
    return scored


def run_stages(stages: Sequence[Stage], steps: Collection[Step], probe: Array, scored: Array, fetch: Fetch) -> Array:
    """Fill in the parts of the stages that belong to these steps. `probe` holds its views."""
    for view, own in enumerate(probe):
        if len(places := np.flatnonzero(scored["view"] == view)):
            rows, parts = scored["row"][places], scored["parts"][places]
            for stage in stages:
                if stage.step in steps:
                    parts[stage.name] = stage.compare(own[stage.name], fetch(stage.name, rows), parts)
            scored["parts"][places] = parts
    return scored


def compare_entries(
    stages: Sequence[Stage], probe: Array, entries: Array, steps: Collection[Step] = ALL_STEPS
) -> Array:
    """The parts of a probe against entries in memory, as (views, entries)."""
    scored = pairings(np.arange(len(entries)), len(probe))
    run_stages(stages, steps, probe, scored, lambda stage, rows: entries[stage][rows])
    return scored["parts"].reshape(len(probe), -1)


def nearest(scored: Array, count: int) -> Array:
    """The best by descriptor. Ties go by owner, which does not depend on how the gallery is sharded."""
    return scored[np.lexsort((scored["owner"], -scored["parts"][Descriptor.name]))[:count]]


def best_by_owner(scored: Array, scores: Array, each: int = 1) -> Array:
    """Each owner's best few, best first."""
    grouped = np.lexsort((-scores, scored["owner"]))
    owners = scored["owner"][grouped]
    kept = grouped[np.arange(len(owners)) - owners.searchsorted(owners) < each]
    return scored[kept[np.argsort(-scores[kept], kind="stable")]]
