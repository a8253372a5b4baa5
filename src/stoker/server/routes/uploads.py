"""Files that a later request will name, such as a snapshot of code."""

import anyio
from fastapi import APIRouter, Request

from stoker.api.runs import Upload
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import new_id
from stoker.server.context import Controlling
from stoker.spec.limits import MAX_CODE_BYTES

router = APIRouter(prefix="/api/uploads")

# Room for an archive's own headers.
_MOST_BYTES = 2 * MAX_CODE_BYTES


@router.post("", status_code=201)
async def upload(request: Request, control: Controlling) -> Upload:
    """The body is the file. It is kept for an hour."""
    upload_id = new_id()
    path = control.home.scratch / f"{upload_id}.upload"
    try:
        async with await anyio.open_file(path, "wb") as file:
            size = 0
            async for part in request.stream():
                if (size := size + len(part)) > _MOST_BYTES:
                    raise StokerError(f"An upload may be up to {_MOST_BYTES >> 20} MB.")
                await file.write(part)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return {"id": upload_id}
