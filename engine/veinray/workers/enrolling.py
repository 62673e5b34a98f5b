"""A worker's part of an enrolment: from a source's rows to a segment and its cache, which the driver only commits."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from veinray.errors import Code, DamageError, ImageError
from veinray.inputs.capture import Capture, Listed
from veinray.inputs.images import content_hash
from veinray.inputs.sources import Labelling
from veinray.kernels.arrays import Array
from veinray.kernels.threads import chunks
from veinray.results import Rejection
from veinray.search.opening import CacheWriter
from veinray.settings import Settings
from veinray.stages.extraction import extract
from veinray.store.erased import erased_hash
from veinray.store.folder import Folder
from veinray.store.log import Log
from veinray.store.segments import Segment, label_table, make_table, write_segment
from veinray.store.snapshot import Snapshot
from veinray.workers.tasks import find_usable_region, label_row, read_capture
from veinray.workers.worker import Worker

ERASED_EARLIER = "this image was erased from the gallery; --restore-erased enrols it again"
_AT_ONCE = 64  # regions held and extracted together


class HashSet:
    """16-byte hashes in arrays, which the workers on a node share without copying."""

    def __init__(self, hashes: bytes = b"", few_lookups: bool = False) -> None:
        """For `few_lookups`, scanning is quicker than sorting."""
        halves, self._sorted = np.frombuffer(hashes, "<u8").reshape(-1, 2), not few_lookups
        self._first, self._second = (halves[np.argsort(halves[:, 0])] if self._sorted else halves).T.copy()

    def __contains__(self, value: bytes) -> bool:
        first, second = np.frombuffer(value, "<u8")
        if not self._sorted:
            return second in self._second[self._first == first]
        return second in self._second[self._first.searchsorted(first) : self._first.searchsorted(first, "right")]

    def among(self, values: Array) -> list[int]:
        """The places of those values, an array of type V16, that are in the set."""
        maybe: Iterable[int] = range(len(values) if len(self._first) else 0)
        if self._sorted and len(self._first):
            firsts = values.view("<u8")[::2]
            maybe = np.flatnonzero(self._first.take(self._first.searchsorted(firsts), mode="clip") == firsts).tolist()
        return [at for at in maybe if values[at].tobytes() in self]


class LatestCaches:
    """Writes a segment's cache for the model that the gallery has at that moment, if it has one.

    The commit builds any cache that it then finds missing, so a model that is replaced meanwhile costs only time.
    """

    def __init__(self, version: int) -> None:
        self._version = version
        self._writer: CacheWriter | None = None

    def write(self, folder: Folder, settings: Settings, segment: Segment, labels: pa.Table, templates: Array) -> None:
        with suppress(DamageError):  # a commit has deleted the encoder. Real damage is for the next commit to report.
            self._version, state = Log(folder).state_since(self._version)
            if not (state and state.model and state.settings == settings):
                return
            if not (writer := self._writer) or writer.snapshot.model.encoder != state.model.encoder:
                self._writer = writer = CacheWriter(folder.url, Snapshot(self._version, (), state))
            writer.write_from(segment, labels, templates)


@dataclass(frozen=True)
class EnrolOrder:
    url: str | None  # of the gallery; None in a dry run, which stops before extracting
    known: HashSet = field(default_factory=HashSet)
    erased: HashSet = field(default_factory=HashSet)
    keys: tuple[str, ...] = ()  # of the hashes in `erased`
    labelling: Labelling = field(default_factory=Labelling)
    caches: LatestCaches | None = None


@dataclass(frozen=True)
class Outcomes:
    """A list for each field, with an item for each capture. The driver would spend more on an object for each."""

    names: list[str] = field(default_factory=list)
    paths: list[str | None] = field(default_factory=list)
    subjects: list[Any] = field(default_factory=list)  # as they were typed, where there is a problem
    instances: list[str | None] = field(default_factory=list)
    sessions: list[str | None] = field(default_factory=list)
    samples: list[bytes] = field(default_factory=list)  # empty if the image could not be read
    extracted: list[bool] = field(default_factory=list)
    problems: list[tuple[str, Code] | None] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.names)

    def add(self, capture: Capture, sample: bytes, extracted: bool, problem: tuple[str, Code] | None = None) -> None:
        row = capture.name, capture.path, capture.subject, capture.instance, capture.session, sample, extracted, problem
        for column, value in zip(vars(self).values(), row, strict=True):
            column.append(value)

    def rejection(self, at: int, cause: str, code: Code) -> Rejection:
        """With the full path, so that the table of rejections works as a manifest from anywhere."""
        labels = self.subjects[at], self.instances[at], self.sessions[at]
        return Rejection(self.paths[at] or self.names[at], *labels, cause, code)

    @staticmethod
    def joined(parts: Sequence["Outcomes"]) -> "Outcomes":
        return Outcomes(*(list(chain.from_iterable(vars(part)[f.name] for part in parts)) for f in fields(Outcomes)))


@dataclass(frozen=True)
class Enrolled:
    outcomes: Outcomes
    segment: Segment | None = None  # uncommitted, with a row for each extracted outcome, in order

    @staticmethod
    def lost(order: EnrolOrder, listed: Listed, cause: str) -> "Enrolled":
        (outcomes := Outcomes()).add(order.labelling.finished(listed), b"", False, (cause, "unreadable"))
        return Enrolled(outcomes)


def enrol_batch(worker: Worker, batch: list[Listed], order: EnrolOrder) -> Enrolled:
    outcomes, rows, parts = Outcomes(), [], []
    for captures in chunks(map(order.labelling.finished, batch), _AT_ONCE):
        regions = []
        for capture in captures:
            sample = b""
            try:
                pixels = read_capture(capture)
                sample = content_hash(pixels)
                if new := sample not in order.known:
                    if any(erased_hash(key, sample) in order.erased for key in order.keys):
                        raise ImageError(ERASED_EARLIER, "erased")
                    region, quality = find_usable_region(pixels, worker.settings)
                    regions.append(region)
                    rows.append(label_row(capture, sample, quality))
                outcomes.add(capture, sample, new)
            except ImageError as error:
                outcomes.add(capture, sample, False, (str(error), error.code))
        if order.url and regions:
            parts.append(extract(regions, worker.settings, worker.network))
    if not order.url or not parts:
        return Enrolled(outcomes)
    folder, labels, templates = Folder(order.url), label_table(rows), np.concatenate(parts)
    del parts
    segment = write_segment(folder, make_table(labels, templates))
    if order.caches:
        order.caches.write(folder, worker.settings, segment, labels, templates)
    return Enrolled(outcomes, segment)
