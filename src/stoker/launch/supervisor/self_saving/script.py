"""What a supervisor does for a command that has `resume_args`, `checkpoints` or `stop_signal`."""

import math
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from string import Template

from stoker.launch import processes
from stoker.launch.plan import Plan
from stoker.launch.supervisor import children
from stoker.launch.supervisor.saves import SaveWatch
from stoker.launch.supervisor.self_saving.keeper import Keeper
from stoker.launch.supervisor.self_saving.place import Place
from stoker.launch.supervisor.self_saving.receivers import handlers_of, is_launcher, shells_above
from stoker.launch.workspace.workspace import Workspace
from stoker.runtime.exits import Cause
from stoker.runtime.folders import AttemptFolder, Flag
from stoker.runtime.journal import Journal
from stoker.spec.extra_arguments import CHECKPOINT, with_resume_args

# A save that nothing has written to for this long does not hold the signal back.
_STALLED_SECONDS = 2.0
_LONGEST_SECONDS = 3600
_SELDOM_SECONDS = 5.0


class SelfSavingScript:
    """It can be stopped once it has saved or handles its signal. Before that, a stop would lose its work."""

    def __init__(
        self, attempt: AttemptFolder, plan: Plan, workspace: Workspace, journal: Journal, variables: Mapping[str, str]
    ) -> None:
        self._attempt, self._plan, self._workspace = attempt, plan, workspace
        self._signal = signal.Signals[plan.stop_signal or "SIGTERM"]
        self._keeper: Keeper | None = None
        if plan.checkpoints or plan.resume_args:
            pattern = plan.checkpoints and Template(plan.checkpoints).safe_substitute(variables)
            self._place = Place(attempt.run, workspace.folder, pattern and workspace.pointed_at_copy(pattern))
            self._keeper = Keeper(attempt, self._place, journal, workspace.own)
        self.can_stop = self.is_signalled = False
        self._asked_at: float | None = None
        self._kill_at = self._give_up_at = math.inf
        self._handlers: set[processes.Process] = set()
        self._is_overdue = False
        self._began = self._looked_at = time.monotonic()

    def prepare(self) -> list[str]:
        """Put its checkpoint in place, and return the arguments that it starts with."""
        keeper, plan = self._keeper, self._plan
        if keeper and self._attempt.part:
            keeper.read()
        elif keeper:
            keeper.restore(plan.arguments)
            keeper.start()
        entry = keeper and keeper.entry
        run = self._attempt.run
        # Without `checkpoints`, it may have saved where nobody looks.
        has_answered = not plan.checkpoints and any(run.attempt(n).has(Flag.ANSWERED) for n in run.attempt_numbers())
        if not plan.resume_args or not (entry or has_answered):
            return with_resume_args(plan.arguments, [])
        if keeper and keeper.save:
            self._workspace.goes_on_from(keeper.paths())
        extra = [word.replace(CHECKPOINT, str(entry)) for word in plan.resume_args]
        if not self._attempt.part:
            with suppress(OSError):
                print(f"stoker: going on with {' '.join(extra).replace(f'{self._workspace.folder}/', '')}", flush=True)
        return with_resume_args(plan.arguments, extra)

    def tend(self, *, is_asked_to_stop: bool) -> bool:
        """Call it often. A stop can be taken back until the signal is sent. False if no signal is to stop it."""
        keeper, now, grace = self._keeper, time.monotonic(), self._plan.stop_grace or math.inf
        if is_asked_to_stop and not (self._plan.stop_signal or self.is_signalled) and self._calls_should_stop():
            return False
        if not self.can_stop:
            if keeper and self._attempt.part:
                keeper.read()
            if self._has_saved or self._has_handler(is_urgent=is_asked_to_stop):
                self.can_stop = True
                with suppress(OSError):
                    (flag := self._attempt.flag(Flag.LISTENING)).touch(exist_ok=False)
                    os.utime(flag, (0, 0))
        if self.is_signalled:
            if now > self._kill_at:
                is_saving = now < self._give_up_at and self._is_saving(grace)
                self._kill_at, self._is_overdue = now + grace, not is_saving
        elif not (is_asked_to_stop and self.can_stop):
            self._asked_at = None
        else:
            self._asked_at = self._asked_at or now
            if now - self._asked_at > grace or not (keeper and keeper.is_saving(_STALLED_SECONDS)):
                self._send()
                self._kill_at, self._give_up_at = now + grace, now + _LONGEST_SECONDS
        return self.can_stop

    def is_over(self, has_first_ended: bool) -> bool:
        """After the signal: those that got it have ended, or have had their time."""
        if not self._handlers:
            return self._is_overdue or has_first_ended
        return self._is_overdue or not any(processes.Process.find(each.pid) == each for each in self._handlers)

    def finish(self, code: int, *, is_ended: bool, is_interrupted: bool) -> tuple[Cause | None, str]:
        """Call it once its last process is gone.

        Args:
            code: The status of its first process.
            is_ended: The supervisor ended it for a cause of its own.
            is_interrupted: The machine is shutting down, which signals every process.

        Returns:
            The cause of the attempt's end, if a stop was that, and words for the user.
        """
        has_answered = bool(self._handlers) and not (self._is_overdue or is_ended)
        if self._keeper and not self._attempt.part:
            is_cut_off = is_ended or is_interrupted or (self.is_signalled and not has_answered)
            self._keeper.finish(is_clean=not (code or is_cut_off))
        if is_ended:
            return None, "" if self._has_saved or not self._attempt.has(Flag.CANCEL) else "It had not saved yet."
        late = f"did not exit within stop_grace of {self._signal.name}"
        if self._is_overdue and not self._has_saved:
            return "killed", f"It saved nothing and {late}, so it was killed."
        with suppress(OSError):
            if self._is_overdue:
                print(f"stoker: it {late}, so it was ended. It will go on from its last checkpoint.", flush=True)
            if has_answered:
                self._attempt.flag(Flag.ANSWERED).touch()
        # With no handler, status 0 is the end of a program that ignores the signal.
        is_stopped = self.is_signalled and (self._handlers or code or self._is_overdue)
        return "stopped" if is_stopped or (is_interrupted and self.can_stop) else None, ""

    @property
    def _has_saved(self) -> bool:
        return bool(self._keeper and self._keeper.save)

    def _calls_should_stop(self) -> bool:
        """Such a program needs no signal. Its call gives the flag a time, which this class leaves at 0."""
        with suppress(OSError):
            return bool(self._attempt.flag(Flag.LISTENING).stat().st_mtime)
        return False

    def _has_handler(self, *, is_urgent: bool) -> bool:
        """Looking reads every process of the machine, so it is done ever less often. Any launcher handles SIGTERM."""
        now = time.monotonic()
        if now - self._looked_at < min(_SELDOM_SECONDS, (now - self._began) / 50) and not is_urgent:
            return False
        self._looked_at = now
        return any(self._plan.stop_signal or not is_launcher(each) for each in handlers_of(self._signal))

    def _send(self) -> None:
        self.is_signalled, handlers = True, handlers_of(self._signal)
        self._handlers = processes.found(each.pid for each in handlers)
        self._newest_at_signal = self._keeper and self._keeper.newest
        self._watch = SaveWatch(self._attempt, [self._workspace.folder, *self._plan.share], is_terminated=True)
        children.signal_all(signal.SIGCONT)
        # In `train.py && publish.py`, the second must not take a stop for the end of the first.
        for shell in processes.found(each.pid for each in shells_above(handlers)):
            shell.send(signal.SIGSTOP)
        for process in self._handlers or processes.descendants():
            process.send(self._signal)

    def _is_saving(self, within: float) -> bool:
        if self._keeper and self._plan.checkpoints:
            return self._keeper.newest == self._newest_at_signal and self._keeper.is_saving(within)
        return self._watch.has_advanced()
