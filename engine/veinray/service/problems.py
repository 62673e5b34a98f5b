"""Refusals: their one shape, and the status of each error."""

from dataclasses import asdict, dataclass, field

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from veinray.errors import Code, ImageError, InputError, UnknownSubjectError, UsageError, VeinrayError
from veinray.results import Rejection

_STATUS = {UnknownSubjectError: 404, InputError: 422, UsageError: 422, VeinrayError: 503, OSError: 503}


@dataclass(frozen=True)
class Problem:
    detail: str
    code: Code | None = None  # of the first image that was rejected
    existing_subject: str | None = None  # whom a refused enrolment's images already show
    rejections: list[Rejection] = field(default_factory=list)  # each image that a refused enrolment did not store


class RefusedEnrolmentError(ImageError):
    def __init__(self, rejections: list[Rejection]) -> None:
        faults = [rejection for rejection in rejections if rejection.code != "withheld"]
        existing = next((fault.existing_subject for fault in faults if fault.existing_subject), None)
        super().__init__("; ".join(f"{fault.path}: {fault.cause}" for fault in faults), faults[0].code, existing)
        self.rejections = rejections


def answer_errors(app: FastAPI) -> None:
    for kind in (*_STATUS, RequestValidationError):
        app.add_exception_handler(kind, _refuse)


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{_field(fault['loc'])}: {fault['msg']}" for fault in error.errors())
    else:
        status, detail = next(status for kind, status in _STATUS.items() if isinstance(error, kind)), str(error)
    detail = detail.encode(errors="replace").decode()
    if isinstance(error, RefusedEnrolmentError):
        return JSONResponse(asdict(Problem(detail, error.code, error.existing_subject, error.rejections)), status)
    return JSONResponse({"detail": detail} | ({"code": error.code} if isinstance(error, ImageError) else {}), status)


def _field(location: tuple[str | int, ...]) -> str:
    """Its name, without its place in a list."""
    return [part for part in location if isinstance(part, str)][-1]
