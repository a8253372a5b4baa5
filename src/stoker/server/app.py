"""The routes as one application, with every refusal in one shape."""

from collections.abc import Iterable

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

import stoker
from stoker.api.base import Refusal
from stoker.runtime.errors import ConflictError, NotFoundError, StokerError
from stoker.runtime.files import is_disk_full
from stoker.server.routes import (
    browsing,
    comparing,
    datasets,
    events,
    forms,
    history,
    jobs,
    machines,
    metric_files,
    models,
    page,
    runs,
    server,
    sweeps,
    uploads,
    usage,
)
from stoker.spec.base import Problem, SpecError, describe_problem


def create_app() -> FastAPI:
    """`serve` adds the gate, and the state that the routes use."""
    app = FastAPI(
        title="Stoker",
        version=stoker.__version__,
        openapi_url="/api/openapi.json",
        # Those pages load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        responses={"4XX": {"model": Refusal}},
        generate_unique_id_function=lambda route: route.name,
    )
    for module in (
        runs,
        sweeps,
        history,
        metric_files,
        comparing,
        browsing,
        forms,
        usage,
        datasets,
        models,
        jobs,
        machines,
        uploads,
        events,
        server,
        page,
    ):
        app.include_router(module.router)
    for kind in (StokerError, RequestValidationError, HTTPException, OSError, OperationalError):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        error = SpecError(describe_problem({**each, "loc": each["loc"][1:]}) for each in error.errors())  # type: ignore[typeddict-item]
    if isinstance(error, HTTPException):
        return _answer(error.status_code, error.detail)
    if isinstance(error, StokerError):
        status = 404 if isinstance(error, NotFoundError) else 409 if isinstance(error, ConflictError) else 422
        return _answer(status, str(error), error.problems if isinstance(error, SpecError) else ())
    if is_disk_full(error) or "disk is full" in str(error):
        return _answer(409, "The server's disk is full. Free some space and try again.")
    raise error


def _answer(status: int, message: str, problems: Iterable[Problem] = ()) -> JSONResponse:
    # A path that is not UTF-8 reaches Python with surrogates, which JSON cannot carry.
    message = message.encode(errors="backslashreplace").decode()
    body: Refusal = {
        "message": message,
        "problems": [{"field": each.field, "message": each.message} for each in problems],
    }
    return JSONResponse(body, status)
