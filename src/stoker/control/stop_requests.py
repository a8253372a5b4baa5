"""Asking a running attempt to stop, and taking that back. `policy.stops` says which request wins."""

from contextlib import suppress

from stoker.control.edit import Edit
from stoker.policy.stops import RULES, Stop, takes_effect, winner
from stoker.runtime.folders import AttemptFolder, Flag, Home
from stoker.store.tables import AttemptRow, RunRow

_NOT_LISTENING = "but the program has not called run.should_stop(), so it keeps running."
_UNHEARD: dict[Stop, str] = {
    "pause": f"A pause is requested, {_NOT_LISTENING} Cancel it to stop it now, or resume it to take the request back.",
    "preempt": f"A higher priority is waiting, {_NOT_LISTENING}",
    "disk_full": f"The disk is full, {_NOT_LISTENING} Free some space.",
}


def asked(attempt: AttemptRow) -> set[str]:
    return set(attempt.intent.split(",")) if attempt.intent else set()


def request(edit: Edit, run: RunRow, stop: Stop) -> None:
    attempt = edit.attempt(run)
    _record(edit, attempt, asked(attempt) | {stop})
    pass_on(edit, run, attempt)


def withdraw(edit: Edit, run: RunRow, stop: Stop) -> None:
    """If the program has already answered, it still stops, and the run goes back to the queue."""
    attempt = edit.attempt(run)
    if stop not in asked(attempt):
        return
    _record(edit, attempt, asked(attempt) - {stop})
    if not attempt.intent:
        # Before the commit: if that fails, `pass_on` raises the flag again, whereas nothing would lower it.
        folder_of(edit.home, run).flag(Flag.PAUSE).unlink(missing_ok=True)
    pass_on(edit, run, attempt)


def pass_on(edit: Edit, run: RunRow, attempt: AttemptRow) -> None:
    """Safe to repeat, which covers a crash between recording the request and making it."""
    if not (stop := winner(asked(attempt))):
        run.reason = None
        return
    run.reason = RULES[stop].stopping if is_stopping(edit.home, run, attempt) else _unheard(run, stop)
    flag = folder_of(edit.home, run).flag(Flag.CANCEL if RULES[stop].insists else Flag.PAUSE)

    def raise_flag() -> None:
        with suppress(FileNotFoundError):
            flag.touch()

    edit.after_commit.append(raise_flag)


def listens(home: Home, run: RunRow) -> bool:
    return run.kind != "command" or folder_of(home, run).has(Flag.LISTENING)


def is_stopping(home: Home, run: RunRow, attempt: AttemptRow) -> bool:
    return bool(attempt.intent) and takes_effect(asked(attempt), listens=listens(home, run))


def folder_of(home: Home, run: RunRow) -> AttemptFolder:
    return home.run(run.id).attempt(run.attempts)


def _unheard(run: RunRow, stop: Stop) -> str:
    spec, yet = run.resolved, "but it has not saved a checkpoint yet"
    if spec.stop_signal:
        yet = f"but it has not saved yet, and has no handler for {spec.stop_signal}"
    saves_itself = spec.stop_signal or spec.checkpoints or spec.resume_args
    return _UNHEARD[stop].replace(_NOT_LISTENING, f"{yet}, so it runs until then.") if saves_itself else _UNHEARD[stop]


def _record(edit: Edit, attempt: AttemptRow, stops: set[str]) -> None:
    edit.reschedule |= stops != asked(attempt)
    attempt.intent = ",".join(stop for stop in RULES if stop in stops) or None
