"""Looking up a gallery's labels."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.io import files
from veinray.kernels.threads import ordered_map
from veinray.store.folder import Folder
from veinray.store.segments import LABELS, Segment, fixed_width, read_labels

_REMOTE_READERS = 8  # requests in flight, to hide S3's latency


class Labels:
    """`each` and `all` read Parquet. The lookups, which every commit repeats, scan memory-mapped Arrow copies."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._readers = _REMOTE_READERS if folder.remote else 0
        self._copies: dict[Segment, pa.Table] = {}

    def each(self, segments: Iterable[Segment]) -> Iterator[pa.Table]:
        return ordered_map(lambda segment: read_labels(self._folder, segment), segments, self._readers)

    def all(self, segments: Iterable[Segment]) -> pa.Table:
        return pa.concat_tables([LABELS.empty_table(), *self.each(segments)])

    def find(self, segments: Sequence[Segment], **wanted: Collection[Any]) -> pa.Table:
        """The rows that have a wanted value in any of the named columns, with each one's number as `row`."""
        labels = self._mapped(segments)
        matches = [
            pc.is_in(labels[column], pa.array(list(values), labels[column].type)) for column, values in wanted.items()
        ]
        found = reduce(pc.or_, matches)
        return labels.filter(found).append_column("row", pa.array(np.flatnonzero(found)))

    def samples(self, segments: Sequence[Segment]) -> bytes:
        """Their hashes, 16 bytes each."""
        return fixed_width(self._mapped(segments)["sample"], "V16").tobytes()

    def subjects(self, segments: Sequence[Segment]) -> pa.ChunkedArray:
        """Each row's."""
        return self._mapped(segments)["subject"]

    def count_subjects(self, segments: Sequence[Segment]) -> int:
        return pc.count_distinct(self.subjects(segments)).as_py()

    def _mapped(self, segments: Sequence[Segment]) -> pa.Table:
        """Copies of any other segments are dropped, so erased labels go at the next lookup."""
        known = self._copies
        new = [segment for segment in segments if segment not in known]
        known = known | dict(zip(new, map(files.mapped_table, self.each(new)), strict=True))
        self._copies = {segment: known[segment] for segment in segments}
        return pa.concat_tables([LABELS.empty_table(), *(known[segment] for segment in segments)])
