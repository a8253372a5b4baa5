"""Queueing a shell: a run that only holds hardware, for a program that its user starts on the server's machine."""

import socket
import time

from fastapi import APIRouter

from stoker.api.runs import RunDetail, ShellRequest
from stoker.control import runs
from stoker.control.control import Control
from stoker.launch.secret_store import Secrets
from stoker.launch.shell.link import has_keeper
from stoker.runtime.errors import StokerError
from stoker.server.context import Asker, Controlling
from stoker.server.people.permissions import check_priority
from stoker.server.runs.inputs import staged_folder
from stoker.server.runs.intake import default_name, with_resources
from stoker.server.runs.views import run_detail
from stoker.spec.base import SpecError
from stoker.spec.limits import SHELL_KEYS
from stoker.spec.run import Spec
from stoker.store.find import find_run
from stoker.store.tables import RunRow

router = APIRouter(prefix="/api/shells")


@router.post("", status_code=201)
def queue_shell(request: ShellRequest, control: Controlling, person: Asker) -> RunDetail:
    """For `stoker shell`, which must be waiting on the server's machine."""
    person.require_member("A shell")
    if not has_keeper(request["id"]):
        raise StokerError(
            f"A shell opens only on the server's own machine, {socket.gethostname()}, and not in a container there. "
            "Log in to it and run `stoker shell`, or queue the program from here with `stoker run`."
        )
    spec = _on_this_machine(control, Spec.parse(request["spec"]))
    check_priority(person, spec.priority or 0)
    with staged_folder(control.home, request["id"]) as folder, control.edit() as edit:
        if run := edit.session.get(RunRow, folder.id):
            person.require_owner(run.user, f"Run {run.id}")
        else:
            spec = spec.model_copy(update={"after": spec.after and find_run(edit.session, spec.after).id})
            Secrets.of_submission(edit.home, folder.id).change({"key": request["key"]})
            user = person.known_as(request.get("user"))
            run = runs.add(edit, folder, spec, name=spec.name or default_name(spec), user=user)
            run.shell = True
    with control.database() as session:
        return run_detail(control, session, run, time.time())


def _on_this_machine(control: Control, spec: Spec) -> Spec:
    values, here = spec.dump(), socket.gethostname()
    for key in sorted(values.keys() - {"command", *SHELL_KEYS}):
        raise SpecError.at(key, f"has no effect on a shell, which takes {', '.join(SHELL_KEYS)}.")
    resources = values.setdefault("resources", {})
    if resources.get("machines", 1) > 1 or resources.setdefault("machine", here) != here:
        raise SpecError.at("resources", f"a shell stays on {here}. Leave out machine and machines.")
    return with_resources(control, Spec.parse(values))
