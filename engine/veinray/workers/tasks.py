"""What workers do with a batch. An image that cannot be used is a row of the result, never an exception."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import cv2

from veinray.errors import Code, ImageError
from veinray.inputs.capture import Capture
from veinray.inputs.images import content_hash, read_image
from veinray.kernels.arrays import Array, Grey
from veinray.regions.region import Region
from veinray.settings import Settings
from veinray.stages.extraction import acquire, extract
from veinray.workers.worker import Item, Result, Worker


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
            region, quality = find_usable_region(pixels, worker.settings)
        except ImageError as error:
            probes += Probe.lost(capture, str(error), error.code)
            continue
        views = [region, region.half_turned()] if worker.settings.views == 2 else [region]
        spans[len(probes)] = slice(len(regions), len(regions) + len(views))
        probes.append(Probe(capture.name, capture.search, quality=round(quality, 3), sample=content_hash(pixels)))
        regions += views
    templates = extract(regions, worker.settings, worker.network)
    return [replace(probe, views=templates[spans[at]]) if at in spans else probe for at, probe in enumerate(probes)]


def call_each(_: Worker, items: list[Item], job: Callable[[Item], Result]) -> list[Result]:
    return [job(item) for item in items]


def read_capture(capture: Capture) -> Grey:
    if capture.problem:
        raise ImageError(capture.problem, capture.code)
    return read_image(capture.image)


def find_usable_region(pixels: Grey, settings: Settings) -> tuple[Region, float]:
    try:
        return acquire(pixels, settings)
    except (ValueError, ArithmeticError, cv2.error) as error:  # one odd shape must not end a run of thousands
        raise ImageError(f"no region could be found ({error})", "not_veins") from error
