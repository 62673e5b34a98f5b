"""Rewriting segments: merging small ones, and changing or dropping rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from veinray.kernels.arrays import Array
from veinray.store.folder import Folder
from veinray.store.segments import MAX_ROWS, Segment, locate, read_segment, write_segment

_FAN_IN = 8  # segments of like size are merged at this many, so a row is rewritten at most four times


def compact(folder: Folder, segments: Iterable[Segment], thorough: bool = False) -> tuple[Segment, ...]:
    """`thorough` merges all that are under half full, whatever their number."""
    tiers: dict[int, list[Segment]] = defaultdict(list)
    kept = []
    for segment in segments:
        if segment.rows > MAX_ROWS // 2:
            kept.append(segment)
        else:
            tiers[0 if thorough else (segment.rows.bit_length() - 1) // 3].append(segment)
    for tier in tiers.values():
        if len(tier) < _FAN_IN and not thorough:
            kept += tier
            continue
        groups: list[list[Segment]] = [[]]
        for segment in tier:
            if sum(member.rows for member in groups[-1]) + segment.rows > MAX_ROWS:
                groups.append([])
            groups[-1].append(segment)
        for group in groups:
            tables = (read_segment(folder, segment) for segment in group)
            kept.append(group[0] if len(group) == 1 else write_segment(folder, pa.concat_tables(tables)))
    return tuple(kept)


def rewrite(
    folder: Folder, segments: Sequence[Segment], rows: Array, change: Callable[[pa.Table, Array], pa.Table]
) -> tuple[Segment, ...]:
    """Apply `change(table, mask of these rows)` to each segment that has any of these rows."""
    changed: dict[Segment, Segment | None] = {}
    for segment, _, places in locate(segments, rows):
        table = change(read_segment(folder, segment), np.isin(np.arange(segment.rows), places))
        changed[segment] = write_segment(folder, table) if len(table) else None
    return tuple(filter(None, (changed.get(segment, segment) for segment in segments)))


def drop_rows(folder: Folder, segments: Sequence[Segment], rows: Array) -> tuple[Segment, ...]:
    return rewrite(folder, segments, rows, lambda table, mask: table.filter(~mask))
