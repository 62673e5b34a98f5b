"""Choosing the samples to fit on. The choice follows their content, so the order of commits changes nothing."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from veinray.arrays import Array
from veinray.store.folder import Folder
from veinray.store.segments import fixed_width, read_segment, templates_of
from veinray.store.snapshot import Snapshot
from veinray.templates.layout import template_type

FIT_CAP = 5000
_MOST_EACH = 32  # samples of one subject


@dataclass(frozen=True)
class Lineup:
    """Rows of a gallery, grouped by subject."""

    rows: Array
    subjects: Array  # numbered from 0, in order

    @staticmethod
    def of(labels: pa.Table) -> "Lineup":
        """Subjects in order of their least sample hash, and each one's samples by hash."""
        hashes = fixed_width(labels["sample"], (">u8", 2))[:, 0].astype(np.uint64)
        codes = labels["subject"].combine_chunks().dictionary_encode().indices.to_numpy()
        least = np.full(codes.max() + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(least, codes, hashes)
        rows = np.lexsort((hashes, least[codes]))
        subjects = np.r_[0, np.cumsum(codes[rows][1:] != codes[rows][:-1])]
        few = np.arange(len(rows)) - subjects.searchsorted(subjects) < _MOST_EACH
        return Lineup(rows[few], subjects[few])

    def classes(self, labels: pa.Table) -> Array:
        """A number for each pair of subject and instance."""
        instances = (
            labels["instance"].take(self.rows).fill_null("").combine_chunks().dictionary_encode().indices.to_numpy()
        )
        return self.subjects * (int(instances.max()) + 1) + instances


def read_templates(folder: Folder, snapshot: Snapshot, rows: Array) -> Array:
    templates = np.empty(len(rows), template_type(snapshot.state.settings))
    start = 0
    for segment in snapshot.segments:
        here = (rows >= start) & (rows < start + segment.rows)
        if here.any():
            templates[here] = templates_of(read_segment(folder, segment).take(rows[here] - start), templates.dtype)
        start += segment.rows
    return templates
