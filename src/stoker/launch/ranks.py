"""The ranks of an attempt on one machine: what each is told, and what the end of one means for the rest."""

import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from stoker.launch.plan import Plan
from stoker.runtime.exits import Exit
from stoker.runtime.folders import AttemptFolder
from stoker.runtime.journal import Journal
from stoker.runtime.ranks import RankError

STORE_HOST = [sys.executable, "-P", "-m", "stoker.worker.rendezvous"]


def open_meeting_point() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=1024)


def rank_variables(attempt: AttemptFolder, plan: Plan, meeting_point: socket.socket | None) -> list[dict[str, str]]:
    """torchrun's variables, for each rank."""
    count = plan.ranks or 1
    shared: dict[str, object] = {
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), count),
        "GROUP_RANK": 0,
        "GROUP_WORLD_SIZE": 1,
        "ROLE_NAME": "default",
        "TORCHELASTIC_RUN_ID": attempt.run.id,
        "TORCHELASTIC_RESTART_COUNT": attempt.number - 1,
        # Both libraries would otherwise listen wherever the host's name leads.
        **{name: plan.environment.get(name, "lo") for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")},
    }
    if meeting_point:
        address, port = meeting_point.getsockname()
        shared |= {"MASTER_ADDR": address, "MASTER_PORT": port, "TORCHELASTIC_USE_AGENT_STORE": True}
    each = ({**shared, "RANK": rank, "ROLE_RANK": rank, "LOCAL_RANK": rank} for rank in range(count))
    return [{name: str(value) for name, value in variables.items()} for variables in each]


class Roll:
    """Which ranks have ended, and how."""

    def __init__(self, ranks: dict[int, int], *, elastic: bool = False) -> None:
        self._elastic = elastic
        self._size = len(ranks)
        # By pid.
        self._running = dict(ranks)
        self._failures: dict[int, int] = {}

    def note(self, ended: dict[int, int]) -> None:
        for pid, code in ended.items():
            if (rank := self._running.pop(pid, None)) is not None and code:
                self._failures[rank] = code

    @property
    def is_over(self) -> bool:
        if self._elastic:
            return 0 not in self._running.values() or self.suspects != {0}
        return bool(self._failures) or not self._running

    @property
    def suspects(self) -> set[int]:
        """The ranks whose failure would explain the attempt's. Elastic workers do so only when all have failed."""
        has_workers = len(self._failures.keys() - {0}) < self._size - 1
        return {0} if self._elastic and has_workers else set(range(self._size))

    @property
    def culprit(self) -> tuple[int | None, int]:
        """A rank and its status. One that a signal ended did not fail for want of another, so it comes first."""
        failures = [(rank, code) for rank, code in self._failures.items() if rank in self.suspects]
        return min(failures, key=lambda failure: failure[1] > 0, default=(None, 0))


def with_first_error(attempt: AttemptFolder, ending: Exit, suspects: Iterable[int]) -> Exit:
    """Put the error that began it all into the journal, which no rank is writing any more."""
    error = RankError.first(attempt, suspects)
    if error is None or ending.cause != "exited" or (ending.code or 0) <= 0:
        return ending
    with suppress(OSError):
        journal = Journal(attempt.journal)
        journal.event("error", message=error.message, retry=error.retry)
        journal.close()
    return replace(ending, rank=error.rank)
