"""How an attempt ended, as its supervisor recorded it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Literal

from stoker.runtime.files import is_there, read_json, require_format, write_json
from stoker.runtime.folders import RUN_FORMAT, AttemptFolder

Cause = Literal[
    "exited",  # by itself, or by a signal from elsewhere
    "not_begun",  # it was stopped before or during its setup
    "terminated",  # by a cancel that it was not listening for
    "stopped",  # by the signal for a command that saves by itself, which can go on
    "killed",  # it did not stop within the grace period
    "hung",
    "hung_up",  # a shell lost its user
    "out_of_memory",
    "memory_limit",  # it held more than resources.memory
    "setup_failed",
    "cannot_start",
    "gpu_unusable",  # by the torch that a command loaded
    "interrupted",  # the machine shut down or restarted
    "lost",  # the supervisor died
    "machine_left",  # the cluster lost its machine
    "superseded",  # the server gave it up, for what happened on another machine or to the link
    "deleted",  # its folder was, while it ran
    "never_launched",  # the server died between deciding and launching
]


@dataclass(frozen=True)
class Exit:
    cause: Cause
    time: float
    # An exit status, or minus the number of a signal.
    code: int | None = None
    detail: str = ""
    # The one that failed first, where there were several.
    rank: int | None = None
    # How long it ran, by its supervisor's monotonic clock.
    seconds: float | None = None

    def write(self, attempt: AttemptFolder) -> None:
        # Only what is known, so that a run from outside the queue can still be pushed to an older server.
        known = {key: value for key, value in asdict(self).items() if value is not None}
        write_json(attempt.exit_file, {"format": RUN_FORMAT, **known})

    @staticmethod
    def read(attempt: AttemptFolder) -> Exit | None:
        if not is_there(attempt.exit_file):
            return None
        stored = read_json(attempt.exit_file)
        require_format(stored.pop("format"), RUN_FORMAT, attempt.exit_file)
        return Exit(**stored)
