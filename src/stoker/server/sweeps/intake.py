"""From a submission with `search` to a sweep."""

import shutil

from stoker.api.runs import Submission
from stoker.control import sweeps
from stoker.control.control import Control
from stoker.control.members import template_key
from stoker.runtime.attempts import new_seed
from stoker.runtime.files import sync
from stoker.runtime.folders import RunFolder, new_id
from stoker.server.datasets.source import Source
from stoker.server.people import permissions
from stoker.server.people.person import Person
from stoker.server.runs.inheritance import Inheritance
from stoker.server.runs.inputs import staged_folder
from stoker.server.runs.intake import default_name, keep_secrets, stage, with_resources
from stoker.server.runs.key_use import require_received
from stoker.server.runs.shared_saves import require_saved_apart
from stoker.server.sweeps.precision import common_precision
from stoker.spec.base import SpecError
from stoker.spec.run import Spec
from stoker.spec.search import SearchSpec, combinations
from stoker.spec.sweep import member_spec, names_an_input, sample_points, settle
from stoker.store.tables import SweepRow

MAX_INPUT_COMBINATIONS = 64


def submit_sweep(
    control: Control, person: Person, submission: Submission, inheritance: Inheritance | None = None
) -> SweepRow:
    sweep_id = submission.get("id") or new_id()
    with control.database() as session:
        if known := session.get(SweepRow, sweep_id):
            person.require_owner(known.user, f"Sweep {sweep_id}")
            return known
    spec = Spec.parse(submission["spec"])
    if not spec.is_sweep:
        raise SpecError.at("search", "a sweep needs something to vary. Submit a single run to /api/runs.")
    spec = settle(spec.model_copy(update={"seed": new_seed() if spec.seed is None else spec.seed}))
    assert spec.search
    permissions.check_submission(person, submission, spec)
    with staged_folder(control.home, sweep_id) as folder:
        staged = _stage_templates(control, person, folder, spec, spec.search, submission, inheritance)
        with control.edit() as edit:
            if known := edit.session.get(SweepRow, sweep_id):
                return known
            keep_secrets(edit, sweep_id, submission)
            templates, name = {}, spec.name
            for number, (key, (template, source)) in enumerate(staged.items()):
                dataset = source and source.register(edit)
                template = source.with_task(edit, dataset, template) if source and dataset else template
                templates[key] = {"folder": str(number), "spec": template.dump(), "dataset": dataset and dataset.id}
                name = name or (dataset.name if dataset else default_name(template))
            sweep = SweepRow(
                id=sweep_id,
                name=name,
                user=person.known_as(submission.get("user")),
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
            edit.reschedule = True
    return sweep


def _stage_templates(
    control: Control,
    person: Person,
    folder: RunFolder,
    spec: Spec,
    search: SearchSpec,
    submission: Submission,
    inheritance: Inheritance | None,
) -> dict[str, tuple[Spec, Source | None]]:
    """One copy of the inputs for each combination of the keys that name them. Most sweeps have just one."""
    base, points = spec.dump(), list(sample_points(search))
    varies = any(key.startswith(("resources", "parallel")) for key in search.space)
    members = [with_resources(control, member_spec(base, point)) for point in (points if varies else points[:1])]
    if members[0].kind == "data" and (precision := common_precision(members, control.machines())):
        base["precision"] = precision
    staged: dict[str, tuple[Spec, Source | None]] = {}
    for number, inputs in enumerate(
        combinations({key: each for key, each in search.space.items() if names_an_input(key)})
    ):
        if number == MAX_INPUT_COMBINATIONS:
            raise SpecError.at("search.space", f"data, model, code and workers may be combined in up to {number} ways.")
        (template := RunFolder(folder.path / str(number))).code.mkdir(parents=True)
        member = stage(
            control, person, template, member_spec(base, points[0] | inputs), submission, folder.id, inheritance
        )
        require_received(member, template.code, search.space)
        if member.checkpoints:
            require_saved_apart(template, (member_spec(base, point) for point in points))
        staged[template_key(inputs)] = (
            member,
            Source.look_at(control.home, person, member.data) if member.data else None,
        )
    return staged
