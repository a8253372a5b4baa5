"""The routes as one application, with every refusal in one shape."""

import errno
import json
from collections.abc import Iterable, Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import stoker
from stoker.api.base import Refusal
from stoker.runtime.errors import ConflictError, ForbiddenError, NotFoundError, StokerError
from stoker.runtime.files import is_disk_full
from stoker.server.comparison import routes as comparison
from stoker.server.comparison import table_routes
from stoker.server.datasets import browser_routes, text_routes, token_routes
from stoker.server.datasets import routes as datasets
from stoker.server.events import routes as events
from stoker.server.events import webhook_routes
from stoker.server.forms import routes as forms
from stoker.server.history import download_routes, log_routes, media_routes
from stoker.server.history import routes as history
from stoker.server.jobs import routes as jobs
from stoker.server.lineage import routes as lineage
from stoker.server.machines import routes as machines
from stoker.server.models import routes as models
from stoker.server.people import actions, secret_routes, sign_in_routes
from stoker.server.people import routes as people
from stoker.server.reports import routes as reports
from stoker.server.runs import removal_routes, shell_routes
from stoker.server.runs import routes as runs
from stoker.server.site import routes as site
from stoker.server.site import web_ui_routes
from stoker.server.sweeps import routes as sweeps
from stoker.server.uploads import routes as uploads
from stoker.server.usage import routes as usage
from stoker.spec.base import Problem, SpecError, describe_problem

_STATUSES = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409}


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
        shell_routes,
        removal_routes,
        sweeps,
        history,
        download_routes,
        media_routes,
        log_routes,
        comparison,
        lineage,
        table_routes,
        browser_routes,
        text_routes,
        token_routes,
        forms,
        usage,
        datasets,
        models,
        reports,
        jobs,
        machines,
        uploads,
        events,
        webhook_routes,
        site,
        people,
        actions,
        secret_routes,
        sign_in_routes,
        web_ui_routes,
    ):
        app.include_router(module.router)
    for kind in (
        StokerError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        OSError,
        UnicodeError,
        DBAPIError,
    ):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = SpecError(describe_problem({**each, "loc": each["loc"][1:]}) for each in error.errors())  # type: ignore[typeddict-item]
    if isinstance(error, HTTPException):
        return _answer(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, StokerError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
        return _answer(status, str(error), error.problems if isinstance(error, SpecError) else ())
    if isinstance(error, ClientDisconnect):
        return _answer(400, "The connection broke before the request was whole.")
    if isinstance(error, UnicodeError):
        return _answer(422, f"The request holds something that is not valid text ({error}).")
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return _answer(422, "A name or a path in the request is too long for the server's file system.")
    if is_disk_full(error) or "disk is full" in str(error):
        return _answer(409, "The server's disk is full. Free some space and try again.")
    raise error


def _answer(
    status: int, message: str, problems: Iterable[Problem] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body: Refusal = {
        "message": message,
        "problems": [{"field": each.field, "message": each.message} for each in problems],
    }
    # In ASCII, since a path that is not UTF-8 reaches Python with surrogates.
    return Response(json.dumps(body), status, headers, "application/json")
