"""Choosing the samples to fit on. The choice follows their content, so the order of commits changes nothing."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.drafts.context import Context
from veinray.drafts.spreading import OnWorkers
from veinray.kernels.arrays import Array
from veinray.stages.catalogue import template_type
from veinray.store.folder import Folder
from veinray.store.segments import LABELS, Segment, locate, read_segment, templates_of
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store

FIT_CAP = 5000
_MOST_EACH = 32  # samples of one subject
_TIMES_DRAWN = 10_000


@dataclass(frozen=True)
class SubjectRows:
    """Rows of a gallery, grouped by subject."""

    labels: pa.Table  # with each one's `row` in the gallery
    subjects: Array  # numbered from 0, in order

    @staticmethod
    def of(store: Store, snapshot: Snapshot, count: int, since: int = 0) -> "SubjectRows":
        """The `count` subjects with the least sample hashes, in that order, and each one's samples by hash.

        Only samples that were extracted from the time `since` on are looked at.
        """
        least = LABELS.empty_table().select(["sample", "subject"])
        for labels in store.labels.each(snapshot.segments):
            recent = labels.select(least.column_names).filter(_times(labels) >= since)
            if len(least) == count:
                recent = recent.filter(pc.less(recent["sample"], least["sample"][-1]))
            least = pa.concat_tables([least, recent]).sort_by("sample")
            least = least.take(pc.index_in(least["subject"].unique()[:count], least["subject"]))
        found = store.labels.find(snapshot.segments, subject=least["subject"].to_pylist())
        found = found.filter(_times(found) >= since)
        found = found.append_column("number", pc.index_in(found["subject"], least["subject"]))
        found = found.sort_by([("number", "ascending"), ("sample", "ascending")])
        subjects = found["number"].to_numpy().astype(np.int64)
        few = np.arange(len(subjects)) - subjects.searchsorted(subjects) < _MOST_EACH
        return SubjectRows(found.filter(few), subjects[few])

    def first(self, count: int) -> "SubjectRows":
        return SubjectRows(self.labels[:count], self.subjects[:count])

    def without(self, dropped: Array) -> "SubjectRows":
        """Without the subjects for which `dropped` is true, and with the rest numbered anew."""
        kept = ~dropped[self.subjects]
        return SubjectRows(self.labels.filter(kept), (np.cumsum(~dropped) - 1)[self.subjects[kept]])

    @property
    def rows(self) -> Array:
        return self.labels["row"].to_numpy()

    @property
    def classes(self) -> Array:
        """A number for each pair of subject and instance."""
        instances = self.labels["instance"].fill_null("").combine_chunks().dictionary_encode().indices.to_numpy()
        return self.subjects * (int(instances.max()) + 1) + instances


def time_when(store: Store, snapshot: Snapshot, share: float) -> int:
    """About when this share of the gallery had been extracted."""
    step = snapshot.rows // _TIMES_DRAWN + 1
    times = [_times(labels)[::step].copy() for labels in store.labels.each(snapshot.segments)]
    return int(np.quantile(np.concatenate(times), share, method="lower"))


def read_templates(context: Context, snapshot: Snapshot, rows: Array) -> Array:
    """A segment is checked and read whole, and the rows may be spread over all of them. So workers pick them out."""
    templates, found = np.empty(len(rows), template_type(snapshot.state.settings)), [*locate(snapshot.segments, rows)]
    picked = OnWorkers(context, snapshot, "Sampling segments")(
        partial(_pick, context.store.folder, templates.dtype),
        [(segment, places) for segment, _, places in found],
        sum(segment.rows for segment, _, _ in found),
    )
    for (_, here, _), own in zip(found, picked, strict=True):
        templates[here] = own
    return templates


def _pick(folder: Folder, kind: np.dtype, rows: tuple[Segment, Array]) -> Array:
    segment, places = rows
    return templates_of(read_segment(folder, segment).take(places), kind)


def _times(labels: pa.Table) -> Array:
    return labels["extracted_at"].cast(pa.int64()).to_numpy()
