"""What a person may ask for in a spec, and which models they may open."""

from pathlib import Path
from typing import Any

from stoker.api.runs import Submission
from stoker.runtime.checkpoints import CODE_FOLDER
from stoker.runtime.errors import ForbiddenError, StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder
from stoker.runtime.variables import require_secret
from stoker.server.people.person import Person
from stoker.spec.limits import SEARCH_PATHS
from stoker.spec.run import Spec
from stoker.spec.sweep import member_spec, sample_points
from stoker.spec.task_keys import takers

# What a guest may set. A key that is added to the spec stays closed to guests until it is added here,
# unless it is a task's.
_WITHOUT_CODE = {
    *("name", "data", "model", "epochs", "steps", "batch_size", "accumulate", "seed", "shuffle", "deterministic"),
    *("budget", "precision", "loader_workers", "optimizer", "clip_grad_norm", "schedule", "augment"),
    *("project", "tags"),
    *takers("RunKeys"),
    *("ema", "compile", "validate_every", "checkpoint_every", "keep_checkpoints", "best", "search"),
    *("resources", "parallel", "priority", "after", "time_limit", "max_restarts", "hang_timeout", "stop_grace"),
}


def check_submission(person: Person, submission: Submission, spec: Spec) -> None:
    check_priority(person, spec.priority or 0)
    check_spec(person, spec)
    if submission.get("code") or submission.get("environment", {}).keys() & set(SEARCH_PATHS):
        person.require_member("A run that brings its own files")
    if submission.get("secrets"):
        person.require_member("A variable")
    for name, value in submission.get("secrets", {}).items():
        require_secret(name, value)
        if name in (spec.env or {}) or (spec.search and f"env.{name}" in spec.search.space):
            raise StokerError(f"{name} is given both with -e and under env. Give it in one place.")


def check_spec(person: Person, spec: Spec) -> None:
    if person.runs_code:
        return
    for key, value in spec.dump().items():
        if key not in _WITHOUT_CODE and value != {}:
            person.require_member(f"A run with `{key}`")
    if spec.model and spec.model.code_reference:
        person.require_member("A network from a file")
    if spec.model and (spec.model.weight_files or spec.model.folder):
        person.require_member("A file of weights")
    if spec.model and spec.model.trust_remote_code:
        person.require_member("A model with trust_remote_code")
    if spec.parallel and spec.parallel.strategy == "deepspeed":
        person.require_member("DeepSpeed")
    if spec.search:
        base = spec.dump()
        for point in sample_points(spec.search):
            check_spec(person, member_spec(base, point))


def may_set(person: Person, key: str) -> bool:
    """Whether a dotted key of the spec has any value that `check_spec` allows them."""
    needs_code = key in ("model.trust_remote_code", "parallel.config")
    return person.runs_code or (key.partition(".")[0] in _WITHOUT_CODE and not needs_code)


def check_again(person: Person, spec: dict[str, Any], folder: Path) -> None:
    """Before a run or a sweep goes on, since its owner may have been a member when it was submitted."""
    if not person.runs_code:
        check_spec(person, Spec.parse(spec))
        for warm_start in (*folder.glob("warm-start"), *folder.glob("*/warm-start")):
            check_checkpoint(person, warm_start)


def check_copy(person: Person, spec: dict[str, Any], folder: RunFolder) -> None:
    """Whether they could submit what was submitted into `folder`."""
    check_again(person, spec, folder.path)
    if not person.runs_code and read_json(folder.submission_file)["code"]:
        person.require_member("A run that brings its own files")


def check_checkpoint(person: Person, checkpoint: Path) -> None:
    """A network that came as code travels in its checkpoints, and opening one runs it."""
    if (checkpoint / CODE_FOLDER).exists():
        person.require_member("A model with a network of its own")


def check_priority(person: Person, priority: int, before: int = 0) -> None:
    if priority > max(before, 0) and not person.is_admin:
        raise ForbiddenError(
            f"priority: only an admin may raise it above 0, but found {priority}. "
            "To order your own runs, give the later ones less than 0."
        )
