"""The server's decisions, a tick at a time, with attempts that only the test writes to."""

import math
import time
from contextlib import closing

import pytest
from sqlalchemy import select

from stoker.control import jobs, runs
from stoker.control.control import Control
from stoker.launch.launchers.local import LocalLauncher
from stoker.runtime.exits import Exit
from stoker.runtime.folders import Flag, Home
from stoker.runtime.journal import Journal
from stoker.server.people.person import Person
from stoker.server.sweeps.intake import submit_sweep
from stoker.server.sweeps.views import sweep_detail
from stoker.store import series
from stoker.store.ranking import members_of
from stoker.store.tables import JobRow, MemberRow, RunRow, SweepRow


class NeverEnding(LocalLauncher):
    def start(self, attempt, plan):
        attempt.path.mkdir(parents=True, exist_ok=True)

    def poll(self, attempt):
        return None


@pytest.fixture
def control(tmp_path):
    home = Home(tmp_path / "home").create()
    with closing(NeverEnding(home.path)) as launcher:
        yield Control(home, launcher)


def new_sweep(control, values, *, at_once=1, **more):
    search = {"space": {"params.x": values}, "max_parallel": at_once}
    return submit_sweep(control, Person("ann", "admin"), {"spec": {"command": "echo {x}", "search": search, **more}})


def test_jobs_that_are_added_at_one_moment_still_take_turns(control):
    with control.edit() as edit:
        for _ in range(9):
            jobs.add(edit, "check", {}, user="ann")
    for _ in range(3):
        control.tick(time.time())
    with control.database() as session:
        assert session.scalars(select(JobRow.state)).all().count("running") == 3


def test_a_waiting_job_that_is_cancelled_ends_without_waiting_for_its_turn(control):
    with control.edit() as edit:
        ids = [jobs.add(edit, "export", {}, user="ann").id for _ in range(5)]
    control.tick(time.time())
    with control.edit() as edit:
        waiting = edit.session.scalars(select(JobRow).where(JobRow.state == "queued")).all()
        jobs.cancel(edit, waiting[-1])
    control.tick(time.time())
    with control.database() as session:
        states = sorted((job.state, job.reason) for job in (session.get(JobRow, each) for each in ids))
    assert states == [("failed", "Cancelled."), ("queued", None), *[("running", None)] * 3]


def test_a_sweep_hears_of_a_change_that_comes_between_its_turn_and_the_queues(control):
    sweep = new_sweep(control, [1, 2])

    def cancel_what_waits(*_):
        with control.edit() as edit:
            for run in edit.session.scalars(select(RunRow).where(RunRow.state == "queued")).all():
                runs.cancel(edit, run)

    cancel_what_waits()
    with control.listening(cancel_what_waits):
        control.tick(time.time())
    control.tick(time.time())
    with control.database() as session:
        assert session.get(SweepRow, sweep.id).state == "cancelled"


def test_a_member_is_scored_from_its_new_points_and_anew_once_its_curve_is_cut(control, monkeypatch):
    new_sweep(control, [1, 2])
    now = time.time()
    control.tick(now)
    control.tick(now)
    with control.database() as session:
        run = session.scalars(select(RunRow)).one()
    whole_reads, read = [], series.read
    monkeypatch.setattr(series, "read", lambda *asked: whole_reads.append(asked) or read(*asked))

    def cost_after(first_step, losses):
        nonlocal now
        for step, loss in enumerate(losses, first_step):
            journal.points({"val/loss": loss}, step)
        journal.flush()
        control.tick(now := now + 1)
        with control.database() as session:
            return session.scalar(select(MemberRow.cost))

    with closing(Journal(control.home.run(run.id).attempt(1).journal)) as journal:
        assert cost_after(1, [5, 4]) == 4
        assert cost_after(3, [3, *[6] * 40_000]) == 3
        assert cost_after(40_004, [math.nan, 7]) == 3
        assert len(whole_reads) == 1
        journal.event("rewound", step=2)
        assert cost_after(2, [8]) == 5


def test_what_mattered_is_forgotten_with_the_runs_that_showed_it(control):
    sweep = new_sweep(control, [1, 2, 3, 4, 5], at_once=5)
    with control.edit() as edit:
        for member, run in members_of(edit.session, sweep.id):
            member.cost, run.state = member.point["params.x"], "finished"
    with control.edit() as edit:
        assert sweep_detail(control, edit.session, sweep)["importance"].keys() == {"params.x"}
        for _, run in members_of(edit.session, sweep.id)[1:]:
            runs.remove(edit, run)
    with control.database() as session:
        assert sweep_detail(control, session, sweep)["importance"] == {}


@pytest.mark.parametrize(
    ("cause", "code", "flag", "attempts", "reason"),
    [
        ("interrupted", None, None, 3, "The machine shut down or restarted. See "),
        ("exited", 1, None, 1, "It exited with status 1. See "),
        ("exited", 1, Flag.DISK_FULL, 1, "The disk is full. Free some space and try again."),
        ("killed", -9, Flag.CANCEL, 1, "Cancelled."),
        ("interrupted", None, Flag.CANCEL, 1, "Cancelled."),
    ],
)
def test_a_job_is_tried_again_only_after_an_interruption(control, monkeypatch, cause, code, flag, attempts, reason):
    monkeypatch.setattr(control.launcher, "start", lambda attempt, plan: flag and attempt.flag(flag).touch())
    monkeypatch.setattr(control.launcher, "poll", lambda attempt: Exit(cause, time.time(), code))
    with control.edit() as edit:
        added = jobs.add(edit, "export", {}, user="ann")
    for _ in range(5):
        control.tick()
    with control.database() as session:
        job = session.get(JobRow, added.id)
    assert (job.state, job.attempts) == ("failed", attempts)
    assert job.reason.startswith(reason)
