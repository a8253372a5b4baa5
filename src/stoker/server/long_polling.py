"""Holds a request for a run, a sweep or a job until that ends, so that a client hears at once and asks seldom."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from stoker.control.changes import Change
from stoker.server.context import Controlling
from stoker.store.tables import JobRow, RunRow, SweepRow

# A server that is stopping waits three seconds for its requests.
_LONGEST_SECONDS = 2
_Wait = Annotated[
    float,
    Query(ge=0, le=_LONGEST_SECONDS, description="Seconds for which the answer is held while it is queued or running."),
]


def held_while_active(kind: str, find: Callable[[Session, str], RunRow | SweepRow | JobRow]) -> Any:
    """A dependency that gives a route the parameter `wait`. `kind` is what its path and a `Change` call the row."""

    async def hold(request: Request, control: Controlling, wait: _Wait = 0) -> None:
        if not wait:
            return
        loop, has_changed = asyncio.get_running_loop(), asyncio.Event()
        name, deadline = request.path_params[kind], loop.time() + wait

        def is_active() -> bool:
            nonlocal name
            with control.database() as session:
                name = (row := find(session, name)).id
                return row.state in ("queued", "running")

        def note(changes: Collection[Change]) -> None:
            if (kind, name) in changes:
                loop.call_soon_threadsafe(has_changed.set)

        with control.listening(note), suppress(TimeoutError):
            while await run_in_threadpool(is_active):
                async with asyncio.timeout_at(deadline):
                    await has_changed.wait()
                has_changed.clear()

    return Depends(hold)
