"""The machines, who is on them and who waits."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from stoker.api.machines import GpuJob, GpuState, GpuView, MachineView, Overview
from stoker.control.control import Control
from stoker.control.jobs import on_gpus
from stoker.hardware.samples import GpuReading
from stoker.launch.launcher import MachineState
from stoker.server.runs.views import run_view
from stoker.store.tables import DrainRow, RunRow

_FRONT_OF_LINE = 50


def overview(control: Control, session: Session) -> Overview:
    running = session.scalars(select(RunRow).where(RunRow.state == "running").order_by(RunRow.created)).all()
    waits = control.scheduler.waits
    front = [run_id for run_id, wait in waits.items() if wait.place <= _FRONT_OF_LINE]
    queue = session.scalars(select(RunRow).where(RunRow.id.in_(front), RunRow.state == "queued")).all()
    drained = set(session.scalars(select(DrainRow.target)))
    holders: dict[str, list[str]] = {}
    for run in running:
        for uuid in run.gpus:
            holders.setdefault(uuid, []).append(run.id)
    jobs: dict[str, GpuJob] = {
        uuid: {"id": job.id, "kind": job.kind, "user": job.user, "run": job.run, "done": job.done, "total": job.total}
        for job in on_gpus(session)
        for uuid in job.gpus
    }
    return {
        "machines": [_machine_view(state, holders, jobs, drained) for state in control.machines()],
        "running": [run_view(control, run) for run in running],
        "queue": [run_view(control, run) for run in sorted(queue, key=lambda run: waits[run.id].place)],
        "queued": session.scalar(select(func.count()).where(RunRow.state == "queued")) or 0,
        "hold": control.disk.hold,
    }


def _machine_view(
    state: MachineState, holders: dict[str, list[str]], jobs: dict[str, GpuJob], drained: set[str]
) -> MachineView:
    gpus = state.gpus.devices.items()
    return {
        "name": state.name,
        "cores": state.readings.cores,
        "cpu_percent": state.readings.cpu_percent,
        "memory_used": state.readings.memory_used,
        "memory_total": state.readings.memory_total,
        "disk_free": state.readings.disk_free,
        "disk_total": state.readings.disk_total,
        "drained": state.name in drained,
        "gpus": [
            _gpu_view(
                gpu,
                holders.get(uuid, []),
                jobs.get(uuid),
                uuid in state.foreign,
                bool({uuid, gpu.parent, state.name} & drained),
            )
            for uuid, gpu in gpus
        ],
        "gaps": list(state.gpus.gaps),
        "fault": state.gpus.fault,
    }


def _gpu_view(gpu: GpuReading, runs: list[str], job: GpuJob | None, foreign: bool, drained: bool) -> GpuView:
    states: dict[GpuState, object] = {
        "hung": gpu.hung,
        "lost": gpu.lost,
        "drained": drained,
        "busy": runs or job,
        "foreign": foreign,
    }
    return {
        "uuid": gpu.uuid,
        "index": gpu.index,
        "instance": gpu.instance if gpu.parent else None,
        "state": next((state for state, holds in states.items() if holds), "free"),
        "name": gpu.name,
        "utilization": gpu.utilization,
        "memory_used": gpu.memory_used,
        "memory_total": gpu.memory_total,
        "temperature": gpu.temperature,
        "power": gpu.power,
        "power_limit": gpu.power_limit,
        "energy": gpu.energy,
        "throttling": None if gpu.throttling is None else list(gpu.throttling),
        "processes": None
        if gpu.processes is None
        else [{"pid": each.pid, "memory": each.memory} for each in gpu.processes],
        "runs": runs,
        "job": job,
        "foreign": foreign,
        "lost": gpu.unreachable,
        "hung": gpu.hung,
        "drained": drained,
    }
