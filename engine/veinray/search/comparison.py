"""Comparisons of a probe with templates: their record, the stages that fill it in, and their order."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from veinray.kernels.arrays import Array
from veinray.stages.catalogue import PARTS
from veinray.stages.descriptor import Descriptor
from veinray.stages.stage import ALL_STEPS, Stage, Step

# One view of a probe against one template.
SCORED = np.dtype([("shard", "i4"), ("view", "i4"), ("row", "i8"), ("owner", "u8"), ("parts", PARTS)])
_BYTES = np.dtype((np.void, SCORED.itemsize))
_BLANK = np.zeros(1, SCORED)
_BLANK["parts"] = np.nan

Fetch = Callable[[str, Array], Array]  # a stage's entries in these rows


def pairings(rows: Array, views: int) -> Array:
    """Each of so many views with each of the rows, not yet compared."""
    scored = _BLANK.view(_BYTES).repeat(views * len(rows)).view(SCORED)
    scored["view"].reshape(views, -1)[:], scored["row"].reshape(views, -1)[:] = np.arange(views)[:, None], rows
    return scored


def joined(lists: Sequence[Array]) -> Array:
    """As plain bytes, which NumPy copies several times more quickly than fields."""
    return np.concatenate([np.empty(0, _BYTES), *(scored.view(_BYTES) for scored in lists)]).view(SCORED)


def picked(scored: Array, places: Array) -> Array:
    """`scored[places]`, likewise."""
    return scored.view(_BYTES)[places].view(SCORED)


def among(values: Array, others: Array) -> Array:
    """`np.isin`, which is slow for short lists."""
    others = np.sort(others)
    return others.searchsorted(values) < others.searchsorted(values, "right")


def run_stages(stages: Sequence[Stage], steps: Collection[Step], probe: Array, scored: Array, fetch: Fetch) -> Array:
    """Fill in the parts of the stages that belong to these steps. `probe` holds its views."""
    for view, own in enumerate(probe):
        if len(places := np.flatnonzero(scored["view"] == view)):
            part = scored if len(places) == len(scored) else picked(scored, places)
            rows, parts = part["row"], part["parts"]
            for stage in stages:
                if stage.step in steps:
                    parts[stage.name] = stage.compare(own[stage.name], fetch(stage.name, rows), parts)
            scored.view(_BYTES)[places] = part.view(_BYTES)
    return scored


def compare_entries(
    stages: Sequence[Stage], probe: Array, entries: Array, steps: Collection[Step] = ALL_STEPS
) -> Array:
    """The parts of a probe against entries in memory, as (views, entries)."""
    scored = pairings(np.arange(len(entries)), len(probe))
    run_stages(stages, steps, probe, scored, lambda stage, rows: entries[stage][rows])
    return scored["parts"].reshape(len(probe), -1)


def nearest(scored: Array, count: int, views: int) -> Array:
    """The best by descriptor, an equal share for each view. Ties go by owner, so the sharding changes nothing."""
    if views > 1:
        each = (picked(scored, scored["view"] == view) for view in range(views))
        return joined([nearest(own, -(-count // views), 1) for own in each])
    if len(scored) <= count:
        return scored
    cosines = np.ascontiguousarray(scored["parts"][Descriptor.name])
    least = np.partition(cosines, -count)[-count]
    kept, tied = cosines > least, np.flatnonzero(cosines == least)
    kept[tied[np.argsort(scored["owner"][tied], kind="stable")[: count - kept.sum()]]] = True
    return picked(scored, kept)


def first_by_owner(scored: Array, scores: Array, each: int, count: int) -> Array:
    """The first `count` of `best_by_owner`, which seldom needs to sort more than a few times as many."""
    if len(scored) > 4 * count:
        likely = scores >= np.partition(scores, -4 * count)[-4 * count]
        if len(best := best_by_owner(picked(scored, likely), scores[likely], each)) >= count:
            return best[:count]
    return best_by_owner(scored, scores, each)[:count]


def best_by_owner(scored: Array, scores: Array, each: int | Array = 1) -> Array:
    """Each owner's best few, best first. Each comparison may have its own limit, of how many it must be among."""
    grouped = np.lexsort((-scores, scored["owner"]))
    owners = scored["owner"][grouped]
    ranks = np.arange(len(owners)) - owners.searchsorted(owners)
    kept = grouped[ranks < (each if isinstance(each, int) else each[grouped])]
    return picked(scored, kept[np.argsort(-scores[kept], kind="stable")])
