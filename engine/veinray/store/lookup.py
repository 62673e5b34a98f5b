"""An index of one column of a gallery's labels, which finds values in time that hardly grows with the gallery.

It is a few runs, each a sorted array over some segments. A new run is merged with those that are no larger, so a row
is merged a logarithmic number of times. The hashes are Python's own, since the index never leaves this process.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from veinray.io import files
from veinray.store.segments import Segment, first_rows

_Array = np.ndarray[Any, Any]
_ROW = np.uint64(2**32 - 1)  # an entry is 32 bits of hash, then the row's number in its run
_NEW_RUN = 16  # segments hashed at once


@dataclass(frozen=True)
class _Run:
    segments: tuple[Segment, ...]
    entries: _Array


@dataclass(frozen=True)
class ColumnIndex:
    column: str
    runs: tuple[_Run, ...] = ()

    def over(self, labels: Mapping[Segment, pa.Table]) -> "ColumnIndex":
        """An index of at least these segments. A run is dropped once half of its rows are in other segments."""
        runs = [run for run in self.runs if 2 * sum(s.rows for s in run.segments if s in labels) > len(run.entries)]
        indexed = {segment for run in runs for segment in run.segments}
        new = [segment for segment in labels if segment not in indexed]
        for at in range(0, len(new), _NEW_RUN):
            segments = tuple(new[at : at + _NEW_RUN])
            values = pa.chunked_array([chunk for segment in segments for chunk in labels[segment][self.column].chunks])
            entries = _hashes(values.to_numpy()) | np.arange(len(values), dtype=np.uint64)
            while runs and len(runs[-1].entries) <= 2 * len(entries):
                earlier = runs.pop()
                segments = earlier.segments + segments
                entries = np.concatenate([earlier.entries, entries + np.uint64(len(earlier.entries))])
            entries.sort()
            runs.append(_Run(segments, np.frombuffer(files.mapped_copy(pa.py_buffer(entries)), np.uint64)))
        return ColumnIndex(self.column, tuple(runs))

    def candidates(self, values: Collection[Any]) -> dict[Segment, _Array]:
        """The places in each segment that may have these values. A few that do not are among them."""
        hashes, found = np.sort(_hashes(values)), {}
        for run in self.runs:
            starts = run.entries.searchsorted(hashes)
            counts = run.entries.searchsorted(hashes | _ROW, "right") - starts
            places = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
            rows, firsts = np.sort(run.entries[places] & _ROW).astype(np.int64), first_rows(run.segments)
            ends = rows.searchsorted([*firsts, len(run.entries)])
            for at in np.flatnonzero(np.diff(ends)):
                found[run.segments[at]] = rows[ends[at] : ends[at + 1]] - firsts[at]
        return found


def _hashes(values: Iterable[Any]) -> _Array:
    return np.fromiter(map(hash, values), np.int64).view(np.uint64) << np.uint64(32)
