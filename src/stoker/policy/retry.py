"""What becomes of a run when an attempt ends, and how to say why."""

import signal
from dataclasses import dataclass
from typing import Literal

from stoker.runtime.exits import Exit

DEFAULT_RESTARTS = 3

Intent = Literal["pause", "cancel", "preempt", "time_limit", "early_stop"]
NextState = Literal["queued", "paused", "finished", "failed", "cancelled"]

_SIGNAL_HINTS = {
    signal.SIGKILL: "someone or something killed it",
    signal.SIGSEGV: "a crash in native code",
    signal.SIGABRT: "native code gave up",
    signal.SIGBUS: "often a full /dev/shm, or a mapped file that shrank",
    signal.SIGILL: "a library was built for another processor",
    signal.SIGTERM: "something outside Stoker asked it to end",
}


@dataclass(frozen=True)
class Ending:
    """All that is known of an attempt that has ended."""

    exit: Exit
    is_command: bool
    standalone: bool = False
    intent: Intent | None = None
    acknowledged: bool = False
    disk_full: bool = False
    # Stoker's loop reached its end.
    completed: bool = False
    error: str | None = None
    worth_retrying: bool = True
    # A checkpoint beyond the one that it began from.
    saved: bool = False
    has_checkpoint: bool = False
    earlier_failures: int = 0
    max_restarts: int | None = None


@dataclass(frozen=True)
class Outcome:
    state: NextState
    reason: str | None
    failures: int = 0
    stopped_early: bool = False


def may_interrupt(*, is_command: bool, has_checkpoint: bool, max_restarts: int | None) -> bool:
    """A script that has never saved might start from zero, or do twice what must be done once."""
    return not is_command or has_checkpoint or bool(max_restarts)


def conclude(ending: Ending) -> Outcome:
    cause, intent = ending.exit.cause, ending.intent
    failures = 0 if ending.saved else ending.earlier_failures
    is_clean = cause in ("exited", "interrupted") and ending.exit.code == 0
    has_stopped = cause in ("not_begun", "never_launched") or (is_clean and ending.acknowledged)
    if ending.completed or (ending.is_command and is_clean and not ending.acknowledged):
        return Outcome("finished", None)
    if intent == "cancel":
        return Outcome(
            "cancelled", "Cancelled." if cause != "killed" else "Cancelled. It did not stop, so it was killed."
        )
    if intent == "early_stop":
        return Outcome("finished", "Stopped early: it was behind the other runs of its sweep.", stopped_early=True)
    if ending.disk_full:
        return Outcome("paused", "The disk is full. Free some space, then resume the run.", failures)
    if has_stopped:
        if intent == "time_limit":
            return Outcome("paused", "It reached its time_limit. Resuming gives it as long again.", failures)
        if intent == "pause" or ending.standalone:
            return Outcome("paused", "Paused.", failures)
        return Outcome("queued", "Preempted by a higher priority." if intent == "preempt" else "Interrupted.", failures)

    reason = describe(ending)
    if intent == "time_limit":
        return Outcome("failed", f"It reached its time_limit and was ended. {reason}", failures)
    if intent == "pause":
        return Outcome("failed", f"It ended without answering the pause. {reason}", failures)
    can_restart = not ending.standalone and may_interrupt(
        is_command=ending.is_command, has_checkpoint=ending.has_checkpoint, max_restarts=ending.max_restarts
    )
    if not can_restart or not ending.worth_retrying or cause == "cannot_start":
        return Outcome("failed", reason, failures)
    if cause in ("interrupted", "machine_left") or intent == "preempt":
        return Outcome("queued", reason, failures)
    failures += 1
    if failures <= (DEFAULT_RESTARTS if ending.max_restarts is None else ending.max_restarts):
        return Outcome("queued", reason, failures)
    in_a_row = f" (It failed {failures} times in a row without a new checkpoint.)" if failures > 1 else ""
    return Outcome("failed", reason + in_a_row, failures)


def describe(ending: Ending) -> str:
    return _what_happened(ending) if ending.exit.rank is None else f"Rank {ending.exit.rank}: {_what_happened(ending)}"


def _what_happened(ending: Ending) -> str:
    code = ending.exit.code or 0
    by_cause = {
        "hung": "It hung: there was no progress within hang_timeout. Its stacks are in the log.",
        "killed": "It did not stop within stop_grace, so it was killed.",
        "terminated": "It does not call run.should_stop(), so it was terminated.",
        "out_of_memory": "It ran out of memory, and the kernel's OOM killer ended it. Hold less data in memory.",
        "setup_failed": f"The setup command failed with status {code}.",
        "cannot_start": f"Its program could not be started ({ending.exit.detail}). Check its name and mode.",
        "interrupted": ending.exit.detail or "The machine shut down or restarted.",
        "machine_left": f"The machine {ending.exit.detail} left the cluster, or was cut off from it.",
        "superseded": "Its machine was cut off from the cluster.",
        "lost": "Its process was killed." if ending.standalone else "Its supervisor was killed.",
    }
    if ending.error and ending.exit.cause in ("exited", "lost", "interrupted"):
        return ending.error
    if ending.exit.cause in by_cause:
        return by_cause[ending.exit.cause]
    if code < 0:
        name = signal.Signals(-code).name if -code in set(signal.Signals) else str(-code)
        hint = next((f": {words}" for number, words in _SIGNAL_HINTS.items() if number == -code), "")
        return f"It was ended by the signal {name} ({signal.strsignal(-code)}){hint}."
    return f"It exited with status {code}." if code else "It exited before training was complete."
