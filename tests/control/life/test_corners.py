"""Single cases of what `test_life.py` plays at random, with the words that users are shown."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from stoker.control import runs
from stoker.control.control import Control
from stoker.runtime import disk
from stoker.runtime.errors import ConflictError
from stoker.runtime.files import try_lock
from stoker.runtime.folders import Flag, Home
from stoker.server.history.windows import hardware_windows
from stoker.server.people.person import Person
from stoker.server.runs.intake import submit
from stoker.server.runs.views import run_detail
from stoker.server.sweeps.intake import submit_sweep
from stoker.store.copies import copy_database
from stoker.store.tables import RunRow
from tests.control.life.world import CRAMPED, ROOMY, STEPS, World

ADMIN = Person("ann", "admin")
COMMAND = "echo {x} listens-saves"


class Bench:
    def __init__(self, home):
        self.home, self.programs = home, {}
        self.world = World(home, lambda program: self.programs.update({program.id: program}), lambda _: None)
        self.control = Control(home, self.world, self.world.clock)

    def restart(self):
        self.control.close()
        self.control = Control(self.home, self.world, self.world.clock)

    def tick(self, seconds=5):
        self.world.wait(seconds)
        for _ in range(4):
            self.control.tick()

    def submit(self, **spec):
        run = submit(self.control, ADMIN, {"spec": {"command": COMMAND, "params": {"x": 1}, **spec}}).id
        self.tick()
        return run

    def do(self, action, run):
        with self.control.edit() as edit:
            action(edit, edit.session.get(RunRow, run))

    def finish(self, run):
        self.programs[run].train(STEPS)
        self.programs[run].save()
        self.programs[run].end("exited", 0)
        self.tick()

    def show(self, run):
        with self.control.database() as session:
            return run_detail(self.control, session, session.get(RunRow, run), self.world.wall)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr("stoker.control.pace._REST_FOR_EACH", 0)
    bench = Bench(Home(tmp_path).create())
    monkeypatch.setattr(disk, "free", lambda _: bench.world.free)
    yield bench
    bench.control.close()


@pytest.mark.parametrize("order", ["pause first", "pause second", "paused before it is judged"])
def test_an_early_stop_outlasts_a_pause(bench, order):
    search = {"space": {"params.x": [1, 9]}, "max_parallel": 2, "early_stop": "asha"}
    submit_sweep(bench.control, ADMIN, {"spec": {"command": COMMAND, "search": search}})
    bench.tick()
    good, bad = sorted(bench.programs.values(), key=lambda program: program.quality)
    bench.finish(good.id)
    bad.train(STEPS // 2)
    if order == "pause second":
        bench.tick()
    bench.do(runs.pause, bad.id)
    if order == "pause first":
        bench.tick()
    bad.answer()
    bad.end("exited", 0)
    bench.tick()
    assert bench.show(bad.id)["stopped_early"]


def test_a_run_that_has_failed_stops_no_other(bench):
    search = {"space": {"params.x": [1, 9]}, "max_parallel": 2, "early_stop": "asha"}
    submit_sweep(bench.control, ADMIN, {"spec": {"command": COMMAND, "search": search}})
    bench.tick()
    good, bad = sorted(bench.programs.values(), key=lambda program: program.quality)
    good.train(STEPS - 1)
    good.end("exited", 1)
    bench.tick()
    bad.train(STEPS // 2)
    bench.tick()
    assert not bad.is_asked


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_run_starts_from_the_final_weights_of_one_that_it_is_after(bench, is_removed):
    first = bench.submit()
    second = bench.submit(after=first, model=f"run:{first}")
    bench.programs[first].train(3)
    bench.programs[first].save()
    third = bench.submit(after=second, model=f"run:{first}")
    bench.do(runs.pause, second)
    bench.finish(first)
    if is_removed:
        bench.do(runs.remove, first)
    bench.do(runs.resume, second)
    bench.tick()
    bench.finish(second)
    for run in (second, third):
        assert (bench.home.run(run).warm_start / "weights").read_text() == f"{first} at step {STEPS}"
    assert bench.show(third)["state"] == "running"


def test_a_run_that_goes_on_after_an_early_stop_hands_on_its_later_weights(bench):
    search = {"space": {"params.x": [1, 9]}, "max_parallel": 2, "early_stop": "asha"}
    submit_sweep(bench.control, ADMIN, {"spec": {"command": COMMAND, "search": search}})
    bench.tick()
    good, bad = sorted(bench.programs.values(), key=lambda program: program.quality)
    bench.finish(good.id)
    bad.train(STEPS // 2)
    bad.save()
    bad.end("exited", 1)
    bench.tick()
    follower = submit(bench.control, ADMIN, {"spec": {"command": "true", "after": bad.id, "model": f"run:{bad.id}"}}).id
    bench.do(runs.resume, bad.id)
    bench.tick()
    bench.finish(bad.id)
    assert (bench.home.run(follower).warm_start / "weights").read_text() == f"{bad.id} at step {STEPS}"


def test_a_run_whose_checkpoint_does_not_fit_stays_paused_until_it_would(bench):
    run, bench.world.free = bench.submit(), CRAMPED
    bench.programs[run].run_out_of_room()
    bench.tick()
    words = f"at least {2048 + -(-disk.margin(bench.home.path) // 2**20):,} MB of free space, and 1,024 MB is free"
    assert words in bench.show(run)["reason"]
    with pytest.raises(ConflictError, match=words):
        bench.do(runs.resume, run)
    bench.world.free = ROOMY
    bench.do(runs.resume, run)
    bench.tick()
    assert bench.show(run)["state"] == "running"


@pytest.mark.parametrize("jump", [86400, -86400])
@pytest.mark.parametrize("has_restarted", [False, True])
def test_setting_the_clock_changes_no_duration(bench, jump, has_restarted):
    program = bench.programs[run := bench.submit(time_limit="60 seconds")]
    program.train(3)
    bench.tick(20)
    bench.world.wall += jump
    if has_restarted:
        bench.restart()
    bench.tick(30)
    program.train(3)
    assert not program.is_asked
    bench.tick(15)
    program.answer()
    program.end("exited", 0)
    bench.world.wall += jump
    bench.tick(100)
    detail = bench.show(run)
    assert "time_limit" in detail["reason"]
    assert [each["ended"] - each["began"] for each in detail["history"]] == [65]
    with bench.control.database() as session:
        assert hardware_windows(session, session.get(RunRow, run), 2)[0]["usage"]["cpu/percent"]["mean"] == 100


def test_a_supervisor_that_falls_silent_is_told_of(bench):
    run = bench.submit()
    bench.tick()
    bench.world.wall, bench.world.uptime = bench.world.wall + 20, bench.world.uptime + 20
    bench.control.tick()
    assert "SIGSTOP" in bench.show(run)["reason"]
    bench.tick()
    assert bench.show(run)["reason"] is None


def test_a_database_that_is_overwritten_is_noticed_and_left_as_it_was_put_there(bench, tmp_path):
    with closing(sqlite3.connect(bench.home.database)) as other:
        copy_database(other, tmp_path / "old.db")
        bench.submit()
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    bench.tick()
    assert bench.control.loss is None
    shutil.copyfile(tmp_path / "old.db", bench.home.database)
    with pytest.raises(ConflictError, match="was overwritten"):
        bench.submit()
    bench.control.close()
    assert bench.home.database.read_bytes() == (tmp_path / "old.db").read_bytes()


def test_a_live_attempt_that_the_database_does_not_know_is_ended_before_its_run_starts(bench):
    run = submit(bench.control, ADMIN, {"spec": {"command": "echo listens"}}).id
    (stray := bench.home.run(run).attempt(1)).path.mkdir(parents=True)
    with try_lock(stray.alive_lock):
        bench.restart()
        bench.tick()
        assert stray.flag(Flag.DISOWNED).exists() and "earlier attempt" in bench.show(run)["reason"]
    bench.tick()
    assert bench.programs[run].attempt.number == 2
