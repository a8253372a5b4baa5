"""From a submission to a queued run. Everything that can be checked is checked before anything is made."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from stoker.api.runs import Submission
from stoker.control import precedence, runs
from stoker.control.control import Control
from stoker.control.edit import Edit
from stoker.control.scheduler import as_machines, request_of
from stoker.datasets.sources.confinement import confined
from stoker.launch.secret_store import Secrets
from stoker.launch.submitter import Submitter
from stoker.policy.queue import refusal
from stoker.runtime.attempts import new_seed
from stoker.runtime.checkpoints import Checkpoint, Checkpoints, split_checkpoint
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder, new_id
from stoker.runtime.variables import settings_in
from stoker.server.datasets.source import Source
from stoker.server.people import permissions
from stoker.server.people.person import Person
from stoker.server.runs.inheritance import Inheritance
from stoker.server.runs.inputs import keep_model_folder, stage_code, stage_weights, staged_folder
from stoker.server.runs.interpreters import check_programs, resolve_python
from stoker.server.runs.key_use import require_received
from stoker.spec.base import SpecError
from stoker.spec.deepspeed_launcher import split_gpu_count
from stoker.spec.resolved import ResolvedSpec
from stoker.spec.run import Spec
from stoker.store.find import find_run, find_trained
from stoker.store.tables import RunRow


def submit(control: Control, person: Person, submission: Submission, inheritance: Inheritance | None = None) -> RunRow:
    run_id, user = submission.get("id") or new_id(), person.known_as(submission.get("user"))
    with control.database() as session:
        if known := session.get(RunRow, run_id):
            person.require_owner(known.user, f"Run {run_id}")
            return known
    spec = Spec.parse(submission["spec"])
    if spec.is_sweep:
        raise SpecError.at("search" if spec.search else "data.folds", "makes this a sweep. Submit it to /api/sweeps.")
    permissions.check_submission(person, submission, spec)
    source = Source.look_at(control.home, person, spec.data) if spec.data else None
    with staged_folder(control.home, run_id) as folder:
        spec = stage(control, person, folder, spec, submission, run_id, inheritance)
        require_received(spec, folder.code)
        with control.edit() as edit:
            dataset = source.register(edit) if source else None
            spec = source.with_task(edit, dataset, spec) if source and dataset else spec
            name = spec.name or (dataset.name if dataset else default_name(spec))
            if known := edit.session.get(RunRow, run_id):
                return known
            keep_secrets(edit, run_id, submission)
            spec = spec.model_copy(update={"data": inheritance.data}) if inheritance and inheritance.data else spec
            run = runs.add(edit, folder, spec, name=name, user=user, dataset=dataset.id if dataset else None)
            run.cpus = inheritance.cpus if inheritance else None
            return run


def keep_secrets(edit: Edit, holder: str, submission: Submission) -> None:
    """Within the edit that queues it, so that no attempt can start without them."""
    Secrets.of_submission(edit.home, holder).change(submission.get("secrets", {}))


def stage(
    control: Control,
    person: Person,
    folder: RunFolder,
    spec: Spec,
    submission: Submission,
    holder: str,
    inheritance: Inheritance | None = None,
) -> Spec:
    """Copy the inputs, and return the spec with the choices that belong to the server made."""
    spec = with_resources(control, spec)
    if spec.schedule and spec.optimizer and spec.optimizer.lr is not None:
        spec.schedule.floor(spec.optimizer.lr)
    awaited = _shared_before(control, spec.after)
    variables = stage_code(control.home, person, folder, submission, holder, share=spec.share or (), awaited=awaited)
    _submitter(person, submission, holder).write(folder)
    if inheritance:
        inheritance.hand_down(folder)
    reference = spec.trial or (spec.model and spec.model.code_reference) or ""
    if (file := reference.rpartition(":")[0]).endswith(".py") and not (folder.code / file).is_file():
        raise StokerError(
            f"{'trial' if spec.trial else 'model'}: there is no file {file} in the code's folder. Check the path."
        )
    spec = spec.model_copy(update={"seed": new_seed() if spec.seed is None else spec.seed})
    if spec.kind != "data":
        spec = spec.model_copy(update={"python": resolve_python(spec, variables)})
        check_programs(control.home, spec, folder.code, variables)
    is_own_python = spec.python in (None, sys.executable) and not spec.setup
    if spec.parallelism and spec.parallelism.strategy == "deepspeed" and is_own_python and not find_spec("deepspeed"):
        raise StokerError("parallel.strategy: DeepSpeed is not installed. Add it with: pip install 'stoker[deepspeed]'")
    if spec.after:
        with control.database() as session:
            spec = spec.model_copy(update={"after": find_run(session, spec.after).id})
    if spec.model and spec.model.folder:
        with confined(person.bounds(control.home)):
            keep_model_folder(control.home, spec.model.folder, holder)
    if spec.model and not (inheritance and inheritance.has_first_weights):
        warm_start = _first_weights(control, person, folder, spec.model.warm_start, spec.after)
        if warm_start:
            permissions.check_checkpoint(person, warm_start.path)
        with confined(person.bounds(control.home)):
            stage_weights(folder, spec.model, warm_start)
    return spec


def _submitter(person: Person, submission: Submission, holder: str) -> Submitter:
    # A guest's settings could make the server fetch an address of their choosing.
    settings = settings_in(submission.get("environment", {})) if person.runs_code else {}
    secrets, spec = sorted(submission.get("secrets", {})), submission["spec"]
    return Submitter(
        settings={name: value for name, value in settings.items() if name not in secrets},
        secrets=secrets,
        holder=holder,
        spellings=submission.get("spellings", {}),
        chose_seed=spec.get("seed") is not None or "seed" in (spec.get("search") or {}).get("space", ()),
        chose_best=bool(spec.get("best")),
    )


def _shared_before(control: Control, after: str | None) -> list[str]:
    """What the run `after`, and those that it waits for in turn, write in place."""
    with control.database() as session:
        earlier = precedence.awaited(session, after and find_run(session, after).id)
        return [path for run in earlier for path in session.get_one(RunRow, run).resolved.share or ()]


def with_resources(control: Control, spec: Spec) -> Spec:
    machines = as_machines(control.machines(), set())
    values = spec.dump()
    resources = values.setdefault("resources", {})
    eligible = [machine for machine in machines if resources.get("machine") in (None, machine.name)]
    # GPUs that cannot be used are no reason to go to the CPU unasked, so such a run is refused.
    wants_gpus = "gpu_memory" in resources or any(machine.gpus or machine.fault for machine in eligible)
    workers_each = max(1, values.get("parallel", {}).get("workers", 1) // resources.get("machines", 1))
    _, launched = split_gpu_count(shlex.split(spec.command)) if spec.command else ([], None)
    resources.setdefault("gpus", (launched or workers_each) if wants_gpus else 0)
    request = request_of(ResolvedSpec(**values))
    if launched and request.gpu_count not in (0, launched):
        raise StokerError(
            f"command: deepspeed's --num_gpus is {launched}, but resources.gpus gives it {request.gpu_count}. "
            "Remove one of them."
        )
    if problem := refusal(request, machines):
        raise StokerError(problem)
    return Spec.parse(values)


def _first_weights(
    control: Control, person: Person, folder: RunFolder, reference: str | None, after: str | None
) -> Checkpoint | None:
    """None also where they are those of a run that this one waits for, which are taken once that has finished."""
    if not reference:
        return None
    name, which = split_checkpoint(reference)
    with control.database() as session:
        run = find_trained(session, name)
        is_awaited = run.id in precedence.awaited(session, after)
    checkpoints = Checkpoints(control.home.run(run.id).checkpoints)
    if is_awaited and which not in [str(each.mark.step) for each in checkpoints.listed()]:
        precedence.promise_weights(folder, run.id, which or "best", may_run_code=person.runs_code)
        if run.state != "finished":
            return None
    return checkpoints.verified(which or "best")


def default_name(spec: Spec) -> str:
    if spec.trial:
        return spec.trial.rpartition(":")[2]
    words = shlex.split(spec.command or "")
    script = next((word for word in words if word.endswith((".py", ".sh")) and " " not in word), words[0])
    return Path(script).stem[:200] or "command"
