"""Machines and their GPUs, in percent, bytes, degrees Celsius and watts. A reading that is not known is null."""

from typing import Literal

from typing_extensions import TypedDict

from stoker.api.runs import RunView

# The first of these that is true of a GPU.
GpuState = Literal["hung", "lost", "drained", "busy", "foreign", "free"]


class ProcessView(TypedDict):
    pid: int
    memory: int | None


class GpuJob(TypedDict):
    id: str
    kind: str
    user: str
    # The run whose model it uses.
    run: str | None
    done: int
    total: int | None


class GpuView(TypedDict):
    uuid: str
    index: int
    # Of a MIG instance: its number within the GPU at `index`.
    instance: int | None
    state: GpuState
    name: str | None
    utilization: float | None
    memory_used: int | None
    memory_total: int | None
    temperature: float | None
    power: float | None
    power_limit: float | None
    # Joules since the driver was loaded.
    energy: float | None
    throttling: list[str] | None
    processes: list[ProcessView] | None
    runs: list[str]
    # The evaluation or prediction that holds it.
    job: GpuJob | None
    # Another program, or another server, is using it.
    foreign: bool
    # The driver cannot reach it, which includes `hung`.
    lost: bool
    hung: bool
    # By itself or with its machine.
    drained: bool


class MachineView(TypedDict):
    name: str
    cores: int
    cpu_percent: float | None
    memory_used: int
    memory_total: int
    disk_free: int | None
    disk_total: int | None
    drained: bool
    gpus: list[GpuView]
    # Why readings are missing.
    gaps: list[str]
    # Why it offers no GPU though it has some.
    fault: str | None


class Overview(TypedDict):
    machines: list[MachineView]
    running: list[RunView]
    # The front of the line.
    queue: list[RunView]
    queued: int
    # Why nothing is being started, if so.
    hold: str | None


class Drain(TypedDict):
    """`target` is a machine's name, or a GPU's index or UUID."""

    target: str
    drained: bool


class Usage(TypedDict):
    mean: float
    peak: float


class HardwareWindow(TypedDict):
    """What a run used during a stretch of time: `run`, `epoch`, `validation`, `test`, or some `steps`."""

    name: str
    number: int | None
    first_step: int
    last_step: int
    began: float
    ended: float
    usage: dict[str, Usage]
