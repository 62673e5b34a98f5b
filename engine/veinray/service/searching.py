"""The routes that search."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool

from veinray.decision.calibration import DEFAULT_FMR, DEFAULT_FPIR, LEAST_RATE
from veinray.errors import ImageError
from veinray.gallery.api import Gallery
from veinray.gallery.explanation import Explanation
from veinray.inputs.capture import Capture
from veinray.kernels.threads import cores
from veinray.limits import MAX_TOP
from veinray.pictures import drawing
from veinray.results import Identification, Verification
from veinray.service.batcher import Batcher
from veinray.service.metrics import Metrics
from veinray.service.parameters import Label, Uploads, Where
from veinray.service.uploads import PixelBudget

_Answer = TypeVar("_Answer", Identification, Verification)

Top = Annotated[int, Query(ge=1, le=MAX_TOP)]
Rate = Annotated[float, Query(ge=LEAST_RATE, lt=1)]


@dataclass(frozen=True)
class Review:
    """Pictures are data: URLs."""

    identification: Identification
    stages: dict[str, str]
    overlays: list[str]
    hint: str | None


def add_searching(api: APIRouter, gallery: Gallery, threads: Executor, metrics: Metrics) -> None:
    def identify_people(people: list[list[Capture]], **options: Any) -> list[Identification]:
        metrics.batches.observe(len(people))
        return gallery.identify_people(people, **options)

    searches, pixels = Batcher(identify_people, threads, most=8 * cores()), PixelBudget()

    def accepted(answer: _Answer) -> _Answer:
        metrics.decisions.labels(answer.decision).inc()
        if answer.decision == "error":
            raise ImageError(f"{answer.probe}: {answer.error}", answer.code or "unreadable")
        return answer

    @api.post("/v1/identify")
    async def identify(image: Uploads, where: Where, top: Top = 10, fpir: Rate = DEFAULT_FPIR) -> Identification:
        """Who is this?"""
        async with pixels.admit(image) as captures:
            return accepted(await searches.submit(captures, top=top, fpir=fpir, where=where))

    @api.post("/v1/verify")
    async def verify(image: Uploads, subject: Label, fmr: Rate = DEFAULT_FMR) -> Verification:
        """Is this that subject?"""
        async with pixels.admit(image) as captures:
            return accepted(await run_in_threadpool(gallery.verify, subject, captures, fmr=fmr))

    @api.post("/v1/explain")
    async def explain(image: Uploads, where: Where, top: Top = 10, fpir: Rate = DEFAULT_FPIR) -> Review:
        """A search and its stages, with a rejected image as far as it got. A search key may not ask for it."""
        async with pixels.admit(image) as captures:
            return await run_in_threadpool(lambda: _review(gallery.explain(captures, top=top, fpir=fpir, where=where)))


def _review(found: Explanation) -> Review:
    stages = {title: drawing.data_url(picture) for title, picture in found.stages.items()}
    return Review(found.identification, stages, [drawing.data_url(picture) for picture in found.overlays], found.hint)
