"""Following a job, and stopping one."""

from fastapi import APIRouter

from stoker.api.jobs import JobView
from stoker.control import jobs
from stoker.server.context import Asker, Controlling, Reading
from stoker.server.jobs.views import job_view
from stoker.server.long_polling import held_while_active
from stoker.store.find import find_job

router = APIRouter(prefix="/api/jobs")


@router.get("/{job}", dependencies=[held_while_active("job", find_job)])
def get_job(job: str, control: Controlling, session: Reading) -> JobView:
    return job_view(control, find_job(session, job))


@router.post("/{job}/cancel")
def cancel_job(job: str, control: Controlling, person: Asker) -> JobView:
    with control.edit() as edit:
        row = find_job(edit.session, job)
        person.require_owner(row.user, f"Job {job}")
        jobs.cancel(edit, row)
    return job_view(control, row)
