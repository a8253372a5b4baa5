"""What the queue is told, and what it answers. Times are seconds on one clock, and memory is bytes."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Gpu:
    uuid: str
    index: int
    memory: int | None = None
    """A GPU of unknown size is never shared."""
    foreign: bool = False
    """Another program, or another server, is using it."""
    lost: bool = False
    drained: bool = False
    hung: bool = False
    doubtful: bool = False
    """What makes it `foreign` is only idle memory, which may be a desktop's. A run that names it may have it."""
    late: bool = False
    """It is slow to answer, and may be about to hang."""
    model: str | None = None
    is_instance: bool = False
    """It is one MIG instance of the GPU at `index`."""

    def usable_by(self, request: "Request") -> bool:
        is_overruled = self.doubtful and not isinstance(request.gpus, int)
        return not ((self.foreign and not is_overruled) or self.lost or self.hung or self.drained)


@dataclass(frozen=True, slots=True)
class Machine:
    name: str
    cores: int
    gpus: tuple[Gpu, ...] = ()
    drained: bool = False
    fault: str | None = None
    """Why it offers no GPU though it has some."""
    memory: int | None = None
    """Its RAM. Where that is unknown, any request fits."""


@dataclass(frozen=True, slots=True)
class Request:
    gpus: int | tuple[int | str, ...] = 0
    """A count, or the GPUs themselves as indices, UUIDs or unique prefixes of UUIDs."""
    gpu_memory: int | None = None
    """What it needs of each GPU, which it then shares. None takes whole GPUs."""
    cpus: int | None = 1
    """None leaves the number to the queue: its GPUs' share of the cores, or with no GPU the cores that are free."""
    machine: str | None = None
    machines: int = 1
    """It takes the GPUs and slots on each of this many."""
    model: str | None = None
    """The model of GPU that it ran on before, and gets again if one is free."""
    memory: int = 0
    """The RAM that it books on each machine."""

    @property
    def gpu_count(self) -> int:
        return self.gpus if isinstance(self.gpus, int) else len(self.gpus)


@dataclass(frozen=True, slots=True)
class Waiting:
    id: str
    user: str
    request: Request
    submitted: float
    priority: int = 0
    time_limit: float | None = None
    """The longest that it can run once started."""
    preemptible: bool = False
    """Such a run may use GPUs that are kept for a higher priority, since it gives them back on demand."""
    held: str | None = None
    """Why it may not start yet, as a sentence. A held run blocks nobody."""


@dataclass(frozen=True, slots=True)
class Running:
    id: str
    user: str
    machine: str
    gpus: tuple[str, ...] = ()
    gpu_memory: int | None = None
    cpus: int = 1
    priority: int = 0
    deadline: float | None = None
    """When its time limit ends it."""
    preemptible: bool = False
    unsaved: float = 0
    """Seconds of work since its last checkpoint."""
    stopping: bool = False
    """It has been asked to stop, for any reason, and still holds what it had."""
    memory: int = 0


@dataclass(frozen=True, slots=True)
class Start:
    run: str
    machine: str
    gpus: tuple[str, ...]
    cpus: int
    others: tuple[str, ...] = ()
    """The further machines of a run that spans several. `gpus` lists each one's in turn, and `cpus` is for each."""

    @property
    def machines(self) -> tuple[str, ...]:
        return self.machine, *self.others


@dataclass(frozen=True, slots=True)
class Preemption:
    run: str
    for_run: str


@dataclass(frozen=True, slots=True)
class Wait:
    place: int
    """Counted from 1. Runs that could not start even on idle machines come last."""
    reason: str


@dataclass(frozen=True, slots=True)
class Decision:
    starts: tuple[Start, ...]
    preemptions: tuple[Preemption, ...]
    waits: Mapping[str, Wait]
    """For every waiting run that does not start, by id."""
