"""The life of an attempt: its launch, its age, and its end."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stoker.control import disk_guard, stop_requests
from stoker.control.edit import Edit
from stoker.control.ingest import Ingest
from stoker.control.plans import plan_for, plan_for_shell
from stoker.launch.logs import last_lines, plain
from stoker.launch.plan import Plan
from stoker.policy.queue import Start
from stoker.policy.retry import Ending, conclude
from stoker.policy.stops import RULES
from stoker.runtime.checkpoints import step_of
from stoker.runtime.exits import Exit
from stoker.runtime.folders import AttemptFolder, Flag
from stoker.store import redone
from stoker.store.tables import AttemptRow, RunRow

# Of an attempt that spans several. No host name has a comma in it.
BETWEEN_MACHINES = ", "
# Less than this is the usual difference between two clocks that are read one after the other.
CLOCK_JUMP_SECONDS = 0.5

log = logging.getLogger(__name__)


def begin(edit: Edit, run: RunRow, start: Start) -> None:
    """The attempt is committed before it is launched, so a crash between the two can never launch it twice."""
    edit.move(run, "running")
    # A database that was put back from a copy knows of fewer attempts than there were.
    run.attempts, run.room_needed = 1 + max([run.attempts, *edit.home.run(run.id).attempt_numbers()]), None
    run.gpus, run.cpus, run.phase, run.started = list(start.gpus), start.cpus, "starting", run.started or edit.now
    place = BETWEEN_MACHINES.join(start.machines)
    began = {"began": edit.now, "began_uptime": edit.moment.uptime, "boot": edit.moment.boot}
    edit.session.add(AttemptRow(run=run.id, number=run.attempts, machine=place, gpus=run.gpus, **began))
    attempt = edit.home.run(run.id).attempt(run.attempts)
    plan = partial(plan_for_shell, attempt.run, start) if run.shell else partial(plan_for, attempt.run, start, run.user)
    launch(edit, attempt, plan, expects_checkpoint=bool(run.checkpoint))


def launch(edit: Edit, attempt: AttemptFolder, plan: Callable[[], Plan], *, expects_checkpoint: bool = False) -> None:
    """Start a run's or a job's attempt after the commit. If that fails, it ends like any other attempt."""

    def start() -> None:
        if not attempt.run.path.exists():
            return
        attempt.path.mkdir(parents=True, exist_ok=True)
        if expects_checkpoint:
            attempt.flag(Flag.EXPECTS_CHECKPOINT).touch()
        try:
            edit.launcher.start(attempt, plan())
        except Exception as error:
            log.exception("%s could not be launched", attempt.path)
            Exit("cannot_start", edit.now, detail=str(error)).write(attempt)

    edit.after_commit.append(start)


def keep_time(edit: Edit, run: RunRow, attempt: AttemptRow) -> None:
    """If the time of day has been set, move the attempt's start with it, so that `now - began` stays its age."""
    if attempt.began_uptime is None or attempt.boot != edit.moment.boot:
        attempt.began = min(attempt.began, edit.now)
        attempt.began_uptime, attempt.boot = edit.moment.uptime - (edit.now - attempt.began), edit.moment.boot
    jump = edit.now - attempt.began - (edit.moment.uptime - attempt.began_uptime)
    if abs(jump) > CLOCK_JUMP_SECONDS:
        attempt.began += jump
        attempt.saved_at = attempt.saved_at and attempt.saved_at + jump
        run.started = run.started and run.started + jump
        # The points so far were timed by the clock as it was.
        attempt.pace_time = run.seconds_left = None


def end(edit: Edit, run: RunRow, attempt: AttemptRow, ending: Exit) -> None:
    folder, spec = stop_requests.folder_of(edit.home, run), run.resolved
    Ingest(edit, run, attempt, folder).find_checkpoint()
    has_written = attempt.journal_offset or attempt.hardware_offset
    if not folder.run.record_file.exists() or (ending.cause == "never_launched" and has_written):
        ending = replace(ending, cause="deleted")
    # Ctrl-C cancels a run from outside the queue.
    stops = stop_requests.asked(attempt) or ({"cancel"} if folder.has(Flag.CANCEL) else set())
    seconds = max(0, min(ending.time, edit.now) - attempt.began) if ending.seconds is None else ending.seconds
    outcome = conclude(
        Ending(
            ending,
            is_command=run.kind == "command",
            standalone=run.standalone,
            is_shell=run.shell,
            stops=stops,
            acknowledged=folder.has(Flag.ACKNOWLEDGED),
            disk_full=folder.has(Flag.DISK_FULL),
            completed=attempt.completed and run.kind != "command",
            error=attempt.error and plain(attempt.error),
            output=last_lines(folder.run) if ending.code else (),
            worth_retrying=attempt.worth_retrying,
            saved=attempt.saved_at is not None and step_of(run.checkpoint or "") > attempt.first_step,
            has_checkpoint=run.checkpoint is not None,
            out_of_time=ending.cause != "never_launched" and run.seconds_run + seconds > (spec.time_limit or math.inf),
            earlier_failures=run.failures,
            max_restarts=spec.max_restarts,
        )
    )
    reason = outcome.reason or attempt.completion_note
    if reason and reason.startswith(RULES["disk_full"].reason):
        run.room_needed = disk_guard.room_needed(folder)
        reason = f"{reason} {disk_guard.shortage(edit.home, run.room_needed) or ''}".strip()
    edit.move(run, outcome.state, reason)
    run.failures, run.stopped_early = outcome.failures, outcome.stopped_early
    if run.state == "finished" and run.kind == "command" and not (run.standalone or run.stopped_early):
        Ingest(edit, run, attempt, folder).mark_unread_params()
    if ending.cause == "never_launched":
        edit.session.delete(attempt)
        edit.discard(folder.path)
        run.attempts -= 1
        return
    attempt.ended, attempt.outcome = attempt.began + seconds, run.reason or "Finished."
    if attempt.number > 1:
        redone.forget_repeated(edit.session, run.id)
    run.seconds_run += seconds
    run.ended = run.ended and attempt.ended
