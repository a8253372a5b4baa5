"""What a finished job answered."""

from typing import Any

from sqlalchemy.orm import Session

from stoker.runtime.errors import ConflictError, NotFoundError
from stoker.runtime.files import read_json
from stoker.runtime.folders import Home
from stoker.store.find import find_job


def job_result(home: Home, session: Session, job: str, *kinds: str) -> Any:
    """Refuses a job that is of none of these kinds, or that has not finished."""
    row = find_job(session, job)
    if row.kind not in kinds:
        raise NotFoundError(f"Job {job} is of the kind {row.kind}, and this takes {' or '.join(kinds)}.")
    if row.state != "finished":
        raise ConflictError(f"Job {job} has no result: it is {row.state}. {row.reason or 'Wait until it has ended.'}")
    return read_json(home.job(job).result_file)
