"""Every error becomes an RFC 9457 problem document here, or a page that says the same."""

from __future__ import annotations

import logging
from http import HTTPStatus
from typing import Any

import psycopg
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from iofleet import errors
from iofleet.api.context import AppServices
from iofleet.api.middleware import DEFAULTS
from iofleet.store.database.disk_space import DiskSpace

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_FOR_PROGRAMS = ("/api/", "/metrics", "/healthz", "/openapi.json", "/static/")
_KINDS: list[tuple[type[Exception], int, str]] = [
    (errors.InputError, 422, "bad-input"),
    (errors.WorkersNotReadyError, 409, "workers-not-ready"),
    (errors.PlanChangedError, 409, "plan-changed"),
    (errors.RefusedError, 422, "refused"),
    (errors.NotFoundError, 404, "not-found"),
    (errors.ForbiddenError, 403, "forbidden"),
    (errors.ConflictError, 409, "conflict"),
    (errors.BusyError, 423, "busy"),
]
# The rules that the database holds, by the constraint's name.
_CONFLICTS = {
    "restored_never_runs": "this campaign came from an archive and ran on another fleet, so it "
    "can't go on here; run its spec as a new campaign",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(
        description="Where, what, and what to do.",
        examples=['spec:5: bs "4kk" is not a size; write 4k or 4096'],
    )
    field: str | None = None
    line: int | None = None


def _problem(status: int, detail: str, kind: str | None = None, **where: Any) -> Problem:
    return Problem(
        type=f"urn:iofleet:{kind}" if kind else "about:blank",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),
        **where,
    )


def problem_for(error: Exception, disk_space: DiskSpace) -> Problem:
    for error_type, status, kind in _KINDS:
        if isinstance(error, error_type):
            field, line = getattr(error, "field", None), getattr(error, "line", None)
            return _problem(status, str(error), kind=kind, field=field, line=line)
    if isinstance(error, errors.UnauthorizedError):
        return _problem(401, str(error))
    if isinstance(error, HTTPException):
        return _problem(error.status_code, error.detail)
    if isinstance(error, ClientDisconnect):
        return _problem(400, "the body was cut short; send it again")
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"])
        return _problem(422, f"{field}: {first['msg']}", kind="bad-input", field=field)
    if isinstance(error, psycopg.IntegrityError) and error.diag.constraint_name in _CONFLICTS:
        return _problem(409, _CONFLICTS[error.diag.constraint_name], kind="conflict")
    if isinstance(error, psycopg.DataError):
        detail = f"a value can't be stored: {error.diag.message_primary or error}"
        return _problem(422, detail, kind="bad-input")
    if isinstance(error, psycopg.OperationalError):
        if warning := disk_space.explain(error):
            return _problem(503, warning, kind="database-full")
        log.warning("the database is unavailable: %s", error)
        reason = error.diag.message_primary or "it can't be reached"
        return _problem(503, f"the database is unavailable ({reason}); try again shortly")
    return _problem(500, "iofleet hit a fault of its own; see the orchestrator's log")


def is_page(request: Request) -> bool:
    """Our own scripts send X-CSRF-Token. They want a problem, even for a part of a page."""
    for_programs = request.scope["path"].startswith(_FOR_PROGRAMS)
    return request.method == "GET" and not for_programs and "x-csrf-token" not in request.headers


def answer(request: Request, error: Exception) -> Response:
    services: AppServices = request.app.state.services
    problem = problem_for(error, services.disk_space)
    told = problem.model_dump(exclude_none=True)
    if not is_page(request):
        headers = error.headers if isinstance(error, HTTPException) else None
        if problem.status == 401:
            headers = {"WWW-Authenticate": "Bearer"}
        return JSONResponse(told, problem.status, headers, MEDIA_TYPE)
    shown = services.pages.error(request, told)
    shown.status_code = problem.status
    # The answer to an unforeseen error is sent from outside all middleware.
    shown.headers.update(DEFAULTS)
    return shown


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return answer(request, error)

    for error_type in (
        errors.IofleetError,
        HTTPException,
        ClientDisconnect,
        RequestValidationError,
        psycopg.DataError,
        psycopg.errors.CheckViolation,
        psycopg.OperationalError,
        Exception,
    ):
        app.add_exception_handler(error_type, handle)
