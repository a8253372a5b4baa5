"""The order of a sweep's runs. Those that differ only in a seed or a fold stand or fall together, by their mean."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.orm import Session, load_only

from stoker.spec.repeats import repeat_keys, without_repeats
from stoker.spec.search import Point, SearchSpec, combinations, identity
from stoker.store.spread import spread
from stoker.store.tables import MemberRow, RunRow, SweepRow

Member = tuple[MemberRow, RunRow | None]


def members_of(session: Session, sweep: str, *, is_brief: bool = False) -> list[Member]:
    """By number. `is_brief` reads of each run only what a ranking needs, which takes half the time."""
    query = select(MemberRow, RunRow).outerjoin(RunRow, MemberRow.run == RunRow.id).where(MemberRow.sweep == sweep)
    if is_brief:
        query = query.options(load_only(RunRow.state, RunRow.stopped_early, RunRow.unused))
    return [(member, run) for member, run in session.execute(query.order_by(MemberRow.number))]


def shortfall(state: str, stopped_early: bool) -> str | None:
    """Why a run's values count in no mean, or None if they do."""
    return "stopped early" if stopped_early else None if state == "finished" else state


def repeats_of(sweep: SweepRow) -> list[Point]:
    """The seeds and folds that each setting is run with. One empty point, if the sweep lists none."""
    search = SearchSpec.parse(sweep.spec["search"])
    listed = {
        key: each if isinstance(each, list) else each.values()
        for key, each in search.space.items()
        if isinstance(each, list) or search.method == "grid"
    }
    keys = repeat_keys({key: values[0] for key, values in listed.items()}, sweep.spec.get("command"))
    return list(combinations({key: listed[key] for key in keys}))


@dataclass
class Candidate:
    """One setting of a sweep, with all the runs that have tried it."""

    settings: Point
    members: list[Member]
    # How many runs it is to have.
    total: int
    is_repeated: bool

    @cached_property
    def runs(self) -> list[tuple[MemberRow, RunRow]]:
        """Those that could stand for it, the best first."""
        scored = [(each, run) for each, run in self.members if run and run.state != "failed" and each.cost is not None]
        return sorted(scored, key=lambda pair: (not self._counts(pair[1]), pair[0].cost, pair[0].number))

    @cached_property
    def costs(self) -> list[float]:
        """Of the runs that count. Deleting a run that had finished does not change the mean."""
        return [each.cost for each, run in self.members if each.cost is not None and self._counts(run)]

    @cached_property
    def cost(self) -> tuple[float, float | None] | None:
        """The mean and spread. Until one of its runs has finished, of how far they have come."""
        costs = self.costs or [each.cost for each, _ in self.runs if each.cost is not None]
        return spread(costs) if costs else None

    @property
    def order(self) -> tuple[bool, int, float]:
        """Whatever lacks a seed comes after all that have theirs: the missing one may have been the worst."""
        return not self.runs, self.total - len(self.costs), self.cost[0] if self.cost else math.inf

    def _counts(self, run: RunRow | None) -> bool:
        if not self.is_repeated:
            return run is not None and run.state != "failed"
        return run is None or not shortfall(run.state, run.stopped_early)


def candidates(sweep: SweepRow, members: Sequence[Member]) -> list[Candidate]:
    """In the order in which they were first tried."""
    settings, tried = {}, defaultdict(list)
    for member, run in members:
        point = without_repeats(member.point, sweep.spec.get("command"))
        settings[key := identity(point)] = point
        tried[key].append((member, run))
    total = len(repeats_of(sweep))
    is_repeated = total > 1 or len(tried) < len(members)
    return [Candidate(settings[key], same, max(total, len(same)), is_repeated) for key, same in tried.items()]


def ranked(sweep: SweepRow, members: Sequence[Member]) -> list[Candidate]:
    """The best first."""
    return sorted(candidates(sweep, members), key=lambda each: each.order)


def best_run(ranking: Sequence[Candidate]) -> RunRow | None:
    """The best run of the best setting."""
    return ranking[0].runs[0][1] if ranking and ranking[0].runs else None
