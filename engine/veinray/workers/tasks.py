"""What workers do with a batch. An image that cannot be used is a row of the result, never an exception."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import cv2
import numpy as np

from veinray.errors import Code, ImageError
from veinray.index.encoder import Encoder
from veinray.inputs.capture import Capture
from veinray.inputs.images import content_hash, read_image
from veinray.kernels.arrays import Array, Grey
from veinray.regions.region import Region
from veinray.search.opening import write_cache
from veinray.settings import Settings
from veinray.stages.extraction import acquire, extract
from veinray.store.erased import erased_hash
from veinray.store.folder import Folder
from veinray.store.segments import Segment, label_table, make_table, write_segment
from veinray.store.snapshot import Snapshot
from veinray.workers.worker import Worker

ERASED_EARLIER = "this image was erased from the gallery; --restore-erased enrols it again"


class HashSet:
    """16-byte hashes in two sorted arrays, which the workers on a node share without copying."""

    def __init__(self, hashes: bytes) -> None:
        halves = np.frombuffer(hashes, "<u8").reshape(-1, 2)
        self._first, self._second = halves[np.argsort(halves[:, 0])].T.copy()

    def __contains__(self, value: bytes) -> bool:
        first, second = np.frombuffer(value, "<u8")
        return second in self._second[self._first.searchsorted(first) : self._first.searchsorted(first, "right")]


@dataclass(frozen=True)
class EnrolOrder:
    url: str | None  # of the gallery; None in a dry run, which stops before extracting
    known: HashSet
    erased: HashSet
    keys: tuple[str, ...]  # of the hashes in `erased`


@dataclass(frozen=True)
class Outcome:
    capture: Capture  # its `problem` says why it was rejected
    sample: bytes = b""  # empty if the image could not be read
    extracted: bool = False


@dataclass(frozen=True)
class Enrolled:
    outcomes: list[Outcome]
    segment: Segment | None = None  # uncommitted, with a row for each extracted outcome, in order

    @staticmethod
    def lost(capture: Capture, cause: str) -> "Enrolled":
        return Enrolled([Outcome(replace(capture, problem=cause, code="unreadable"))])


def enrol_batch(worker: Worker, captures: list[Capture], order: EnrolOrder) -> Enrolled:
    outcomes, regions, rows = [], [], []
    for capture in captures:
        light = capture if capture.path else replace(capture, image=b"")  # the pixels need not travel back
        sample = b""
        try:
            pixels = read_capture(capture)
            sample = content_hash(pixels)
            if new := sample not in order.known:
                if any(erased_hash(key, sample) in order.erased for key in order.keys):
                    raise ImageError(ERASED_EARLIER, "erased")
                region, quality = _acquire(pixels, worker.settings)
                regions.append(region)
                rows.append(label_row(capture, sample, quality))
            outcomes.append(Outcome(light, sample, new))
        except ImageError as error:
            outcomes.append(Outcome(replace(light, problem=str(error), code=error.code), sample))
    if order.url is None or not regions:
        return Enrolled(outcomes)
    table = make_table(label_table(rows), extract(regions, worker.settings, worker.network))
    return Enrolled(outcomes, write_segment(Folder(order.url), table))


def label_row(capture: Capture, sample: bytes, quality: float | None) -> tuple[Any, ...]:
    return sample, capture.subject, capture.instance, capture.session, capture.path, quality, datetime.now(UTC)


@dataclass(frozen=True)
class Probe:
    name: str
    search: str | None
    views: Array | None = None  # its templates
    quality: float | None = None
    problem: str | None = None
    code: Code | None = None
    sample: bytes = b""

    @staticmethod
    def lost(capture: Capture, cause: str, code: Code = "unreadable") -> "list[Probe]":
        return [Probe(capture.name, capture.search, problem=cause, code=code)]


def probe_batch(worker: Worker, captures: list[Capture], _: None = None) -> list[Probe]:
    probes: list[Probe] = []
    regions: list[Region] = []
    spans = {}
    for capture in captures:
        try:
            pixels = read_capture(capture)
            region, quality = _acquire(pixels, worker.settings)
        except ImageError as error:
            probes += Probe.lost(capture, str(error), error.code)
            continue
        views = [region, region.half_turned()] if worker.settings.views == 2 else [region]
        spans[len(probes)] = slice(len(regions), len(regions) + len(views))
        probes.append(Probe(capture.name, capture.search, quality=round(quality, 3), sample=content_hash(pixels)))
        regions += views
    templates = extract(regions, worker.settings, worker.network)
    return [replace(probe, views=templates[spans[at]]) if at in spans else probe for at, probe in enumerate(probes)]


def cache_batch(_: Worker, segments: list[Segment], order: tuple[str, Snapshot, Encoder]) -> int:
    url, snapshot, encoder = order
    for segment in segments:
        write_cache(Folder(url), snapshot, segment, encoder)
    return sum(segment.rows for segment in segments)


def read_capture(capture: Capture) -> Grey:
    if capture.problem:
        raise ImageError(capture.problem, capture.code)
    return read_image(capture.image)


def _acquire(pixels: Grey, settings: Settings) -> tuple[Region, float]:
    try:
        return acquire(pixels, settings)
    except (ValueError, ArithmeticError, cv2.error) as error:  # one odd shape must not end a run of thousands
        raise ImageError(f"no region could be found ({error})", "not_veins") from error
