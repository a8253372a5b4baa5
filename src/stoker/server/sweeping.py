"""From a submission with `search` to a sweep, and from a sweep to the API's shapes."""

import shutil

from sqlalchemy.orm import Session

from stoker.api.runs import Submission
from stoker.api.sweeps import MemberView, SweepDetail, SweepView
from stoker.control import sweeps
from stoker.control.attempts import is_stopping
from stoker.control.control import Control
from stoker.control.edit import UNFINISHED
from stoker.control.members import Member, as_tries, members_of, template_key
from stoker.runtime.files import read_json, sync
from stoker.runtime.folders import RunFolder, new_id
from stoker.runtime.start import new_seed
from stoker.server import permissions
from stoker.server.param_use import require_received
from stoker.server.people import Person, shown_spec
from stoker.server.staging import staged_folder
from stoker.server.submitting import Source, default_name, stage, submitter, with_resources
from stoker.spec.base import SpecError
from stoker.spec.run import Spec
from stoker.spec.search import SearchSpec, combinations
from stoker.spec.sweep import member_spec, names_an_input, sample_points, settle
from stoker.store.find import best_run
from stoker.store.tables import AttemptRow, SweepRow

MAX_INPUT_COMBINATIONS = 64
# By sweep: its finished runs' costs, and the importances that follow. A sweep that is followed is asked all the time.
_importances: dict[str, tuple[object, dict[str, float]]] = {}


def submit_sweep(control: Control, person: Person, submission: Submission) -> SweepRow:
    sweep_id = submission.get("id") or new_id()
    with control.database() as session:
        if known := session.get(SweepRow, sweep_id):
            person.require_owner(known.user, f"Sweep {sweep_id}")
            return known
    spec = Spec.parse(submission["spec"])
    if spec.search is None:
        raise SpecError.at("search", "a sweep needs something to vary. Submit a single run to /api/runs.")
    spec = settle(spec.model_copy(update={"seed": new_seed() if spec.seed is None else spec.seed}))
    assert spec.search
    permissions.check_submission(person, submission, spec)
    with staged_folder(control.home, sweep_id) as folder:
        staged = _stage_templates(control, person, folder, spec, spec.search, submission)
        with control.edit() as edit:
            if known := edit.session.get(SweepRow, sweep_id):
                return known
            templates, name = {}, spec.name
            for number, (key, (template, source)) in enumerate(staged.items()):
                dataset = source and source.register(edit)
                templates[key] = {"folder": str(number), "spec": template.dump(), "dataset": dataset and dataset.id}
                name = name or (dataset.name if dataset else default_name(template))
            sweep = SweepRow(
                id=sweep_id,
                name=name,
                user=submitter(person, submission),
                spec=spec.dump(),
                templates=templates,
                total=spec.search.runs or spec.search.grid_size(),
                metric=spec.best and spec.best.metric,
                goal=spec.best and spec.best.goal,
                created=edit.now,
            )
            edit.session.add(sweep)
            edit.session.flush()
            shutil.rmtree(control.home.sweeps / sweep_id, ignore_errors=True)
            folder.path.rename(control.home.sweeps / sweep_id)
            sync(control.home.sweeps)
            sweeps.advance(edit, sweep_id)
    return sweep


def _stage_templates(
    control: Control, person: Person, folder: RunFolder, spec: Spec, search: SearchSpec, submission: Submission
) -> dict[str, tuple[Spec, Source | None]]:
    """One copy of the inputs for each combination of the keys that name them. Most sweeps have just one."""
    base, points = spec.dump(), list(sample_points(search))
    if any(key.startswith("resources") for key in search.space):
        for point in points:
            with_resources(control, member_spec(base, point))
    staged: dict[str, tuple[Spec, Source | None]] = {}
    for number, inputs in enumerate(
        combinations({key: each for key, each in search.space.items() if names_an_input(key)})
    ):
        if number == MAX_INPUT_COMBINATIONS:
            raise SpecError.at("search.space", f"data, model and code may be combined in up to {number} ways.")
        (template := RunFolder(folder.path / str(number))).code.mkdir(parents=True)
        member = stage(control, person, template, member_spec(base, points[0] | inputs), submission, folder.id)
        for key in search.space:
            if key.startswith("params."):
                require_received(member, key.split(".")[1], template.code)
        staged[template_key(inputs)] = (
            member,
            Source.look_at(control.home, person, member.data) if member.data else None,
        )
    return staged


def sweep_view(session: Session, sweep: SweepRow, members: list[Member] | None = None) -> SweepView:
    members = members_of(session, sweep.id) if members is None else members
    best = best_run(session, sweep.id)
    # It is not paused or over until its last run has stopped, and it runs again when one of them is resumed.
    is_active = any(run and run.state in ("queued", "running") for _, run in members)
    return {
        "id": sweep.id,
        "name": sweep.name,
        "kind": "sweep",
        "user": sweep.user,
        "state": "running" if is_active else sweep.state,
        "reason": sweep.reason,
        "spec": shown_spec(sweep.spec, sweep.user),
        "metric": sweep.metric,
        "goal": sweep.goal,
        "total": sweep.total,
        "done": sum(run is None or run.state not in UNFINISHED for _, run in members),
        "runs": [run.id for _, run in members if run],
        "best": best.id if best else None,
        "best_score": next((_score(sweep, member.cost) for member, run in members if best and run is best), None),
        "created": sweep.created,
        "ended": sweep.ended,
    }


def sweep_detail(control: Control, session: Session, sweep: SweepRow) -> SweepDetail:
    members = members_of(session, sweep.id)
    views: list[MemberView] = [
        {
            "run": run.id,
            "number": member.number,
            "values": member.point,
            "state": run.state,
            "stopped_early": run.stopped_early,
            "reason": run.reason,
            "step": run.step,
            "total_steps": run.total_steps,
            "score": _score(sweep, member.cost),
        }
        for member, run in members
        if run
    ]
    running = [run for _, run in members if run and run.state == "running"]
    stopping = (is_stopping(control.home, run, session.get_one(AttemptRow, (run.id, run.attempts))) for run in running)
    return {
        **sweep_view(session, sweep, members),
        "members": views,
        "importance": _importance(sweep, members),
        "stopping": sweep.state != "running" and any(stopping),
        "code": read_json(RunFolder(control.home.sweeps / sweep.id / "0").submission_file)["code"],
    }


def _importance(sweep: SweepRow, members: list[Member]) -> dict[str, float]:
    costs = [(member.number, member.cost) for member, run in members if run and run.state == "finished"]
    known_for, shares = _importances.get(sweep.id, (None, {}))
    if len(costs) > 1 and known_for != costs:
        from stoker.policy.search import importance

        shares = importance(SearchSpec.parse(sweep.spec["search"]), as_tries(members))
        _importances[sweep.id] = (costs, shares)
    return shares


def _score(sweep: SweepRow, cost: float | None) -> float | None:
    return -cost if cost and sweep.goal == "max" else cost
