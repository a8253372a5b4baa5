"""The server itself: what it is, signing in to its page, its demo, and stopping it."""

import os
import re
import time
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse

import stoker
from stoker.api.base import Link, ServerInfo
from stoker.api.runs import RunDetail
from stoker.server.access import SESSION_SECONDS, TICKET_SECONDS, Keys
from stoker.server.context import Controlling
from stoker.server.demo import submit_demo
from stoker.server.views import run_detail

router = APIRouter()


@router.get("/api/server")
def get_server(control: Controlling) -> ServerInfo:
    return {"version": stoker.__version__, "pid": os.getpid(), "home": str(control.home.path)}


@router.post("/api/server/shutdown")
def shut_down(request: Request, control: Controlling) -> ServerInfo:
    """Running attempts go on."""
    request.app.state.close()
    return get_server(control)


@router.post("/api/demo", status_code=201)
def start_demo(control: Controlling) -> RunDetail:
    run = submit_demo(control)
    with control.database() as session:
        return run_detail(control, session, run, time.time())


@router.post("/api/links")
def make_link(request: Request, page: str = "") -> Link:
    """A link that signs a browser in for ten minutes from now. The token itself stays out of its history."""
    keys: Keys = request.app.state.keys
    return {
        "path": "/enter?"
        + urlencode({"ticket": keys.issue("ticket", TICKET_SECONDS), **({"page": page} if page else {})})
    }


@router.get("/enter", include_in_schema=False)
def enter(request: Request, ticket: str = "", page: str = "") -> RedirectResponse:
    keys: Keys = request.app.state.keys
    response = RedirectResponse(f"./{page}" if re.fullmatch(r"\w+(/\w+)*", page) else "./", status_code=303)
    if keys.accepts("ticket", ticket):
        session = keys.issue("session", SESSION_SECONDS)
        response.set_cookie(keys.cookie, session, max_age=SESSION_SECONDS, httponly=True, samesite="strict")
    return response
