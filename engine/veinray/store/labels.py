"""Looking up a gallery's labels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.io import files
from veinray.kernels.threads import ordered_map
from veinray.store.folder import Folder
from veinray.store.lookup import ColumnIndex
from veinray.store.segments import LABELS, Segment, first_rows, fixed_width, read_labels

_REMOTE_READERS = 8  # requests in flight, to hide S3's latency
_SCANS = 3  # lookups before the first that builds an index, which a short command would not repay


class Labels:
    """`each` and `all` read Parquet. The lookups, which every commit repeats, use memory-mapped Arrow copies."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._readers = _REMOTE_READERS if folder.remote else 0
        self._copies: dict[Segment, pa.Table] = {}
        self._indexes: dict[str, ColumnIndex] = {}
        self._lookups = count()

    def each(self, segments: Iterable[Segment]) -> Iterator[pa.Table]:
        return ordered_map(lambda segment: read_labels(self._folder, segment), segments, self._readers)

    def all(self, segments: Iterable[Segment]) -> pa.Table:
        return pa.concat_tables([LABELS.empty_table(), *self.each(segments)])

    def find(self, segments: Sequence[Segment], **wanted: Collection[Any]) -> pa.Table:
        """The rows that have a wanted value in any of the named columns, with each one's number as `row`."""
        labels, rows = self._candidates(segments, wanted)
        found = np.zeros(len(rows), bool)
        for column, values in wanted.items() if len(rows) else ():
            found |= pc.is_in(labels[column], pa.array(list(values), labels[column].type)).to_numpy()
        return labels.filter(found).append_column("row", pa.array(rows[found]))

    def samples(self, segments: Sequence[Segment]) -> bytes:
        """Their hashes, 16 bytes each."""
        return fixed_width(self._mapped(segments)["sample"], "V16").tobytes()

    def subjects(self, segments: Sequence[Segment]) -> pa.ChunkedArray:
        """Each row's."""
        return self._mapped(segments)["subject"]

    def count_subjects(self, segments: Sequence[Segment]) -> int:
        return pc.count_distinct(self.subjects(segments)).as_py()

    def _candidates(self, segments: Sequence[Segment], wanted: Mapping[str, Collection[Any]]) -> tuple[pa.Table, Any]:
        """Rows among which are all the wanted ones, and their numbers."""
        if next(self._lookups) < _SCANS:
            return (labels := self._mapped(segments)), np.arange(len(labels))
        copies, places = self._copies_of(segments), defaultdict(list)
        for column, values in wanted.items():
            if len(values):
                index = self._indexes[column] = self._indexes.get(column, ColumnIndex(column)).over(copies)
                for segment, found in index.candidates(values).items():
                    places[segment].append(found)
        tables, rows = [LABELS.empty_table()], [np.empty(0, np.int64)]
        for segment, first in zip(segments, first_rows(segments), strict=True):
            if segment in places:
                tables.append(copies[segment].take(own := np.unique(np.concatenate(places[segment]))))
                rows.append(own + first)
        return pa.concat_tables(tables).combine_chunks(), np.concatenate(rows)

    def _mapped(self, segments: Sequence[Segment]) -> pa.Table:
        return pa.concat_tables([LABELS.empty_table(), *self._copies_of(segments).values()])

    def _copies_of(self, segments: Sequence[Segment]) -> dict[Segment, pa.Table]:
        """Copies of any other segments are dropped, so erased labels go at the next lookup."""
        known = self._copies
        new = [segment for segment in segments if segment not in known]
        known = known | dict(zip(new, map(files.mapped_table, self.each(new)), strict=True))
        self._copies = copies = {segment: known[segment] for segment in segments}
        return copies
