"""Everything that a supervisor needs to know, as a file in the attempt's folder."""

from dataclasses import asdict, dataclass, field
from typing import Self

from stoker.runtime.files import read_json, write_json
from stoker.runtime.folders import AttemptFolder


@dataclass(frozen=True)
class Plan:
    arguments: list[str]
    folder: str
    # On top of what it inherits, which is never written down.
    environment: dict[str, str] = field(default_factory=dict)
    # The groups of the launcher's variables that it needs, beside the account's. None, for an import, takes all.
    inherits: list[str] | None = None
    # The files that hold its secrets. A later one wins.
    secrets: list[str] = field(default_factory=list)
    setup: list[str] | None = None
    # The submitter's paths that are written in place.
    share: list[str] = field(default_factory=list)
    gpus: list[str] = field(default_factory=list)
    # The same for CUDA_VISIBLE_DEVICES, which the machine's launcher works out. None on a machine with no GPU.
    cuda_names: list[str] | None = None
    # None starts the program once, and tells it nothing of ranks.
    ranks: int | None = None
    # The attempt lasts as long as rank 0 and any one other rank do.
    elastic: bool = False
    # For each rank.
    threads: int | None = None
    # Put `stoker.init` on the path of an environment that may not have it.
    lend_stoker: bool = False
    # Stoker's own worker will answer a stop as soon as it is up, so it is waited for from the start.
    will_listen: bool = False
    stop_grace: float | None = 30
    # Of a command that saves by itself, as in its spec.
    resume_args: list[str] | None = None
    checkpoints: str | None = None
    stop_signal: str | None = None
    hang_timeout: float | None = None
    sample_hardware: bool = True
    # In bytes, for all its processes on one machine.
    memory_limit: int | None = None
    # Its user starts the program, and is warned of the time limit.
    is_shell: bool = False
    time_limit: float | None = None
    # Within `folder`: where the program writes event files.
    tensorboard: str | None = None
    # Where the queue has placed it. The workers are divided evenly among them.
    machines: list[str] = field(default_factory=list)
    # By which ranks reach this machine.
    address: str = "127.0.0.1"
    interface: str = "lo"

    @property
    def spans(self) -> bool:
        return len(self.machines) > 1

    def ranks_on(self, part: int) -> range:
        each = ((self.ranks or 1) - self.elastic) // max(1, len(self.machines))
        return range(part and self.elastic + part * each, self.elastic + (part + 1) * each)

    def write(self, attempt: AttemptFolder) -> None:
        write_json(attempt.launch_file, asdict(self))

    @classmethod
    def read(cls, attempt: AttemptFolder) -> Self:
        return cls(**read_json(attempt.launch_file))
