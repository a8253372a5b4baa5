"""Tells `policy` what is waiting and running, and carries out its decision."""

import json
import socket
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Integer, literal_column, select

from stoker.control import attempts, disk_guard, jobs, precedence, stop_requests
from stoker.control.edit import Edit
from stoker.launch.launcher import MachineState
from stoker.launch.shell.link import has_keeper
from stoker.policy.fairness import HALF_LIFE
from stoker.policy.queue import Gpu, Machine, Request, Running, Start, Wait, Waiting, accrue, decide
from stoker.policy.retry import HUNG_UP, may_interrupt
from stoker.runtime.errors import StokerError
from stoker.spec.resolved import ResolvedSpec
from stoker.spec.units import parse_bytes
from stoker.store.tables import AttemptRow, DatasetRow, DrainRow, JobRow, RunRow
from stoker.store.usage import attempts_since

# A long line moves as a whole, and nobody watches its far end live.
_PLACES_PUBLISHED = 200
_STRAY = "Waiting for an earlier attempt, which the database had lost, to end."
# The order of submission, which setting the clock does not change.
_ARRIVAL = literal_column("runs.rowid", Integer)


@dataclass(frozen=True)
class _Terms:
    """What the queue needs of a spec. It is kept, since a long line is looked at again and again."""

    request: Request
    time_limit: float | None
    after: str | None
    network: str | None


def request_of(spec: ResolvedSpec, cpus_before: int | None = None) -> Request:
    asked = spec.resources
    gpus = tuple(asked.gpus) if isinstance(asked.gpus, list) else asked.gpus or 0
    # A resumed run keeps its thread count, without which it would not be exact.
    cpus = asked.cpus or (1 if spec.command and not spec.parallel else cpus_before)
    memory = parse_bytes(asked.memory) or 0
    return Request(gpus, parse_bytes(asked.gpu_memory), cpus, asked.machine, asked.machines or 1, memory=memory)


def as_machines(states: Sequence[MachineState], drained: set[str]) -> list[Machine]:
    return [
        Machine(
            state.name,
            state.readings.cores,
            tuple(
                Gpu(
                    uuid,
                    gpu.index,
                    gpu.memory_total,
                    foreign=uuid in state.foreign,
                    lost=gpu.lost,
                    drained=uuid in drained or gpu.parent in drained,
                    hung=gpu.hung,
                    doubtful=uuid in state.doubtful,
                    late=gpu.late,
                    model=gpu.name,
                    is_instance=bool(gpu.parent),
                )
                for uuid, gpu in state.gpus.devices.items()
            ),
            state.name in drained,
            state.gpus.fault,
            state.readings.memory_total,
        )
        for state in states
    ]


class Scheduler:
    def __init__(self) -> None:
        # Kept in memory, since it is worked out anew from the database at every change.
        self.waits: Mapping[str, Wait] = {}
        self._terms: dict[tuple[str, int], _Terms] = {}
        self._networks_tried: set[str] = set()
        self._usage: dict[str, float] = {}
        self._running: list[Running] = []
        self._accrued_at: float | None = None

    def schedule(self, edit: Edit, hold: str | None, strays: Collection[str]) -> None:
        """`strays` are runs that have a live attempt which the database does not know of."""
        uptime = edit.moment.uptime
        if self._accrued_at is None:
            self._usage = _past_usage(edit)
        self._usage = accrue(self._usage, self._running, uptime - (self._accrued_at or uptime))
        self._accrued_at = uptime
        machines = _machines(edit)
        _withdraw_deserted_shells(edit)
        waiting, terms = self._waiting(edit, hold, machines)
        waiting = [replace(run, held=_STRAY) if run.id in strays else run for run in waiting]
        decision = decide(machines, waiting, self._holding(edit), self._usage, edit.now)
        for preemption in decision.preemptions:
            stop_requests.request(edit, edit.session.get_one(RunRow, preemption.run), "preempt")
        for start in decision.starts:
            attempts.begin(edit, edit.session.get_one(RunRow, start.run), start)
        for run in waiting:
            if run.id in decision.waits and run.held is None:
                self._try_network(edit, run, terms[run.id])
        self._running = self._holding(edit)
        moved = (run_id for run_id, wait in decision.waits.items() if wait != self.waits.get(run_id))
        edit.changes.update(("run", run_id) for run_id, _ in zip(moved, range(_PLACES_PUBLISHED), strict=False))
        self.waits = decision.waits

    def spare_gpu(self, edit: Edit, job: JobRow) -> Start | None:
        """One that is free and that no waiting run would get or is kept for, on this machine, which has the inputs."""
        machines = _machines(edit)
        if not any(machine.gpus for machine in machines):
            return None
        waiting, _ = self._waiting(edit, None, machines)
        last = min((run.priority for run in waiting), default=0) - 1
        asking = Waiting(job.id, job.user, Request(gpus=1, machine=socket.gethostname()), 0, last)
        starts = decide(machines, [*waiting, asking], self._holding(edit), self._usage, edit.now).starts
        return next((start for start in starts if start.run == job.id), None)

    def check_ended(self, edit: Edit, job: JobRow) -> None:
        run = edit.session.get(RunRow, job.run)
        if job.state == "failed" and run and run.state == "queued" and not run.attempts and jobs.was_refused(edit, job):
            self._networks_tried.discard(_terms_of(run, []).network or "")
            edit.move(run, "failed", job.reason)

    def _try_network(self, edit: Edit, run: Waiting, terms: _Terms) -> None:
        """A network that cannot take one batch should not find that out at the end of a long wait."""
        if terms.network and terms.network not in self._networks_tried:
            self._networks_tried.add(terms.network)
            jobs.add(edit, "check", {"run": run.id}, user=run.user, run=run.id)

    def _waiting(
        self, edit: Edit, hold: str | None, machines: Sequence[Machine]
    ) -> tuple[list[Waiting], dict[str, _Terms]]:
        importing = {
            row.id: row.name for row in edit.session.scalars(select(DatasetRow).where(DatasetRow.job.is_not(None)))
        }
        columns = (RunRow.id, RunRow.attempts, RunRow.user, _ARRIVAL, RunRow.priority, RunRow.kind)
        query = select(*columns, RunRow.dataset, RunRow.seconds_run, RunRow.room_needed).where(RunRow.state == "queued")
        known, self._terms = self._terms, {}
        waiting = []
        for run_id, attempt, user, arrival, priority, kind, dataset, spent, room in edit.session.execute(query).all():
            terms = known.get((run_id, attempt)) or _terms_of(edit.session.get_one(RunRow, run_id), machines)
            self._terms[run_id, attempt] = terms
            held = hold or (f"Waiting for {importing[dataset]} to be imported." if dataset in importing else None)
            held = held or disk_guard.shortage(edit.home, room)
            if terms.after and not attempt:
                try:
                    held = precedence.wait_of(edit, run_id, terms.after) or held
                except StokerError as error:
                    edit.move(edit.session.get_one(RunRow, run_id), "failed", str(error))
                    continue
            time_left = terms.time_limit and max(0.0, terms.time_limit - spent)
            # Only a promise that is sure to be kept: a script may save and yet never ask should_stop().
            yields = kind != "command"
            waiting.append(Waiting(run_id, user, terms.request, arrival, priority, time_left, yields, held))
        return waiting, {run_id: terms for (run_id, _), terms in self._terms.items()}

    def _holding(self, edit: Edit) -> list[Running]:
        runs = (_running(edit, run, attempt) for run, attempt in edit.running() if attempt.machine)
        # Jobs take no cores from runs.
        of_jobs = [
            Running(job.id, job.user, job.machine or "", tuple(job.gpus), cpus=0) for job in jobs.on_gpus(edit.session)
        ]
        return [*(part for run in runs for part in _parts(run)), *of_jobs]


def _machines(edit: Edit) -> list[Machine]:
    return as_machines(edit.launcher.machines(), set(edit.session.scalars(select(DrainRow.target))))


def _withdraw_deserted_shells(edit: Edit) -> None:
    for run in edit.session.scalars(select(RunRow).where(RunRow.state == "queued", RunRow.shell)).all():
        if not has_keeper(run.id):
            edit.move(run, "cancelled", HUNG_UP)


def _past_usage(edit: Edit) -> dict[str, float]:
    """Worked out from the attempts, so that a restart does not forget whose turn it is."""
    usage: Counter[str] = Counter()
    recent = attempts_since(edit.now - 8 * HALF_LIFE)
    for attempt in edit.session.execute(select(recent).where(recent.c.machine.is_not(None))):
        memory = parse_bytes(attempt.gpu_memory)
        held = Running(attempt.run, attempt.user, "", tuple(attempt.gpus), memory, attempt.cpus or 1, 0)
        ended = attempt.ended or edit.now
        usage.update(accrue(accrue({}, [held], ended - attempt.began), [], edit.now - ended))
    return dict(usage)


def _terms_of(run: RunRow, machines: Sequence[Machine]) -> _Terms:
    spec = run.resolved
    network = None
    if run.kind == "data" and not run.attempts:
        # Runs that differ only in rates and the like share one trial of their network, unless it is their own code.
        model = json.dumps(spec.model, sort_keys=True)
        network = f"{run.dataset} {model} {(run.sweep or run.id) if '.' in model else ''}"
    most_cores = max((machine.cores for machine in machines), default=1)
    # Its precision was chosen for that model, and another computes other bits.
    before = next((gpu.model for machine in machines for gpu in machine.gpus if gpu.uuid in run.gpus[:1]), None)
    request = replace(request_of(spec, run.cpus and min(run.cpus, most_cores)), model=before)
    return _Terms(request, spec.time_limit, spec.after, network)


def _parts(whole: Running) -> list[Running]:
    """A run that spans machines is a tenant of each."""
    names = whole.machine.split(attempts.BETWEEN_MACHINES)
    each = len(whole.gpus) // len(names)
    return [replace(whole, machine=name, gpus=whole.gpus[at * each : (at + 1) * each]) for at, name in enumerate(names)]


def _running(edit: Edit, run: RunRow, attempt: AttemptRow) -> Running:
    spec = run.resolved
    interruptible = may_interrupt(
        is_command=run.kind == "command",
        # One that handles its stop_signal saves when it is asked to.
        has_checkpoint=bool(run.checkpoint or spec.stop_signal),
        max_restarts=spec.max_restarts,
    )
    return Running(
        run.id,
        run.user,
        attempt.machine or "",
        tuple(run.gpus),
        parse_bytes(spec.resources.gpu_memory),
        run.cpus or 1,
        run.priority,
        deadline=spec.time_limit and attempt.began + spec.time_limit - run.seconds_run,
        preemptible=interruptible and stop_requests.listens(edit.home, run),
        unsaved=edit.now - (attempt.saved_at or attempt.began),
        stopping=stop_requests.is_stopping(edit.home, run, attempt),
        memory=parse_bytes(spec.resources.memory) or 0,
    )
