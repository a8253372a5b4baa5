"""One machine during a decision: what it can offer a run, and what it has given away so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from stoker.policy.fit import Claim, Need
from stoker.policy.model import Machine, Running, Waiting


class Kind(IntEnum):
    """Best first."""

    START = 0
    PROMISE = 1
    """There is room once some runs have stopped, which they may first have to be asked to do."""
    CLAIM = 2


@dataclass(frozen=True, slots=True)
class Offer:
    kind: Kind
    cost: tuple[float, ...]
    """Orders offers of one kind."""
    gpus: tuple[str, ...]
    cpus: int
    victims: tuple[Running, ...] = ()
    ready: float = math.inf
    model: str | None = None
    """Of an offer to start: that of its GPUs, if they are alike."""


class Node:
    def __init__(self, machine: Machine, running: Sequence[Running]) -> None:
        self.machine = machine
        self.tenants = list(running)
        """All that hold something here or have been promised it."""
        self.staying = [run for run in running if not run.stopping]
        self.leaving = [run for run in running if run.stopping]
        self.claims: list[Claim] = []
        # Thousands of runs ask the same few questions, and the answers stand until an offer is accepted.
        self.start = cache(self._start)
        self.later = cache(self._later)

    def accept(self, run: Waiting, offer: Offer, now: float) -> None:
        self.start.cache_clear()
        self.later.cache_clear()
        if offer.kind is Kind.CLAIM:
            self.claims.append(Claim(run, offer.gpus, offer.cpus, offer.ready))
            return
        deadline = None if run.time_limit is None else now + run.time_limit
        holding = (offer.gpus, run.request.gpu_memory, offer.cpus)
        tenant = Running(
            run.id, run.user, self.machine.name, *holding, run.priority, deadline, memory=run.request.memory
        )
        for victim in offer.victims:
            self.staying.remove(victim)
            self.leaving.append(victim)
        self.staying.append(tenant)
        self.tenants.append(tenant)

    def _start(self, need: Need, claims: Sequence[Claim]) -> Offer | None:
        """An offer to start now, for a run that must respect `claims`."""
        room = need.room(self.tenants, claims)
        if room is None:
            return None
        gpus = need.pick(room.gpus)
        if not gpus:
            return Offer(Kind.START, (-room.cpus, len(self.machine.gpus)), gpus, room.cpus)
        # The tightest fit keeps whole GPUs and whole machines for the runs that need them.
        shares = any(gpus[0] in run.gpus for run in self.tenants)
        model = need.model_of(gpus)
        cost = (model is None, need.request.model not in (None, model), not shares, len(room.gpus))
        return Offer(Kind.START, cost, gpus, room.cpus, model=model)

    def _later(self, need: Need, priority: int, claims: Sequence[Claim]) -> Offer | None:
        """The best that it can do for a run that cannot start now."""
        firm: list[Running] = []
        yielding: list[Running] = []
        for run in self.staying:
            # A GPU run preempted for its cores would start again at once, so kinds preempt only their own.
            yields = run.preemptible and run.priority < priority and bool(run.gpus) == bool(need.gpus)
            (yielding if yields else firm).append(run)
        if need.room(firm, claims):
            return self._promise(need, firm, yielding, claims)
        return self._claim(need, firm)

    def _promise(self, need: Need, firm: list[Running], yielding: list[Running], claims: Sequence[Claim]) -> Offer:
        """Start from every run that may be preempted, and spare each that can be spared, the dearest first."""
        spared, victims = firm, []
        room = need.room(spared, claims)
        for run in sorted(yielding, key=lambda run: (run.unsaved, run.priority, run.id), reverse=True):
            if smaller := need.room([*spared, run], claims):
                spared, room = [*spared, run], smaller
            else:
                victims.append(run)
        assert room is not None
        cost = (sum(run.unsaved for run in victims), len(victims))
        return Offer(Kind.PROMISE, cost, need.pick(room.gpus), room.cpus, tuple(victims))

    def _claim(self, need: Need, firm: list[Running]) -> Offer | None:
        """Keep what will be free soonest. None when nothing of that could go to a later run anyway."""
        closed = {uuid for run in firm if not run.gpu_memory for uuid in run.gpus}
        closed.update(uuid for claim in self.claims for uuid in claim.gpus)
        held = sum(run.cpus for run in firm)
        is_full = all(gpu.uuid in closed for gpu in need.gpus) if need.gpus else held >= self.machine.cores
        if is_full and not need.lacks_memory(firm, ()):
            return None
        for ready in sorted({_end(run) for run in firm}):
            if room := need.room([run for run in firm if _end(run) > ready], self.claims):
                break
        else:
            return None
        if not need.gpus:
            return Offer(Kind.CLAIM, (ready, held - self.machine.cores), (), need.contested_cpus, ready=ready)
        busy = [uuid for run in firm for uuid in run.gpus]
        gpus = need.pick(sorted(room.gpus, key=lambda uuid: (uuid in closed, busy.count(uuid))))
        return Offer(Kind.CLAIM, (ready, sum(map(busy.count, gpus))), gpus, need.contested_cpus, ready=ready)


def _end(run: Running) -> float:
    return math.inf if run.deadline is None else run.deadline
