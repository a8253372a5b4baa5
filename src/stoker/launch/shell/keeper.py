"""The user's side of a shell: a fork of `stoker shell` that starts the program, and ends all that this has started.

It has a process group of its own, so it still does that after the command was killed or its terminal closed.
"""

import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from stoker.launch import processes
from stoker.launch.memory_limit import MemoryLimit
from stoker.launch.shell.link import Grant, receive, send
from stoker.launch.supervisor import children
from stoker.launch.supervisor.environment import THREAD_COUNTS
from stoker.launch.supervisor.gpu_guard.guard import shell_variables
from stoker.runtime.exits import Cause, Exit
from stoker.runtime.variables import SHELL_THREADS_VARIABLE, SHELL_VARIABLE

_POLL_SECONDS = 0.1
_GREETING_SECONDS = 2
# Before the time limit. A short one gets a single warning, half way.
_WARNINGS = (600, 60)
_ENDING_SIGNALS = {signal.SIGTERM, signal.SIGHUP, signal.SIGINT}


class Keeper:
    def __init__(self, run_id: str, key: str, command: socket.socket) -> None:
        """`command` leads to the process that the user started, which closes it to ask for the end."""
        self._run_id, self._key, self._command = run_id, key, command
        self._foreground = os.getpgrp()
        os.setpgid(0, 0)
        # With SIGTTOU blocked, it can write to the terminal from the background.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGTTOU, *_ENDING_SIGNALS])
        processes.adopt_orphans()

    def keep(self, listener: socket.socket, arguments: Sequence[str], *, is_prompt: bool) -> None:
        """Tells the command when it listens, when the hardware is granted, and how the program ended."""
        # Here, and not before the fork, so that the holder learns this process's pid.
        listener.listen()
        send(self._command, True)
        if not (granted := self._await_grant(listener)):
            return
        holder, grant = granted
        send(self._command, asdict(grant))
        # The command answers once it has done with the terminal.
        if holder in select.select([holder, self._command], [], [])[0] or not receive(self._command):
            ending = Exit("hung_up", time.time())
        else:
            ending = self._run(arguments, grant, holder, is_prompt=is_prompt)
        # A prompt leaves with the status of whatever was typed last, which is no failure.
        send(holder, asdict(ending) | ({"code": 0} if is_prompt and (ending.code or 0) > 0 else {}))
        send(self._command, asdict(ending))

    def _await_grant(self, listener: socket.socket) -> tuple[socket.socket, Grant] | None:
        while self._command not in select.select([listener, self._command], [], [])[0]:
            caller = listener.accept()[0]
            caller.settimeout(_GREETING_SECONDS)
            if isinstance(said := receive(caller), dict) and said.get("key") == self._key:
                return caller, Grant(**said)
            caller.close()
        return None

    def _run(self, arguments: Sequence[str], grant: Grant, holder: socket.socket, *, is_prompt: bool) -> Exit:
        counts = () if "OMP_NUM_THREADS" in os.environ else (*THREAD_COUNTS, SHELL_THREADS_VARIABLE)
        threads = dict.fromkeys(counts, str(grant.threads))
        try:
            program = subprocess.Popen(
                arguments,
                env={**threads, **os.environ, **shell_variables(grant.gpus, os.environ), SHELL_VARIABLE: self._run_id},
                # As for any command that the user types, such as one with <(...).
                close_fds=False,
                process_group=self._foreground,
                preexec_fn=partial(children.prepare, os.getpid()),
            )
        except OSError as error:
            return Exit("cannot_start", time.time(), 127, f"{arguments[0]}: {error.strerror}")
        memory, deadline = MemoryLimit(grant.memory_limit), time.monotonic() + (grant.time_limit or math.inf)
        warnings = _warnings(grant.time_limit)
        cause: Cause | None = None
        kill_at = math.inf
        while (code := children.collect(_POLL_SECONDS).get(program.pid)) is None:
            if warnings and deadline - time.monotonic() <= warnings[0]:
                _say(f"this shell reaches its time_limit in {_in_words(warnings.pop(0))}, and will then be ended.")
            if memory.breach:
                cause, kill_at = "memory_limit", 0
            elif not cause and (cause := self._stop(holder)):
                kill_at = time.monotonic() + (grant.stop_grace or math.inf)
                # A prompt ignores SIGTERM, and saves its history on SIGHUP.
                for number in (signal.SIGHUP if is_prompt else signal.SIGTERM, signal.SIGCONT):
                    children.signal_all(number)
            if time.monotonic() >= kill_at:
                children.signal_all(signal.SIGKILL)
        # A hang-up may reach the program first.
        cause = cause or ("hung_up" if code == -signal.SIGHUP else "exited")
        children.end_all()
        return Exit(cause, time.time(), code, memory.breach or "")

    def _stop(self, holder: socket.socket) -> Cause | None:
        closed = select.select([holder, self._command], [], [], 0)[0]
        if self._command in closed or signal.sigpending() & _ENDING_SIGNALS:
            return "hung_up"
        return "terminated" if closed else None


def _warnings(time_limit: float | None) -> list[float]:
    if not time_limit:
        return []
    return [lead for lead in _WARNINGS if lead <= time_limit / 2] or [time_limit / 2]


def _in_words(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds > 90 else f"{seconds:.2g} seconds"


def _say(message: str) -> None:
    # A full-screen program may have turned the terminal's own carriage returns off.
    with suppress(OSError):
        print(f"\r\nstoker: {message}\a\r", file=sys.stderr, flush=True)
