"""The HTTP interface to one gallery."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

import prometheus_client as prometheus
from fastapi import APIRouter, Depends, FastAPI, File, Form, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer

from veinray.decision.calibration import DEFAULT_FMR, DEFAULT_FPIR, LEAST_RATE
from veinray.errors import Code, ImageError, InputError, UnknownSubjectError, UsageError, VeinrayError
from veinray.gallery.api import Gallery
from veinray.gallery.explanation import Explanation
from veinray.inputs.capture import Capture, subject_id
from veinray.inputs.sources import as_one_search, joined_names
from veinray.kernels.threads import cores
from veinray.limits import MAX_TOP
from veinray.pictures import drawing
from veinray.results import Enrolment, Identification, Info, Receipt, Verification
from veinray.service.batcher import Batcher
from veinray.service.fields import check_fields
from veinray.service.guard import MAX_ACTIVE, Guard, Tokens
from veinray.service.metrics import Metrics
from veinray.service.uploads import PixelBudget

_STATUS = {UnknownSubjectError: 404, InputError: 422, UsageError: 422, VeinrayError: 503, OSError: 503}
_SEARCH_THREADS = 2  # batches at once, so that the cores stay busy while one is being answered
_PAGE = Path(__file__).parent / "page"
_Answer = TypeVar("_Answer", Identification, Verification)

Uploads = Annotated[list[UploadFile], File(description="One or more PNG, BMP, JPEG, TIFF or PGM files of one person.")]
Top = Annotated[int, Query(ge=1, le=MAX_TOP)]
Rate = Annotated[float, Query(ge=LEAST_RATE, lt=1)]
Label = Annotated[str, Form()]
OptionalLabel = Annotated[str | None, Form()]


@dataclass(frozen=True)
class Problem:
    detail: str
    code: Code | None = None  # for a rejected image


@dataclass(frozen=True)
class Choice:
    """Either subjects, with all their samples, or single samples."""

    subjects: list[str] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Review:
    """Pictures are data: URLs."""

    identification: Identification
    stages: dict[str, str]
    overlays: list[str]
    hint: str | None


def create_app(gallery: Gallery, tokens: Tokens) -> FastAPI:
    metrics = Metrics(gallery)

    def identify_each(searches: list[list[Capture]], **options: Any) -> list[Identification]:
        metrics.batches.observe(len(searches))
        # Numbered, because different requests may upload files of the same name.
        captures = [capture for number, own in enumerate(searches) for capture in as_one_search(own, str(number))]
        found = gallery.identify(captures, **options)
        return [replace(record, probe=joined_names(own)) for record, own in zip(found, searches, strict=True)]

    # One thread makes all changes, so enrolments that arrive during a commit share the next one.
    search_threads, change_thread = ThreadPoolExecutor(_SEARCH_THREADS), ThreadPoolExecutor(1)
    searches = Batcher(identify_each, search_threads, most=8 * cores())
    enrolments = Batcher(gallery.enroll_each, change_thread, most=MAX_ACTIVE)
    # Apart, so that an enrolment that waits for another writer holds up no search.
    search_pixels, enrolment_pixels = PixelBudget(), PixelBudget()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        search_threads.shutdown()
        change_thread.shutdown()
        gallery.close()

    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(
        title="veinray",
        version=version("veinray"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    problems: dict[int | str, dict[str, Any]] = {
        code: {"model": Problem} for code in (400, 401, 403, 404, 408, 413, 422, 429, 503)
    }
    bearer = HTTPBearer(auto_error=False)  # for the OpenAPI document; the guard checks the token
    api = APIRouter(dependencies=[Depends(bearer), Depends(check_fields)], responses=problems)

    def accepted(answer: _Answer) -> _Answer:
        metrics.decisions.labels(answer.decision).inc()
        if answer.decision == "error":
            raise ImageError(f"{answer.probe}: {answer.error}", answer.code or "unreadable")
        return answer

    @api.post("/v1/identify")
    async def identify(image: Uploads, top: Top = 10, fpir: Rate = DEFAULT_FPIR) -> Identification:
        """Who is this?"""
        async with search_pixels.admit(image) as captures:
            return accepted(await searches.submit(captures, top=top, fpir=fpir))

    @api.post("/v1/verify")
    async def verify(image: Uploads, subject: Label, fmr: Rate = DEFAULT_FMR) -> Verification:
        """Is this that subject?"""
        async with search_pixels.admit(image) as captures:
            return accepted(await run_in_threadpool(gallery.verify, subject, captures, fmr=fmr))

    @api.post("/v1/explain")
    async def explain(image: Uploads, top: Top = 10, fpir: Rate = DEFAULT_FPIR) -> Review:
        """A search and its stages, for the review page. A rejected image is shown as far as it got."""
        async with search_pixels.admit(image) as captures:
            return await run_in_threadpool(lambda: _review(gallery.explain(captures, top=top, fpir=fpir)))

    @api.post("/v1/enroll")
    async def enroll(
        image: Uploads,
        subject: Label,
        instance: OptionalLabel = None,
        session: OptionalLabel = None,
        reject_duplicates: bool = False,
        restore_erased: bool = False,
        allow_unlike: bool = False,
    ) -> Enrolment:
        """Add samples of one subject. It is 200 if any is stored, and lists the rest. It needs the admin token."""
        subject_id(subject)
        async with enrolment_pixels.admit(image) as captures:
            captures = [replace(capture, subject=subject, instance=instance, session=session) for capture in captures]
            report = await enrolments.submit(
                captures, reject_duplicates=reject_duplicates, restore_erased=restore_erased, allow_unlike=allow_unlike
            )
        if report.rejected == len(captures):
            causes = "; ".join(f"{rejection.path}: {rejection.cause}" for rejection in report.rejections)
            raise ImageError(causes, report.rejections[0].code)
        return report

    @api.post("/v1/erase")
    async def erase(choice: Choice) -> Receipt:
        """Erase subjects or samples. It needs the admin token. IDs go in the body, which access logs do not see."""
        return await asyncio.wrap_future(change_thread.submit(gallery.erase, *choice.subjects, samples=choice.samples))

    @api.get("/v1/info")
    def info() -> Info:
        return gallery.info()

    @api.get("/metrics", response_class=Response)
    def scrape() -> Response:
        """In Prometheus's text format."""
        return Response(prometheus.generate_latest(metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """The process is running."""
        return {"status": "ok"}

    @app.get("/readyz", responses={503: {"model": Problem}})
    def ready() -> dict[str, str]:
        """The gallery's latest version can be read. It needs no token, so it gives no cause: `/v1/info` does."""
        try:
            gallery.info()
        except (VeinrayError, OSError) as error:
            raise VeinrayError("the gallery cannot be read; /v1/info says why") from error
        return {"status": "ready"}

    async def page(request: Request) -> Response:
        return FileResponse(_PAGE / (request.url.path.rpartition("/")[2] or "review.html"))

    app.include_router(api)
    for path in ("/", "/review.js", "/review.css"):
        app.add_route(path, page, include_in_schema=False)
    for kind in (*_STATUS, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, tokens=tokens)
    app.add_middleware(metrics.timing, paths={*app.openapi()["paths"]})
    return app


def _review(found: Explanation) -> Review:
    stages = {title: drawing.data_url(picture) for title, picture in found.stages.items()}
    return Review(found.identification, stages, [drawing.data_url(picture) for picture in found.overlays], found.hint)


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{_field(fault['loc'])}: {fault['msg']}" for fault in error.errors())
    else:
        status, detail = next(status for kind, status in _STATUS.items() if isinstance(error, kind)), str(error)
    code = {"code": error.code} if isinstance(error, ImageError) else {}
    return JSONResponse({"detail": detail.encode(errors="replace").decode()} | code, status)


def _field(location: tuple[str | int, ...]) -> str:
    """Its name, without its place in a list."""
    return [part for part in location if isinstance(part, str)][-1]
