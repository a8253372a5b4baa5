"""`python -m stoker.launch.shell.holder ATTEMPT`: a shell's supervisor, whose attempt lasts while the keeper does."""

import math
import select
import signal
import socket
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

from stoker.launch import processes
from stoker.launch.plan import Plan
from stoker.launch.secret_store import Secrets
from stoker.launch.shell.link import Grant, address_of, listener_pid, new_socket, receive, send
from stoker.launch.supervisor.sampler import Sampler
from stoker.runtime.exits import Exit
from stoker.runtime.folders import AttemptFolder, Flag

_POLL_SECONDS = 0.2
# Past stop_grace, after which a keeper that has been stopped by a signal no longer keeps the hardware.
_PATIENCE_SECONDS = 15


def hold(attempt: AttemptFolder, plan: Plan) -> Exit:
    with new_socket() as link:
        if link.connect_ex(address_of(attempt.run.id)):
            return Exit("hung_up", time.time())
        key = Secrets(Path(plan.secrets[0])).read()["key"]
        send(
            link, asdict(Grant(key, plan.cuda_names, plan.threads, plan.time_limit, plan.memory_limit, plan.stop_grace))
        )
        sampler = Sampler(attempt, plan, keeper := listener_pid(link))
        sampler.start("running", [keeper])
        report = receive(link) if _await_end(attempt, link, plan.stop_grace or math.inf) else None
    sampler.stop()
    if report:
        return Exit(**report)
    # As far as the server's user may. Whatever is left on a GPU keeps other runs off it, as any program would.
    for process in processes.remembered(attempt):
        process.send(signal.SIGKILL)
    return Exit("hung_up", time.time())


def _await_end(attempt: AttemptFolder, link: socket.socket, grace: float) -> bool:
    """False if the keeper does not answer a stop."""
    asked_at = math.inf
    while not select.select([link], [], [], _POLL_SECONDS)[0]:
        if attempt.has(Flag.CANCEL, Flag.SUPERSEDED, Flag.DISOWNED) or not attempt.launch_file.exists():
            asked_at = min(asked_at, time.monotonic())
            link.shutdown(socket.SHUT_WR)
        if time.monotonic() - asked_at > grace + _PATIENCE_SECONDS:
            return False
    return True


def main() -> None:
    attempt, began = AttemptFolder(Path(sys.argv[1])), time.monotonic()
    # From here on the attempt counts as begun, and is never launched again.
    processes.remember(attempt, [])
    replace(hold(attempt, Plan.read(attempt)), seconds=time.monotonic() - began).write(attempt)


if __name__ == "__main__":
    main()
