"""Holds a request for a run, a sweep or a job until that ends, so that a client hears at once and asks seldom."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request
from sqlalchemy import select
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from stoker.api.states import ACTIVE
from stoker.control.changes import Change
from stoker.server.context import Controlling
from stoker.store.tables import JobRow, RunRow, SweepRow

_Kind = Literal["run", "sweep", "job"]
# A server that is stopping waits three seconds for its requests.
_LONGEST_SECONDS = 2
_Wait = Annotated[
    float,
    Query(ge=0, le=_LONGEST_SECONDS, description="Seconds for which the answer is held while it is queued or running."),
]


def held_while_active(kind: _Kind, find: Callable[[Session, str], RunRow | SweepRow | JobRow]) -> Any:
    """A dependency that gives a route the parameter `wait`. `kind` is what its path and a `Change` call the row."""

    async def hold(request: Request, control: Controlling, wait: _Wait = 0) -> None:
        if not wait:
            return
        loop, edits = asyncio.get_running_loop(), asyncio.Queue[Collection[Change]]()
        name = request.path_params[kind]

        def still_active() -> set[Change]:
            nonlocal name
            with control.database() as session:
                name = (row := find(session, name)).id
                if row.state in ACTIVE:
                    return {(kind, name)}
                # A sweep is shown as running while any of its runs is, as after a cancel or a run's resume.
                members = select(RunRow.id).where(RunRow.sweep == name, RunRow.state.in_(ACTIVE))
                return {("run", run) for run in session.scalars(members)} if kind == "sweep" else set()

        def note(changes: Collection[Change]) -> None:
            loop.call_soon_threadsafe(edits.put_nowait, changes)

        with control.listening(note), suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while awaited := await run_in_threadpool(still_active):
                    while awaited.isdisjoint(await edits.get()):
                        continue

    return Depends(hold)
