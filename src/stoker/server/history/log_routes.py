"""A run's log: a part of it, all of it, or its lines that hold a text. A child run's is its parent's."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from stoker.api.runs import LogMatches, LogPart
from stoker.launch.logs import read_stretch
from stoker.runtime.folders import RunFolder
from stoker.server.context import Controlling, NamedRun
from stoker.server.downloads import attachment, file_stem
from stoker.server.history.files import LOG_PART_BYTES, read_log
from stoker.server.history.log_search import LONGEST_TEXT, search_log

router = APIRouter(prefix="/api/runs/{run}")


def _folder(run: NamedRun, control: Controlling) -> RunFolder:
    return control.home.run(run.parent or run.id)


Logging = Annotated[RunFolder, Depends(_folder, scope="function")]


@router.get("/log")
def get_log(
    folder: Logging, offset: int = 0, length: Annotated[int, Query(ge=0, le=LOG_PART_BYTES)] = LOG_PART_BYTES
) -> LogPart:
    """Up to `length` bytes from `offset`, which counts from the end when it is negative."""
    return read_log(folder, offset, length)


@router.get("/log/matches")
def find_in_log(
    folder: Logging,
    text: Annotated[str, Query(min_length=1, max_length=LONGEST_TEXT)],
    offset: Annotated[int, Query(ge=0, le=2**53)] = 0,
) -> LogMatches:
    """Case and colour codes are ignored. Ask again from `end` until it is `done`, and later for what is new."""
    return search_log(folder, text, offset)


@router.get("/log.txt", response_class=StreamingResponse)
def download_log(run: NamedRun, folder: Logging) -> StreamingResponse:
    """As it was printed."""

    def parts() -> Iterator[bytes]:
        for offset in range(0, size := read_stretch(folder, 0, 0).log_size, LOG_PART_BYTES):
            yield read_stretch(folder, offset, min(LOG_PART_BYTES, size - offset)).data

    headers = attachment(f"{file_stem(run)}.log")
    return StreamingResponse(parts(), media_type="text/plain", headers=headers)
