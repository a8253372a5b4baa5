"""Makes a sweep's next run."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.control import runs
from stoker.control.edit import UNFINISHED, Edit
from stoker.launch.submitter import Submitter
from stoker.runtime.errors import StokerError
from stoker.runtime.files import link_or_copy, read_json, remove_tree, sync_all
from stoker.runtime.folders import Home, RunFolder, new_id
from stoker.spec.base import SpecError
from stoker.spec.run import Spec
from stoker.spec.search import Point, SearchSpec, combinations, identity
from stoker.spec.sweep import member_spec, names_an_input
from stoker.store.ranking import Candidate, Member, candidates, repeats_of
from stoker.store.spread import mean_cost
from stoker.store.tables import MemberRow, RunRow, SweepRow

if TYPE_CHECKING:
    from stoker.policy.search import Try

_DRAWS = 200
# Requests wait for an edit, so more code than this is copied between two.
_FILES_IN_AN_EDIT, _BYTES_IN_AN_EDIT = 200, 20 * 2**20

# By a template's folder: a run's folder that has its code already.
Copies = dict[Path, RunFolder]


def _as_tries(tried: Sequence[Candidate], keys: Collection[str]) -> "list[Try]":
    """One for each setting, with its mean over the seeds. `keys` are those that the search chooses."""
    # Optuna is loaded only by a server that is asked to search.
    from stoker.policy.search import Try

    def as_tries(members: list[tuple[MemberRow, RunRow]]) -> Iterator[Try]:
        if not members:
            return
        point = {key: members[0][0].point[key] for key in keys}
        costs = [member.cost for member, run in members if member.cost is not None and run.state != "failed"]
        if any(run.state in UNFINISHED for _, run in members):
            yield Try(point, "open")
        elif len(costs) < len(members):
            yield Try(point, "stopped")
        else:
            rungs = list(map(mean_cost, zip(*(member.rungs for member, _ in members), strict=False)))
            was_stopped = any(run.stopped_early for _, run in members)
            yield Try(point, "stopped" if was_stopped else "complete", mean_cost(costs), rungs)

    kept = ([(member, run) for member, run in each.members if run and run.state != "cancelled"] for each in tried)
    return [each for members in kept for each in as_tries(members)]


def template_key(point: Point) -> str:
    return identity({key: value for key, value in point.items() if names_an_input(key)})


def add_next(edit: Edit, sweep: SweepRow, members: Sequence[Member], copies: Copies) -> Member:
    """The run and its place in the sweep are committed together, so a restart neither loses nor doubles one."""
    point, spec = _choose(sweep, members)
    template, number = sweep.templates[template_key(point)], len(members) + 1
    inputs = RunFolder(edit.home.sweeps / sweep.id / template["folder"])
    if not (staged := copies.pop(inputs.path, None)):
        code = read_json(inputs.submission_file)["code"]
        if code and (code["files"] > _FILES_IN_AN_EDIT or code["bytes"] > _BYTES_IN_AN_EDIT):
            raise NeedsCopy(inputs)
        _copy_code(inputs, staged := RunFolder(edit.home.scratch / new_id()))
    _link_inputs(inputs, staged)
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

    # Listed seeds are not drawn: each setting gets all of them, before the next is chosen.
    repeats = repeats_of(sweep)
    drawn = {key: each for key, each in search.space.items() if key not in repeats[0]}

    def points() -> Iterator[Point]:
        if members or not drawn:
            yield from ((members[-1][0].point if members else {}) | repeat for repeat in repeats)
        tries, rest = _as_tries(candidates(sweep, members), drawn), search.model_copy(update={"space": drawn})
        for draw in range(_DRAWS if drawn else 0):
            # Trying a point again would only repeat a run. If TPE insists, draw at random.
            seed = (sweep.spec["seed"] + 1000 * len(members) + draw) % 2**32
            yield suggest(rest, tries if draw < 3 else [], seed) | repeats[0]

    for point in points():
        try:
            if identity(point) not in tried and template_key(point) in sweep.templates:
                return with_spec(point)
        except SpecError:
            continue
    raise Exhausted


class Exhausted(StokerError):
    """No combination that is valid and untried could be found."""


class NeedsCopy(Exception):
    """The next run has much code, which `code_copied` is to copy first."""

    def __init__(self, template: RunFolder) -> None:
        self.template = template


@contextmanager
def code_copied(home: Home, template: RunFolder) -> Iterator[Copies]:
    """It needs no edit, since a template's code never changes. A copy that no run takes is removed."""
    run = RunFolder(home.scratch / new_id())
    try:
        _copy_code(template, run)
        yield {template.path: run}
    finally:
        remove_tree(run.path)


def _copy_code(template: RunFolder, run: RunFolder) -> None:
    # A run may change files in its working folder, so those are really copied.
    copies: list[str] = []
    shutil.copytree(template.code, run.code, symlinks=True, copy_function=lambda *to: copies.append(shutil.copy2(*to)))
    sync_all(copies)
    # The workspace holds only links, to what lies above the submitted folder.
    _link_trees(run, template.beside, template.snapshot, template.workspace)


def _link_inputs(template: RunFolder, run: RunFolder) -> None:
    link_or_copy(template.submission_file, run.submission_file)
    Submitter.read(template).write(run)
    for file in filter(Path.exists, (template.lineage_file, template.capture_file, template.splits_file)):
        link_or_copy(file, run.path / file.name)
    _link_trees(run, template.inputs, template.warm_start, template.start, template.review)


def _link_trees(run: RunFolder, *sources: Path) -> None:
    for source in sources:
        if source.exists():
            shutil.copytree(source, run.path / source.name, symlinks=True, copy_function=link_or_copy)
