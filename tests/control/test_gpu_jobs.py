"""Jobs on GPUs, a tick at a time, with attempts that only the test ends."""

import time
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import pytest

from stoker.control import jobs
from stoker.control.control import Control
from stoker.control.drains import set_drained
from stoker.hardware.samples import GpuReading, GpuSample
from stoker.launch.launchers.local import LocalLauncher
from stoker.runtime.exits import Exit
from stoker.runtime.folders import Home
from stoker.server.machines.overview import overview
from stoker.server.people.person import Person
from stoker.server.runs.intake import submit
from stoker.server.usage.routes import get_use_by_user
from stoker.store.tables import JobRow, RunRow


class TwoGpus(LocalLauncher):
    def __init__(self, home):
        super().__init__(home)
        self.uuids, self.plans, self.occupied = [f"GPU-{uuid4()}" for _ in range(2)], {}, set()

    def machines(self):
        gpus = {uuid: GpuReading(uuid, at, at, memory_total=2**34) for at, uuid in enumerate(self.uuids)}
        return [replace(self._state, gpus=GpuSample(gpus))]

    def occupy(self, gpus, attempts):
        self.occupied = set(gpus)

    def start(self, attempt, plan):
        self.plans[attempt.run.id] = plan

    def poll(self, attempt):
        return Exit.read(attempt)


@pytest.fixture
def control(tmp_path):
    home = Home(tmp_path / "home").create()
    with closing(TwoGpus(home.path)) as launcher:
        yield Control(home, launcher)


def settle(control):
    for _ in range(2):
        # The queue rests for a moment after each look.
        time.sleep(0.005)
        control.tick()


def add_run(control, gpus, **more):
    spec = {"command": "true", "resources": {"gpus": gpus}, **more}
    return submit(control, Person("bob", "admin"), {"spec": spec}).id


def start_job(control, gpu=True):
    with control.edit() as edit:
        job = jobs.add(edit, "predict", {}, user="ann", gpu=gpu).id
    settle(control)
    return job


def end_job(control, job, code=0):
    folder = control.home.job(job)
    if not code:
        folder.result_file.write_text("{}")
    Exit("exited", time.time(), code, seconds=36).write(folder.attempt(max(folder.attempt_numbers())))
    settle(control)


def state(control, table, name):
    with control.database() as session:
        return session.get(table, name).state


def use(control):
    with control.database() as session:
        return next(each for each in get_use_by_user(session) if each["user"] == "ann")


def test_a_job_holds_its_gpu_until_it_ends_and_is_accounted(control):
    launcher, job = control.launcher, start_job(control)
    (held,) = launcher.plans[job].gpus
    run = add_run(control, 2)
    settle(control)
    assert (state(control, RunRow, run), launcher.occupied) == ("queued", {held})
    with control.database() as session:
        gpus = {gpu["uuid"]: gpu for gpu in overview(control, session)["machines"][0]["gpus"]}
    assert (gpus[held]["state"], gpus[held]["job"]["id"], gpus[held]["job"]["user"]) == ("busy", job, "ann")
    assert use(control)["gpu_hours"] > 0
    end_job(control, job)
    assert (state(control, JobRow, job), state(control, RunRow, run)) == ("finished", "running")
    with control.edit(time.time() + 2 * 86400) as edit:
        jobs.forget_old(edit)
    assert (use(control)["runs"], use(control)["gpu_hours"]) == (0, pytest.approx(0.01))


def test_jobs_take_a_gpu_each_and_the_rest_start_on_the_cpu(control):
    given = [control.launcher.plans[start_job(control)].gpus for _ in range(3)]
    assert given == [*([uuid] for uuid in control.launcher.uuids), []]


@pytest.mark.parametrize("priority", [0, -5])
def test_a_job_takes_no_gpu_that_is_kept_for_a_waiting_run(control, priority):
    add_run(control, 1)
    settle(control)
    waiting = add_run(control, 2, priority=priority)
    job = start_job(control)
    assert (state(control, JobRow, job), control.launcher.plans[job].gpus) == ("running", [])
    assert state(control, RunRow, waiting) == "queued"


def test_a_job_takes_no_gpu_from_a_run_that_the_queue_has_yet_to_see(control):
    run = add_run(control, 2)
    assert not control.launcher.plans[start_job(control)].gpus
    assert state(control, RunRow, run) == "running"


def test_a_small_job_and_a_drained_gpu_stay_apart(control):
    assert not control.launcher.plans[start_job(control, gpu=False)].gpus
    with control.edit() as edit:
        set_drained(edit, "0", True)
    assert control.launcher.plans[start_job(control)].gpus == control.launcher.uuids[1:]


def test_a_job_that_fails_on_its_gpu_gives_it_back_and_has_one_try_on_the_cpu(control):
    end_job(control, job := start_job(control), code=1)
    assert state(control, JobRow, job) == "running"
    assert not control.launcher.plans[job].gpus and not control.launcher.occupied
    end_job(control, job, code=1)
    assert state(control, JobRow, job) == "failed"


def test_a_cancelled_job_does_not_start_again(control):
    job = start_job(control)
    with control.edit() as edit:
        jobs.cancel(edit, edit.session.get(JobRow, job))
    end_job(control, job, code=1)
    assert (state(control, JobRow, job), control.launcher.occupied) == ("failed", set())


def test_a_job_keeps_its_gpu_across_a_restart(control):
    job = start_job(control)
    control.close()
    control.launcher.occupied = set()
    again = Control(control.home, control.launcher)
    assert control.launcher.occupied == set(control.launcher.plans[job].gpus)
    run = add_run(again, 2)
    settle(again)
    assert state(again, RunRow, run) == "queued"
