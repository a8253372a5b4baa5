"""Each GPU's history, use by user, and the use of the disk."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request
from sqlalchemy import distinct, func, select

from stoker.api.usage import Cleaning, CleaningRequest, DeviceHistory, DiskUse, UserUsage
from stoker.server.context import Asker, Controlling, Reading
from stoker.server.usage import disk_use
from stoker.server.usage.device_history import EVERY_SECONDS, KEPT_SECONDS, History
from stoker.store.usage import attempts_since


@asynccontextmanager
async def _recording(app: FastAPI) -> AsyncIterator[None]:
    app.state.history = History()

    async def record() -> None:
        while True:
            app.state.history.add(await asyncio.to_thread(app.state.control.machines), time.time())
            await asyncio.sleep(EVERY_SECONDS)

    recorder = asyncio.create_task(record())
    yield
    recorder.cancel()


router = APIRouter(prefix="/api/usage", lifespan=_recording)


@router.get("/devices")
def get_device_history(
    request: Request, seconds: Annotated[int, Query(ge=1, le=KEPT_SECONDS)] = 3600
) -> list[DeviceHistory]:
    history: History = request.app.state.history
    return history.recent(seconds, time.time())


@router.get("/users")
def get_use_by_user(session: Reading, days: Annotated[int, Query(ge=1, le=36500)] = 7) -> list[UserUsage]:
    """Removed runs count too. An attempt that began earlier counts from the start of the period."""
    now = time.time()
    attempt = attempts_since(since := now - days * 86400).c
    ended = func.coalesce(attempt.ended, now)
    seconds = ended - func.max(attempt.began, since)
    hours, gpu_hours = func.sum(seconds) / 3600, func.sum(seconds * func.json_array_length(attempt.gpus)) / 3600
    energy = func.sum(attempt.energy * seconds / (ended - attempt.began))
    # Jobs add to the hours, but are no runs.
    runs = func.count(distinct(func.nullif(attempt.run, "")))
    query = select(attempt.user, runs, hours, gpu_hours, energy).group_by(attempt.user)
    rows = session.execute(query.order_by(gpu_hours.desc(), hours.desc()))
    return [
        {"user": user, "runs": runs, "hours": float(in_all), "gpu_hours": float(on_gpus), "energy_joules": joules}
        for user, runs, in_all, on_gpus, joules in rows
    ]


@router.get("/disk")
def get_disk_use(control: Controlling, session: Reading) -> DiskUse:
    return disk_use.disk_use(control.home, session)


@router.post("/disk/cleanings")
def clean_disk(request: CleaningRequest, control: Controlling, person: Asker) -> Cleaning:
    """Frees finished runs' checkpoints other than the best, and replaced versions of datasets that no run has used."""
    return disk_use.clean(control, person, request)
