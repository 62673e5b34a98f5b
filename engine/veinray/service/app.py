"""The HTTP interface to one gallery."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import prometheus_client as prometheus
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer

from veinray.errors import VeinrayError
from veinray.gallery.api import Gallery
from veinray.results import Info
from veinray.service.access import Access, Tokens
from veinray.service.administering import add_administering
from veinray.service.enrolling import add_enrolling
from veinray.service.fields import check_fields
from veinray.service.guard import Guard
from veinray.service.metrics import Metrics
from veinray.service.problems import Problem, answer_errors
from veinray.service.searching import add_searching

_SEARCH_THREADS = 2  # batches at once, so that the cores stay busy while one is being answered
_PAGE = Path(__file__).parent / "page"


def create_app(gallery: Gallery, tokens: Tokens) -> FastAPI:
    metrics = Metrics(gallery)
    # One thread makes all changes, so enrolments that arrive during a commit share the next one.
    search_threads, change_thread = ThreadPoolExecutor(_SEARCH_THREADS), ThreadPoolExecutor(1)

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
    add_searching(api, gallery, search_threads, metrics)
    add_enrolling(api, gallery, change_thread)
    add_administering(api, gallery, change_thread)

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
    answer_errors(app)
    app.add_middleware(Guard, access=Access(tokens, gallery.find_key))
    app.add_middleware(metrics.timing, paths={*app.openapi()["paths"]})
    return app
