"""One stream of server-sent events for everything that changes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from stoker.api.events import Changes
from stoker.control.changes import Change
from stoker.control.control import Control
from stoker.server.context import Controlling
from stoker.server.views import run_view
from stoker.store.tables import RunRow

router = APIRouter()

_GATHER_SECONDS = 0.2
_KEEP_ALIVE_SECONDS = 15


@router.get("/api/events", response_class=StreamingResponse, responses={200: {"model": Changes}})
async def stream_events(request: Request, control: Controlling) -> StreamingResponse:
    """Nothing is replayed: after connecting, fetch what you show, then apply each message to it."""
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(
        _messages(control, request.app.state.is_closing), media_type="text/event-stream", headers=headers
    )


async def _messages(control: Control, is_closing: Callable[[], bool]) -> AsyncIterator[bytes]:
    # A set, so that a slow reader costs one entry for each thing, however often it changes.
    pending: set[Change] = set()
    loop = asyncio.get_running_loop()
    with control.changes.listening(lambda changes: loop.call_soon_threadsafe(pending.update, changes)):
        yield b"retry: 1000\n\n"
        quiet = 0.0
        while not is_closing():
            await asyncio.sleep(_GATHER_SECONDS)
            quiet += _GATHER_SECONDS
            if pending or quiet > _KEEP_ALIVE_SECONDS:
                taken, quiet = list(pending), 0
                pending.clear()
                changes = await run_in_threadpool(_describe, control, taken)
                yield b"data: " + to_json(changes, inf_nan_mode="strings") + b"\n\n"


def _describe(control: Control, changes: Collection[Change]) -> Changes:
    def ids(wanted: str) -> list[str]:
        return [each for kind, each in changes if kind == wanted]

    with control.database() as session:
        runs = [run_view(control, run) for run in session.scalars(select(RunRow).where(RunRow.id.in_(ids("run"))))]
    removed = sorted(set(ids("run")) - {run["id"] for run in runs})
    return {
        "runs": runs,
        "removed_runs": removed,
        "datasets": ids("dataset"),
        "jobs": ids("job"),
        "sweeps": ids("sweep"),
    }
