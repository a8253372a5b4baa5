"""From a run and some changes to a submission, which is then checked and queued like any other."""

import filecmp
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

from stoker.api.lineage import Rerun
from stoker.api.runs import Submission
from stoker.launch.secret_store import Secrets
from stoker.launch.submitter import Submitter
from stoker.launch.workspace.view import is_under
from stoker.runtime.checkpoints import INHERITED, Checkpoints
from stoker.runtime.errors import ConflictError, StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import Home, RunFolder
from stoker.runtime.provenance import Lineage, last_recorded, software_in
from stoker.server.forms.code_edits import prepare_code
from stoker.server.lineage import forks
from stoker.server.people import permissions
from stoker.server.people.person import Person
from stoker.server.runs.inheritance import Inheritance
from stoker.server.runs.own_dataset import own_dataset
from stoker.server.runs.snapshots import lost_files, submission_of, submitted_files
from stoker.spec.base import SpecError
from stoker.spec.changes import SPACE, as_search, choices_in
from stoker.spec.extra_arguments import extended
from stoker.spec.repeats import SAME_RESULT
from stoker.spec.run import Spec
from stoker.spec.text import apply_overrides, parse_overrides, spellings
from stoker.store.tables import RunRow

# A data run's other choices follow from these.
_DECISIVE = ("data", "model", "lora", "budget", "optimizer.name")


def check_repeatable(home: Home, person: Person, run: RunRow) -> None:
    folder = home.run(run.id)
    if run.parent:
        raise ConflictError(f"Run {run.id} is one training of the command of run {run.parent}. Name that run.")
    if run.standalone:
        raise ConflictError(f"Run {run.id} was started outside the queue, so there is no copy of its code.")
    if run.shell:
        raise ConflictError(f"Run {run.id} was a shell. Open another with `stoker shell`.")
    if not (folder.record_file.exists() and folder.submission_file.exists()):
        raise ConflictError(f"The folder of run {run.id} is gone. Put it back at {folder.path}, or submit a new run.")
    permissions.check_copy(person, folder.read_record().spec, folder)


def derive(
    home: Home, session: Session, person: Person, run: RunRow, request: Rerun, checkpoint: str | None = None
) -> tuple[Submission, Inheritance]:
    """A fork of `run` from that checkpoint, or with None a rerun."""
    check_repeatable(home, person, run)
    folder, user = home.run(run.id), person.known_as(request.get("user"))
    asked, how, is_own = folder.read_record().spec, "fork" if checkpoint else "rerun", run.user == user
    typed = [_in_full(word, run, asked) for word in request.get("typed", ())]
    request = {**request, "typed": typed}
    given = {_in_full(key, run, asked): value for key, value in request.get("overrides", {}).items()}
    overrides = as_search(parse_overrides(typed)) | given
    if arguments := request.get("arguments"):
        line = overrides.get("command", asked.get("command"))
        if not isinstance(line, str):
            raise StokerError(
                f"Expected a setting as key=value, but found {arguments[0]!r}. Only a command takes more."
            )
        overrides["command"] = shlex.join(extended(shlex.split(Spec.parse({"command": line}).command or ""), arguments))
    changes = sorted({key.removeprefix(SPACE) for key in overrides})
    lineage = Lineage(how, run.id, changes, software=software_in(last_recorded(folder)))
    values = _inherited_keys(home, session, person, run, asked, lineage, is_own=is_own)
    spec = Spec.parse(apply_overrides(values, overrides))
    settled = read_json(folder.settings_file) if folder.settings_file.exists() else None

    start, earlier = Checkpoints(folder.start).listed(), Lineage.read(folder)
    if checkpoint:
        start, lineage = forks.starting_point(folder, run, checkpoint, lineage, earlier)
    elif start and earlier:
        changes = sorted({*changes, *earlier.changes})
        lineage = replace(lineage, changes=changes, step=earlier.step, epochs_done=earlier.epochs_done)
    if start:
        permissions.check_checkpoint(person, start[-1].path)
        is_inherited = earlier and start[-1].mark.attempt == INHERITED
        numbers = [*forks.new_numbers(asked, spec.dump()), *(earlier.numbers if earlier and is_inherited else ())]
        lineage = replace(lineage, numbers=numbers)
        forks.require_possible(folder, run, spec, Spec.parse(settled or asked), lineage, overrides.keys())
    if start or _keeps_choices(spec, lineage, overrides):
        choices = choices_in(settled, asked, overrides) if settled else earlier.choices if earlier else None
        lineage = replace(lineage, choices=choices)

    submission = _as_submission(home, person, run, spec, request, is_own=is_own)
    lost = lost_files(folder, files := submitted_files(folder))
    if code := submission_of(folder)["code"]:
        _require_same_code(folder, files, lost, spec, code["root"])
        prepared = prepare_code(home, person.name, folder, {}, owner=None if is_own else run.user)
        submission["code"] = prepared["code"]
        submission["environment"] |= prepared["environment"]
    left_out = [] if is_own else [*asked.get("env", ()), *Submitter.read(folder).secrets]
    if lacking := [name for name in left_out if name not in {**(spec.env or {}), **submission["secrets"]}]:
        lineage.notes.append(f"{run.user}'s variables are not passed on: {', '.join(lacking)}. Give yours with -e.")
    if lost:
        lineage.notes.append(f"Run {run.id} no longer has its copy of {', '.join(lost[:6])}.")
    data = None if lineage.has_changed("data") else Spec.parse(asked).data
    cpus = None if lineage.has_changed("resources", "parallel") else run.cpus
    return submission, Inheritance(folder, lineage, start, data, cpus)


def _in_full(setting: str, run: RunRow, asked: Mapping[str, Any]) -> str:
    """For a command, `epochs=20` or `lr=0.1` can only mean its param of that name."""
    key = setting.partition("=")[0].partition(".")[0]
    is_of_the_spec = key in Spec.model_fields and Spec.takes("command", key)
    is_param = run.kind == "command" and key in asked.get("params", ()) and not is_of_the_spec
    return f"params.{setting}" if is_param else setting


def _inherited_keys(
    home: Home,
    session: Session,
    person: Person,
    run: RunRow,
    asked: Mapping[str, Any],
    lineage: Lineage,
    *,
    is_own: bool,
) -> dict[str, Any]:
    name = run.name.removesuffix("-rerun").removesuffix("-fork")[:190]
    values = {**asked, "name": f"{name}-{lineage.how}", "project": run.project, "tags": run.tags or None}
    if run.attempts:
        values.pop("after", None)
    if not person.is_admin and values.get("priority", 0) > 0:
        del values["priority"]
    if not is_own:
        values.pop("env", None)
        if values.get("share") and not lineage.has_changed("share"):
            raise SpecError.at(
                "share",
                f"run {run.id} writes in {run.user}'s {values['share'][0]}. Give your own share, or share=null.",
            )
    of_the_run = ("folds", "fold")
    if {"data", "data.path"} & {*lineage.changes}:
        values["data"] = {}
    elif run.dataset and not any(key.startswith("data.") and key[5:] not in of_the_run for key in lineage.changes):
        if not (dataset := own_dataset(home, session, run)):
            raise ConflictError(
                f"The dataset of run {run.id} is gone. Add it again with `stoker data add`. If it then has other "
                "splits, only a new run can use it."
            )
        kept = {key: value for key, value in asked["data"].items() if key in of_the_run}
        values["data"] = {"path": f"{dataset.name}@{dataset.version}", **kept}
    return values


def _keeps_choices(spec: Spec, lineage: Lineage, overrides: Mapping[str, Any]) -> bool:
    """A trial's own defaults may follow from any key."""
    bearing = {key: value for key, value in overrides.items() if key.partition(".")[0] not in SAME_RESULT}
    if spec.trial:
        return not bearing
    return not lineage.has_changed(*_DECISIVE) and None not in bearing.values()


def _as_submission(home: Home, person: Person, run: RunRow, spec: Spec, request: Rerun, *, is_own: bool) -> Submission:
    folder, user = home.run(run.id), person.known_as(request.get("user"))
    submitter = Submitter.read(folder)
    kept = Secrets.of_submission(home, submitter.holder or run.id).read() if is_own else {}
    secrets = {name: value for name, value in kept.items() if name not in (spec.env or {})} | request.get("secrets", {})
    known = {*secrets, *(spec.env or {}), *Secrets.of_user(home, user).read()}
    if is_own and (lost := [name for name in submitter.secrets if name not in known]):
        raise StokerError(
            f"Run {run.id} was given {lost[0]}, which is no longer kept. Pass it again with -e {lost[0]}."
        )
    submission: Submission = {
        "spec": spec.dump(),
        "user": user,
        "secrets": secrets,
        "environment": dict(submitter.settings) if is_own else {},
        "spellings": submitter.spellings | spellings("", request.get("typed", ())) | request.get("spellings", {}),
    }
    if "id" in request:
        submission["id"] = request["id"]
    return submission


def _require_same_code(folder: RunFolder, files: dict[str, Path], lost: list[str], spec: Spec, root: str) -> None:
    if changed := sorted(files.keys() & lost):
        raise ConflictError(
            f"Run {folder.id} changed its own copy of {changed[0]}, and there is no other. Submit it anew."
        )
    for name, path in files.items() if is_under(root, spec.share or ()) else ():
        if not (Path(root, name).is_file() and filecmp.cmp(path, Path(root, name), shallow=False)):
            raise SpecError.at(
                "share",
                f"run {folder.id} works in {root} itself, where {name} has changed since. "
                "With share=null it runs in a copy of the code as it was.",
            )
