"""`python -m stoker.launch.supervisor ATTEMPT [PART]`: starts the programs, passes on stops, records the end.

It outlives the server, holds no torch, and says that the attempt has ended only when its last process is gone.
"""

import gc

if __name__ == "__main__":
    # Imports make many objects and no garbage. `main` turns it on again.
    gc.disable()

import errno
import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.launch import processes
from stoker.launch.capture.capture import Capture
from stoker.launch.memory_limit import MemoryLimit
from stoker.launch.plan import Plan
from stoker.launch.supervisor import children
from stoker.launch.supervisor.environment import environment_for
from stoker.launch.supervisor.gpu_guard.guard import DURING_SETUP, GpuGuard
from stoker.launch.supervisor.output import Relay
from stoker.launch.supervisor.provenance import ProvenanceRecorder
from stoker.launch.supervisor.ranks import STORE_HOST, Roll, rank_variables, with_first_error
from stoker.launch.supervisor.sampler import Sampler
from stoker.launch.supervisor.saves import SaveWatch
from stoker.launch.workspace.workspace import Workspace
from stoker.runtime import disk
from stoker.runtime.errors import StokerError
from stoker.runtime.exits import Cause, Exit
from stoker.runtime.files import is_disk_full, is_there, read_json, size_now, write_json
from stoker.runtime.folders import AttemptFolder, Flag
from stoker.runtime.redaction import secret_texts

if TYPE_CHECKING:
    from stoker.launch.supervisor.self_saving.script import SelfSavingScript

_POLL_SECONDS = 0.1
# While a program runs. Its end is heard of at once, so this only delays a signal to it.
_WATCH_SECONDS = 0.5
_STACK_DUMP_SECONDS = 2.0
_MOST_RANKS = 256
# The kernel counts its kills for the whole machine, so only one shortly before the end is taken to be this program's.
_OOM_SECONDS = 30.0
_DISOWNED = "It was ended because the server's database was deleted or replaced."
_STAYED_SUSPENDED = "It was stopped by a signal such as SIGSTOP, and did not go on within hang_timeout."


class Supervisor:
    def __init__(self, attempt: AttemptFolder) -> None:
        self.attempt = attempt
        self.plan = Plan.read(attempt)
        self.environment = environment_for(attempt, self.plan)
        self.sampler = Sampler(attempt, self.plan)
        self.guard = GpuGuard(attempt, self.plan)
        self.memory = MemoryLimit(self.plan.memory_limit)
        self.output = Relay(attempt.path, secret_texts(self.environment))
        # Set when the supervisor itself ends the program.
        self.cause: Cause | None = None
        self.detail = ""
        # Kept, or subprocess would collect their statuses before this does.
        self.started: list[subprocess.Popen[bytes]] = []
        self.is_interrupted = False
        self.stop_stage: str | None = None
        self.kill_at: float | None = None
        self.save: SaveWatch | None = None
        self.script: SelfSavingScript | None = None
        self.capture: Capture | None = None
        self.suspended: list[int] = []
        self.oom_kills, self.oom_at = processes.oom_kills(), -math.inf
        self.launch_inode = attempt.launch_file.stat().st_ino
        self.activity: list[int] = []
        self.active_at = time.monotonic()

    def supervise(self) -> Exit:
        try:
            self.workspace = Workspace(self.attempt, self.plan)
            self.environment = self.workspace.environment(self.environment)
        except OSError as error:
            if is_disk_full(error):
                self.attempt.flag(Flag.DISK_FULL).touch()
            return Exit("cannot_start", time.time(), detail=f"Its files could not be laid out: {error}.")
        except StokerError as error:
            return Exit("cannot_start", time.time(), detail=str(error))
        with closing(self.workspace):
            return self._set_up_and_run()

    def _set_up_and_run(self) -> Exit:
        if self.plan.setup:
            ending = self._run(self.plan.setup, "setup")
            if ending.cause == "exited" and ending.code:
                return Exit("setup_failed", ending.time, ending.code)
            if ending.cause != "exited":
                return ending
        return self._run(self.plan.arguments, "starting")

    def _run(self, arguments: list[str], phase: str) -> Exit:
        has_ranks = bool(self.plan.ranks) and phase != "setup"
        if has_ranks and self.attempt.part and not self.plan.will_listen:
            self._await_rendezvous()
        if self.attempt.has(Flag.SUPERSEDED):
            return self._ending("superseded")
        if self._asked_to_stop():
            return self._ending("not_begun")
        provenance = None if phase == "setup" else ProvenanceRecorder(self.attempt, self.plan, self.sampler.journal)
        if phase != "setup" and (self.plan.resume_args or self.plan.checkpoints or self.plan.stop_signal):
            from stoker.launch.supervisor.self_saving.script import SelfSavingScript

            self.script = SelfSavingScript(
                self.attempt, self.plan, self.workspace, self.sampler.journal, self.environment
            )
            try:
                arguments = self.script.prepare()
            except (OSError, StokerError) as error:
                if is_disk_full(error):
                    self.attempt.flag(Flag.DISK_FULL).touch()
                return Exit("cannot_start", time.time(), detail=f"Its checkpoint could not be put in place: {error}.")
        if phase != "setup" and self.plan.lend_stoker and not self.attempt.part:
            self._begin_capture()
        try:
            ranks = (
                self._start_ranks(arguments)
                if has_ranks
                else {self._start(arguments, DURING_SETUP if phase == "setup" else {}): 0}
            )
        except OSError as error:
            children.end_all()
            return Exit("cannot_start", time.time(), detail=f"{error.filename or arguments[0]}: {error.strerror}")
        self.sampler.start(phase, list(ranks))
        roll = Roll(ranks, elastic=self.plan.elastic and has_ranks, size=self.plan.ranks)
        while True:
            is_urgent = self.kill_at or self._is_signalled or (self.script and not self.script.can_stop)
            roll.note(children.collect(_POLL_SECONDS if is_urgent else _WATCH_SECONDS))
            self._note_oom_kills()
            if self._is_deleted():
                children.end_all()
                self.sampler.stop()
                return self._ending("deleted")
            # A launcher may die of the signal while the script beneath it saves.
            is_over = self.script.is_over(roll.is_over) if self.script and self._is_signalled else roll.is_over
            if is_over or self.guard.has_refused:
                break
            if self.memory.breach:
                self.cause, self.detail, self.kill_at = "memory_limit", self.memory.breach, time.monotonic()
            if provenance:
                provenance.update()
                self.guard.search(self.sampler.pids)
            self._tell_of_suspension()
            self._pass_on_stop(is_setup=phase == "setup")
            self._end_hang()
            if self.capture:
                self.capture.read()
            if self.attempt.has(Flag.SUPERSEDED):
                self.cause, self.kill_at = "superseded", time.monotonic()
            self._kill_if_overdue()
        rank, code = roll.culprit
        if self.cause == "hung" and len(ranks) > 1:
            # The other ranks may still be printing their stacks.
            time.sleep(children.TIDY_SECONDS)
        children.end_all()
        self.sampler.stop()
        if provenance:
            provenance.update()
        if self.script:
            cause, detail = self.script.finish(code, is_ended=bool(self.cause), is_interrupted=self.is_interrupted)
            if cause == "stopped":
                return Exit(cause, time.time(), 0, _DISOWNED if self.attempt.has(Flag.DISOWNED) else "")
            self.cause, self.detail = self.cause or cause, self.detail or detail
        if self.guard.has_refused:
            self.cause, self.detail, code = "gpu_unusable", self.guard.reason(), 1
            with suppress(OSError):
                print(f"stoker: {self.detail}", flush=True)
        if code in (-signal.SIGKILL, 128 + signal.SIGKILL) and time.monotonic() - self.oom_at < _OOM_SECONDS:
            self.cause = self.cause or "out_of_memory"
        if code and disk.is_full(self.attempt.path):
            self.attempt.flag(Flag.DISK_FULL).touch()
        ending = self._ending(self.cause or "exited", code)
        if has_ranks and self.plan.ranks != 1 and ending.cause in ("exited", "out_of_memory"):
            ending = replace(ending, rank=rank)
        if self.plan.spans:
            # Rank 0 may still be writing the journal on another machine, so the launcher looks for the error.
            return ending
        # A command may also start ranks of its own, as torchrun does.
        return with_first_error(self.attempt, ending, roll.suspects if self.plan.ranks else range(_MOST_RANKS))

    @property
    def _is_signalled(self) -> bool:
        return bool(self.script and self.script.is_signalled)

    def _start_ranks(self, arguments: list[str]) -> dict[int, int]:
        """The rank of each pid."""
        if self.plan.will_listen:
            # Stoker's own worker meets through a file.
            variables = rank_variables(self.attempt, self.plan, None, self.environment)
        elif self.attempt.part:
            variables = rank_variables(
                self.attempt, self.plan, tuple(read_json(self.attempt.rendezvous_file)), self.environment
            )
        else:
            with socket.create_server((self.plan.address, 0), backlog=1024) as listener:
                write_json(self.attempt.rendezvous_file, listener.getsockname())
                self._start([*STORE_HOST, str(listener.fileno())], None, keep=[listener.fileno()])
                variables = rank_variables(self.attempt, self.plan, listener.getsockname(), self.environment)
        return {self._start(arguments, each): int(each["RANK"]) for each in variables}

    def _begin_capture(self) -> None:
        # On a full disk, the program goes on without its curves.
        with suppress(OSError):
            work, secrets = Path(self.workspace.folder), secret_texts(self.environment)
            self.capture = Capture(self.attempt, self.plan, self.sampler.journal, work, secrets)
            self.output.listener = self.capture.output.append
            self.environment |= self.capture.variables(self.output.paths)

    def _await_rendezvous(self) -> None:
        while not (
            is_there(self.attempt.rendezvous_file) or self._asked_to_stop() or self.attempt.has(Flag.SUPERSEDED)
        ):
            time.sleep(_POLL_SECONDS)

    def _start(self, arguments: list[str], variables: dict[str, str] | None, keep: Sequence[int] = ()) -> int:
        """With no `variables`, it is a program of Stoker's own and gets the supervisor's environment."""
        child = self.workspace.guarding(
            lambda: subprocess.Popen(
                self.workspace.command(arguments),
                cwd=self.workspace.folder,
                env=None if variables is None else self.environment | variables,
                stdout=self.output.inlet,
                stderr=self.output.inlet,
                start_new_session=True,
                pass_fds=keep,
                preexec_fn=partial(children.prepare, os.getpid()),
            )
        )
        self.started.append(child)
        return child.pid

    def _ending(self, cause: Cause, code: int | None = None) -> Exit:
        ended_by_itself = cause == "exited" and code == 0 and not self.attempt.has(Flag.ACKNOWLEDGED)
        if self.is_interrupted and not ended_by_itself and cause != "deleted":
            return Exit("interrupted", time.time(), code, _DISOWNED if self.attempt.has(Flag.DISOWNED) else "")
        return Exit(cause, time.time(), code, self.detail)

    def _is_deleted(self) -> bool:
        try:
            return self.attempt.launch_file.stat().st_ino != self.launch_inode
        except OSError as error:
            return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)

    def _note_oom_kills(self) -> None:
        if (count := processes.oom_kills()) > self.oom_kills:
            self.oom_kills, self.oom_at = count, time.monotonic()

    def _tell_of_suspension(self) -> None:
        if not self._is_signalled and (pids := processes.suspended(self.sampler.pids)) != self.suspended:
            self.suspended, flag = pids, self.attempt.flag(Flag.SUSPENDED)
            with suppress(OSError):
                flag.write_text(" ".join(map(str, pids))) if pids else flag.unlink()

    def _asked_to_stop(self) -> bool:
        if self.is_interrupted or self.attempt.has(Flag.DISOWNED):
            # Again and again, since a pause that is taken back lowers the same flag.
            self.interrupt()
        return self.attempt.has(Flag.CANCEL, Flag.PAUSE, Flag.DISK_FULL)

    def _pass_on_stop(self, *, is_setup: bool) -> None:
        if self.cause:
            return
        if self.script and self.script.tend(is_asked_to_stop=self._asked_to_stop()):
            return
        if not self._asked_to_stop():
            # A pause may have been taken back.
            self.stop_stage = self.kill_at = self.save = None
            return
        if not is_setup and (self.plan.will_listen or self.attempt.has(Flag.LISTENING)):
            stage = "saving" if self.attempt.has(Flag.ACKNOWLEDGED) else "asked"
        elif is_setup or self.attempt.has(Flag.CANCEL) or self.is_interrupted:
            stage, self.cause = "terminated", "not_begun" if is_setup else "terminated"
        else:
            # Pausing a program that does not listen would throw its work away, so it goes on.
            return
        if stage != self.stop_stage:
            folders = [self.workspace.folder, *self.plan.share]
            self.stop_stage, self.save = stage, SaveWatch(self.attempt, folders, is_terminated=stage == "terminated")
            self.kill_at = self.plan.stop_grace and time.monotonic() + self.plan.stop_grace
            if stage == "terminated":
                children.signal_all(signal.SIGTERM)
            if self.suspended:
                # Or it could not answer.
                children.signal_all(signal.SIGCONT)

    def _kill_if_overdue(self) -> None:
        if not self.kill_at or time.monotonic() < self.kill_at:
            return
        if self.cause in (None, "terminated") and self.save and self.plan.stop_grace and self.save.has_advanced():
            self.kill_at = time.monotonic() + self.plan.stop_grace
        else:
            self.cause, self.save = self.cause or "killed", None
            children.signal_all(signal.SIGKILL)

    def _end_hang(self) -> None:
        if self.cause or not self.plan.hang_timeout:
            return
        # A journal's time also changes when the server frees its start, so its size is what counts.
        activity = [size_now(path) for path in (self.attempt.journal, *sorted(self.attempt.path.glob("*.log")))]
        if self.attempt.has(Flag.HEARTBEAT):
            activity.append(self.attempt.flag(Flag.HEARTBEAT).stat().st_mtime_ns)
        if activity != self.activity:
            self.activity, self.active_at = activity, time.monotonic()
        elif time.monotonic() - self.active_at > self.plan.hang_timeout and not self.kill_at:
            self.detail = _STAYED_SUSPENDED if self.suspended else ""
            self.cause, self.kill_at = "hung", time.monotonic() + _STACK_DUMP_SECONDS
            with suppress(OSError):
                print(f"stoker: no progress for {self.plan.hang_timeout:g} seconds. The stacks follow.", flush=True)
            children.signal_all(signal.SIGABRT)

    def interrupt(self, *_: object) -> None:
        """The machine is shutting down, or no server will follow it any more, so ask for a checkpoint."""
        self.is_interrupted = True
        with suppress(OSError):
            self.attempt.flag(Flag.PAUSE).touch()


def main() -> None:
    attempt = AttemptFolder(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    began = time.monotonic()
    # Or Python's last collection would walk all that was imported, while the next run waits.
    gc.freeze()
    gc.enable()
    processes.adopt_orphans()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    # From here on the attempt counts as begun, and is never launched again.
    processes.remember(attempt, [])
    if attempt.number > 1 and not attempt.part:
        print(f"stoker: attempt {attempt.number}", flush=True)
    supervisor = Supervisor(attempt)
    signal.signal(signal.SIGTERM, supervisor.interrupt)
    ending = replace(supervisor.supervise(), seconds=time.monotonic() - began)
    if ending.cause == "deleted":
        return
    supervisor.output.close()
    if supervisor.capture:
        supervisor.capture.finish()
    # On a full disk, the server soon gives up its reserve.
    for _ in range(20):
        with suppress(OSError):
            ending.write(attempt)
            return
        time.sleep(0.25)
    attempt.flag(Flag.DISK_FULL).touch()


if __name__ == "__main__":
    main()
