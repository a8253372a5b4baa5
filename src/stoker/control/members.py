"""Makes a sweep's next run."""

import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.control import runs
from stoker.control.edit import UNFINISHED, Edit
from stoker.launch.submitter import Submitter
from stoker.runtime.errors import StokerError
from stoker.runtime.files import copy_durably, link_or_copy
from stoker.runtime.folders import RunFolder, new_id
from stoker.spec.base import SpecError
from stoker.spec.run import Spec
from stoker.spec.search import Point, SearchSpec, combinations, identity
from stoker.spec.sweep import member_spec, names_an_input
from stoker.store.tables import MemberRow, RunRow, SweepRow

if TYPE_CHECKING:
    from stoker.policy.search import Try

Member = tuple[MemberRow, RunRow | None]

_DRAWS = 200


def members_of(session: Session, sweep: str) -> list[Member]:
    query = select(MemberRow, RunRow).outerjoin(RunRow, MemberRow.run == RunRow.id).where(MemberRow.sweep == sweep)
    return [(member, run) for member, run in session.execute(query.order_by(MemberRow.number))]


def _as_tries(members: Sequence[Member]) -> "list[Try]":
    # Optuna is loaded only by a server that is asked to search.
    from stoker.policy.search import Try

    def as_try(member: MemberRow, run: RunRow) -> Try:
        if run.state in UNFINISHED:
            return Try(member.point, "open")
        if run.state == "failed" or member.cost is None:
            return Try(member.point, "stopped")
        return Try(member.point, "stopped" if run.stopped_early else "complete", member.cost, member.rungs)

    return [as_try(member, run) for member, run in members if run and run.state != "cancelled"]


def template_key(point: Point) -> str:
    return identity({key: value for key, value in point.items() if names_an_input(key)})


def add_next(edit: Edit, sweep: SweepRow, members: Sequence[Member]) -> Member:
    """The run and its place in the sweep are committed together, so a restart neither loses nor doubles one."""
    point, spec = _choose(sweep, members)
    template, number = sweep.templates[template_key(point)], len(members) + 1
    staged = RunFolder(edit.home.scratch / new_id())
    _copy_inputs(RunFolder(edit.home.sweeps / sweep.id / template["folder"]), staged)
    name = f"{sweep.name[:190]}-{number}"
    # The template has those that the sweep was submitted with.
    spec = spec.model_copy(update={"name": name, "project": sweep.spec.get("project"), "tags": sweep.spec.get("tags")})
    run = runs.add(edit, staged, spec, name=name, user=sweep.user, dataset=template["dataset"])
    run.sweep = sweep.id
    edit.session.add(member := MemberRow(sweep=sweep.id, number=number, run=run.id, point=point, rungs=[]))
    return member, run


def _choose(sweep: SweepRow, members: Sequence[Member]) -> tuple[Point, Spec]:
    def with_spec(point: Point) -> tuple[Point, Spec]:
        rest = {key: value for key, value in point.items() if not names_an_input(key)}
        # A template holds the first run's choices, none of which may stay behind in a section that is swept.
        unswept = {key: sweep.spec.get(key) for key in rest if "." not in key}
        return point, member_spec(sweep.templates[template_key(point)]["spec"] | unswept, rest)

    search = SearchSpec.parse(sweep.spec["search"])
    tried = {identity(member.point) for member, _ in members}
    if search.method == "grid":
        return with_spec(next(point for point in combinations(search.space) if identity(point) not in tried))
    from stoker.policy.search import suggest

    tries = _as_tries(members)
    for draw in range(_DRAWS):
        # All runs share a seed, so trying a point again would only repeat a run. If TPE insists, draw at random.
        point = suggest(search, tries if draw < 3 else [], (sweep.spec["seed"] + 1000 * len(members) + draw) % 2**32)
        try:
            if identity(point) not in tried and template_key(point) in sweep.templates:
                return with_spec(point)
        except SpecError:
            continue
    raise Exhausted


class Exhausted(StokerError):
    """No combination that is valid and untried could be found."""


def _copy_inputs(template: RunFolder, run: RunFolder) -> None:
    # A run may change files in its working folder, so code is really copied. Weights are only read.
    shutil.copytree(template.code, run.code, symlinks=True, copy_function=copy_durably)
    link_or_copy(template.submission_file, run.submission_file)
    Submitter.read(template).write(run)
    for source in (template.inputs, template.warm_start, template.beside):
        if source.exists():
            shutil.copytree(source, run.path / source.name, copy_function=link_or_copy)
