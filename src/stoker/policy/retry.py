"""What becomes of a run when an attempt ends, and how to say why."""

import signal
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from stoker.policy.error_line import exception_line, last_words
from stoker.policy.stops import RULES, NextState, winner
from stoker.runtime.exits import Exit

DEFAULT_RESTARTS = 3
HUNG_UP = "Its terminal was closed, or `stoker shell` was killed."

# What a shell adds to the number of the signal that ended its command.
_SHELL_SIGNAL = 128
_SIGNAL_HINTS = {
    signal.SIGKILL: "someone or something sent it, not the kernel for lack of memory",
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
    is_shell: bool = False
    # The requests that stood at its end.
    stops: Collection[str] = ()
    acknowledged: bool = False
    # A write of its own failed.
    disk_full: bool = False
    # Stoker's loop reached its end.
    completed: bool = False
    error: str | None = None
    # The last lines that it printed, where nothing else says why it failed.
    output: Sequence[str] = ()
    worth_retrying: bool = True
    # A checkpoint beyond the one that it began from.
    saved: bool = False
    has_checkpoint: bool = False
    # The run has used up its time_limit, whether or not this attempt was asked to stop for that.
    out_of_time: bool = False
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
    outcome = _outcome_of_shell(ending) if ending.is_shell else _outcome(ending)
    if outcome.state == "queued" and ending.out_of_time:
        # Another attempt would be stopped as it began.
        return replace(outcome, state="paused", reason=f"{outcome.reason} {RULES['time_limit'].reason}")
    return outcome


def _outcome_of_shell(ending: Ending) -> Outcome:
    """Nothing goes on without its user, so it is neither paused nor tried again."""
    cause, stop = ending.exit.cause, winner(ending.stops)
    if cause == "exited" and not ending.exit.code:
        return Outcome("finished", None)
    if stop in ("cancel", "time_limit"):
        return Outcome("cancelled", RULES[stop].forced_reason)
    if cause == "never_launched":
        return Outcome("queued", "Interrupted.")
    if cause == "terminated":
        return Outcome("failed", "The server no longer held hardware for it.")
    return Outcome(
        "cancelled" if cause == "hung_up" or ending.exit.code == -signal.SIGINT else "failed", describe(ending)
    )


def _outcome(ending: Ending) -> Outcome:
    cause, stop = ending.exit.cause, winner(ending.stops)
    failures = 0 if ending.saved else ending.earlier_failures
    is_clean = cause in ("exited", "interrupted") and ending.exit.code == 0
    if cause == "deleted":
        return Outcome("cancelled" if stop == "cancel" else "failed", describe(ending), failures)
    if ending.completed or (ending.is_command and is_clean and not ending.acknowledged):
        return Outcome("finished", None)
    if ending.disk_full and cause != "terminated" and not (stop and RULES[stop].state in ("cancelled", "finished")):
        # Whatever it was to be resumed after, it is room that it needs first.
        return Outcome("paused", RULES["disk_full"].reason, failures)
    if cause in ("not_begun", "never_launched", "stopped") or (is_clean and ending.acknowledged):
        if stop := stop or ("pause" if ending.standalone else None):
            return Outcome(RULES[stop].state, RULES[stop].reason, failures, stop == "early_stop")
        return Outcome("queued", ending.exit.detail or "Interrupted.", failures)

    reason = describe(ending)
    if stop and (rule := RULES[stop]).forced_state != "queued":
        lead = "It failed on its way to a pause." if stop == "pause" and ending.acknowledged else rule.forced_reason
        # SIGTERM is the usual end of a stop that is no failure.
        is_told = rule.forced_state == "failed" or cause == "killed"
        return Outcome(rule.forced_state, f"{lead} {reason}" if is_told else lead, failures, stop == "early_stop")
    can_restart = not ending.standalone and may_interrupt(
        is_command=ending.is_command, has_checkpoint=ending.has_checkpoint, max_restarts=ending.max_restarts
    )
    if not can_restart or not ending.worth_retrying or cause in ("cannot_start", "gpu_unusable", "memory_limit"):
        return Outcome("failed", reason, failures)
    if cause in ("interrupted", "machine_left") or stop:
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
        "hung": ending.exit.detail or "It hung: there was no progress within hang_timeout. Its stacks are in the log.",
        "killed": ending.exit.detail
        or (
            "It began to stop, but neither exited nor got on with a save within stop_grace, so it was killed."
            if ending.acknowledged
            else "It did not call run.should_stop() within stop_grace, so it was killed. "
            "Call it more often, or give a longer stop_grace."
        ),
        "deleted": "Its folder was deleted or moved, so "
        + ("nothing more is recorded. It is asked to stop." if ending.standalone else "no process of it is left."),
        "terminated": ending.exit.detail or "It does not call run.should_stop(), so it was terminated.",
        "out_of_memory": "It ran out of memory, and was killed by the kernel's OOM killer. Hold less data in memory.",
        "hung_up": HUNG_UP,
        "memory_limit": f"It passed its memory limit: {ending.exit.detail}. Ask for more, or hold less data in memory.",
        "setup_failed": _with_output(
            f"The setup command failed with status {code}. {_signal_in(code)}".strip(), ending
        ),
        "cannot_start": ending.exit.detail
        if ending.exit.detail.endswith(".")
        else f"Its program could not be started ({ending.exit.detail}). Check its name and mode.",
        "gpu_unusable": ending.exit.detail or "The torch that it loaded cannot use its GPU.",
        "interrupted": ending.exit.detail or "The machine shut down or restarted.",
        "machine_left": f"The machine {ending.exit.detail} left the cluster, or was cut off from it.",
        "superseded": "Its machine was cut off from the cluster.",
        "lost": "Its process was killed." if ending.standalone else "Its supervisor was killed.",
    }
    if ending.error and ending.exit.cause in ("exited", "lost", "interrupted"):
        return ending.error
    if ending.exit.cause in by_cause:
        return by_cause[ending.exit.cause]
    if not code:
        return "It exited before training was complete."
    return _signal_in(code) or _with_output(f"It exited with status {code}.", ending)


def _with_output(status: str, ending: Ending) -> str:
    """An exception comes first, since a list shows only the start of a reason."""
    if exception := exception_line(ending.output, ending.exit.code or 0):
        return f"{exception} ({status})"
    return f"{status} It printed: {words}" if (words := last_words(ending.output)) else status


def _signal_in(code: int) -> str:
    """In words, the signal that a status stands for, if any."""
    number = -code if code < 0 else code - _SHELL_SIGNAL
    if code >= 0 and not 0 < number <= signal.SIGSYS:
        return ""
    name = signal.Signals(number).name if number in set(signal.Signals) else str(number)
    hint = next((f": {words}" for each, words in _SIGNAL_HINTS.items() if each == number), "")
    told = f"killed by the signal {name} ({signal.strsignal(number)}){hint}."
    # A program may also exit with such a status of its own accord.
    return f"It was {told}" if code < 0 else f"Its status, {code}, is how a shell says that a program was {told}"
