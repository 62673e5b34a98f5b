"""Rewriting segments: merging small ones, and changing or dropping rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from veinray.drafts.spreading import Spread, here
from veinray.kernels.arrays import Array
from veinray.store.folder import Folder
from veinray.store.segments import MAX_ROWS, Segment, locate, read_segment, write_segment

# Each tier of segments has eight times the rows of the last, and is merged once it has so many segments. So a row is
# rewritten at most four times. A few dozen segments cost a search nothing, and are what a short enrolment writes.
_FAN_IN = (8, 8, 64, 64)

_Change = Callable[[pa.Table, Array], pa.Table]


def is_small(segment: Segment) -> bool:
    return segment.rows <= MAX_ROWS // 2


def compact(
    folder: Folder, segments: Iterable[Segment], thorough: bool = False, spread: Spread = here
) -> tuple[Segment, ...]:
    """`thorough` merges all that are under half full, whatever their number."""
    tiers: dict[int, list[Segment]] = defaultdict(list)
    kept = []
    for segment in segments:
        if is_small(segment):
            tiers[0 if thorough else (segment.rows.bit_length() - 1) // 3].append(segment)
        else:
            kept.append(segment)
    groups: list[list[Segment]] = []
    for number, tier in tiers.items():
        if len(tier) < _FAN_IN[number] and not thorough:
            kept += tier
            continue
        room = 0
        for segment in tier:
            if segment.rows > room:
                groups.append([])
                room = MAX_ROWS
            groups[-1].append(segment)
            room -= segment.rows
    kept += (group[0] for group in groups if len(group) == 1)
    groups = [group for group in groups if len(group) > 1]
    return *kept, *spread(partial(_merged, folder), groups, sum(s.rows for group in groups for s in group))


def rewrite(
    folder: Folder, segments: Sequence[Segment], rows: Array, change: _Change, spread: Spread = here
) -> tuple[Segment, ...]:
    """Apply `change(table, mask of these rows)` to each segment that has any of these rows."""
    places = {segment: own for segment, _, own in locate(segments, rows)}
    written = spread(partial(_changed, folder, change), list(places.items()), sum(segment.rows for segment in places))
    changed = dict(zip(places, written, strict=True))
    return tuple(filter(None, (changed.get(segment, segment) for segment in segments)))


def drop_rows(folder: Folder, segments: Sequence[Segment], rows: Array, spread: Spread = here) -> tuple[Segment, ...]:
    return rewrite(folder, segments, rows, _without, spread)


def _merged(folder: Folder, group: list[Segment]) -> Segment:
    return write_segment(folder, pa.concat_tables(read_segment(folder, segment) for segment in group))


def _changed(folder: Folder, change: _Change, rows: tuple[Segment, Array]) -> Segment | None:
    segment, places = rows
    table = change(read_segment(folder, segment), np.isin(np.arange(segment.rows), places))
    return write_segment(folder, table) if len(table) else None


def _without(table: pa.Table, mask: Array) -> pa.Table:
    return table.filter(~mask)
