"""The HTTP interface to one gallery."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

import prometheus_client as prometheus
from fastapi import APIRouter, Body, Depends, FastAPI, File, Form, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from starlette.formparsers import MultiPartParser

from veinray.decision.calibration import DEFAULT_FMR, DEFAULT_FPIR
from veinray.errors import ImageError, InputError, UnknownSubjectError, UsageError, VeinrayError
from veinray.gallery.api import Gallery
from veinray.inputs.capture import Capture
from veinray.limits import MAX_TOP, MAX_UPLOAD_BYTES
from veinray.pictures import drawing
from veinray.results import Enrolment, Identification, Info, Receipt, Verification
from veinray.service.batcher import Batcher
from veinray.service.guard import Guard, Tokens
from veinray.service.metrics import Metrics

MultiPartParser.spool_max_size = MAX_UPLOAD_BYTES  # so that no upload touches the disk

_STATUS = {UnknownSubjectError: 404, InputError: 422, UsageError: 422, VeinrayError: 503}
_PAGE = Path(__file__).parent / "page"
_Answer = TypeVar("_Answer", Identification, Verification)

Upload = Annotated[UploadFile, File(description="A PNG, BMP, JPEG, TIFF or PGM file.")]
Top = Annotated[int, Query(ge=1, le=MAX_TOP)]
Rate = Annotated[float, Query(gt=0, lt=1)]
Label = Annotated[str, Form()]


@dataclass(frozen=True)
class Problem:
    detail: str


@dataclass(frozen=True)
class Review:
    """Pictures are data: URLs."""

    identification: Identification
    stages: dict[str, str]
    overlays: list[str]


def create_app(gallery: Gallery, tokens: Tokens) -> FastAPI:
    metrics = Metrics(gallery)
    batcher = Batcher(gallery, metrics.batches.observe)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        batcher.close()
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
        code: {"model": Problem} for code in (400, 401, 403, 404, 413, 422, 429, 503)
    }
    api = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))], responses=problems)  # the guard enforces it

    def accepted(answer: _Answer) -> _Answer:
        metrics.decisions.labels(answer.decision).inc()
        if answer.decision == "error":
            raise ImageError(f"{answer.probe}: {answer.error}")
        return answer

    @api.post("/v1/identify")
    async def identify(image: Upload, top: Top = 10, fpir: Rate = DEFAULT_FPIR) -> Identification:
        """Who is this?"""
        return accepted(await asyncio.wrap_future(batcher.submit(_capture(image), top, fpir)))

    @api.post("/v1/verify")
    def verify(image: Upload, subject: Label, fmr: Rate = DEFAULT_FMR) -> Verification:
        """Is this that subject?"""
        return accepted(gallery.verify(subject, _capture(image), fmr=fmr))

    @api.post("/v1/explain")
    def explain(image: Upload, top: Top = 10, fpir: Rate = DEFAULT_FPIR) -> Review:
        """A search and its stages, for the review page. A rejected image is shown as far as it got."""
        found = gallery.explain(_capture(image), top=top, fpir=fpir)
        stages = {title: drawing.data_url(picture) for title, picture in found.stages.items()}
        return Review(found.identification, stages, [drawing.data_url(picture) for picture in found.overlays])

    @api.post("/v1/enroll")
    def enroll(
        image: Upload,
        subject: Label,
        instance: Annotated[str | None, Form()] = None,
        reject_duplicates: bool = False,
        restore_erased: bool = False,
    ) -> Enrolment:
        """Add one sample. It needs the admin token."""
        report = gallery.enroll(
            _capture(image),
            subject=subject,
            instance=instance,
            reject_duplicates=reject_duplicates,
            restore_erased=restore_erased,
        )
        if report.rejections:
            raise ImageError(f"{report.rejections[0].path}: {report.rejections[0].cause}")
        return report

    @api.post("/v1/erase")
    def erase(subjects: Annotated[list[str], Body(embed=True, min_length=1)]) -> Receipt:
        """Erase subjects. It needs the admin token. IDs go in the body, where access logs do not see them."""
        return gallery.erase(*subjects)

    @api.get("/v1/info")
    def info() -> Info:
        return gallery.info()

    @api.get("/metrics", response_class=Response)
    def scrape() -> Response:
        """In Prometheus's text format."""
        return Response(prometheus.generate_latest(metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def page(request: Request) -> Response:
        return FileResponse(_PAGE / (request.url.path.rpartition("/")[2] or "review.html"))

    app.include_router(api)
    for path in ("/", "/review.js", "/review.css"):
        app.add_route(path, page, include_in_schema=False)
    app.add_exception_handler(VeinrayError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    app.add_middleware(Guard, tokens=tokens)
    app.add_middleware(metrics.timing, paths={*app.openapi()["paths"]})
    return app


def _capture(upload: UploadFile) -> Capture:
    """Bytes only: nothing that a client sends is ever taken for a path."""
    return Capture(upload.file.read(), name=upload.filename or "image")


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse(
            {"detail": "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())}, 422
        )
    status = next(status for kind, status in _STATUS.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)
