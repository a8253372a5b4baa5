"""Sweeps on a real server."""

import signal

import pytest

from stoker.runtime.errors import StokerError
from tests.system.test_commands import make_images

# Its loss is |x - 3|. It waits after step 1 for as long as `hold` exists, and a poor one waits to be stopped.
BOWL = """
import os, time, stoker

with stoker.init(params={"hold": "/never", "poor": 99}, total_steps=9) as run:
    x = run.params["x"]
    assert x != "crash"
    for step in range(run.step + 1, 10):
        loss = abs(float(x) - 3)
        run.log({"val/loss": loss, "seed": run.seed}, step=step)
        is_poor = loss > run.params["poor"] and not run.restored
        while (is_poor or os.path.exists(run.params["hold"])) and not run.should_stop():
            time.sleep(0.02)
        with run.checkpoint(step):
            pass
        if run.should_stop():
            break
"""


def sweep_of(lab, values, params=None, **search):
    return lab.script(BOWL, params=params or {}, search={"space": {"params.x": values}, **search})


def by_value(detail):
    return {member["values"]["params.x"]: member for member in detail["members"]}


def test_a_comma_list_makes_a_grid_that_outlives_failures_and_can_be_extended(shared_lab):
    lab = shared_lab
    lab.write("bowl.py", BOWL)
    sweep = lab.json("run", "params.x=nan,crash,1,4", "--", "python", "bowl.py")
    members = by_value(sweep)
    assert (sweep["state"], len(sweep["runs"]), sweep["best"], sweep["best_score"]) == (
        "finished",
        4,
        members[4]["run"],
        1,
    )
    assert (members["crash"]["state"], members["nan"]["score"]) == ("failed", None)
    assert len({lab.client.show(members[x]["run"])["summary"]["seed"] for x in (1, 4)}) == 1

    lab.client.rm(members[1]["run"])
    lab.cli("extend", sweep["id"], "params.x=4,3")
    extended = lab.json("wait", sweep["id"])
    assert list(by_value(extended)) == ["nan", "crash", 4, 3]
    first_row = lab.cli("show", sweep["id"]).stdout.splitlines()[2].split()
    assert (first_row[0], first_row[1], first_row[-1]) == (extended["best"], "3", "best")
    assert extended["best"] in lab.cli("sweeps").stdout
    lab.cli("rm", sweep["id"])
    assert (lab.client.ls(), lab.client.sweeps(), list(lab.home.sweeps.iterdir())) == ([], [], [])


def test_each_run_of_a_large_project_has_its_own_code_and_all_are_removed_or_none(shared_lab):
    lab = shared_lab
    for number in range(210):
        lab.write(f"large/part{number}.py", "")
    add = "echo {seed} >> part0.py && test $(cat part*.py) = {seed}"
    sweep = lab.json("run", "seed=1,2", "--", "sh", "-c", add, cwd=lab.work / "large")
    assert [member["state"] for member in sweep["members"]] == ["finished", "finished"]
    first, second = sweep["runs"]
    assert len(list(lab.home.run(second).snapshot.iterdir())) == 210
    assert set(lab.client.call("GET", f"/sweeps/{sweep['id']}/metric-summaries")) == {first, second}

    assert "no run or sweep 'absent'" in lab.cli("rm", first, "absent", status=2).stderr
    assert lab.home.run(first).path.exists()
    assert [each["id"] for each in lab.json("rm", sweep["id"], first, first)] == [sweep["id"], first]
    assert not any(lab.home.run(run).path.exists() for run in (first, second))
    assert sweep["id"] not in [each["id"] for each in lab.client.sweeps()]


def test_asha_stops_poor_runs_which_can_be_resumed_to_their_full_length(shared_lab):
    lab = shared_lab
    sweep = sweep_of(lab, [2, 9, 3, 8], {"poor": 1}, early_stop="asha", max_parallel=1)
    members = by_value(lab.ends(sweep))
    assert {x: (each["state"], each["stopped_early"], each["step"]) for x, each in members.items()} == {
        2: ("finished", False, 9),
        9: ("finished", True, 1),
        3: ("finished", False, 9),
        8: ("finished", True, 1),
    }
    assert "stopped early" in lab.cli("ls").stdout
    lab.client.resume(members[9]["run"])
    assert not lab.ends(members[9]["run"])["stopped_early"]
    assert lab.curves(members[9]["run"])["val/loss"][0] == list(range(1, 10))


def test_a_sweep_is_paused_resumed_and_cancelled_whole_and_survives_a_restart(lab):
    hold = lab.write("../hold", "")
    sweep = sweep_of(lab, {"min": 0.0, "max": 6.0}, {"hold": str(hold)}, method="tpe", runs=6, max_parallel=2)
    lab.until(sweep, lambda each: [member["step"] for member in each["members"]] == [1, 1])
    assert len(lab.client.show(sweep)["runs"]) == 2
    for command, state in (("pause", "paused"), ("cancel", "cancelled")):
        stopped = lab.json(command, sweep)
        assert {stopped["state"], *(member["state"] for member in stopped["members"])} == {state}
        lab.client.resume(sweep)
    hold.unlink()
    for done in (1, 3):
        lab.until(sweep, lambda each, done=done: each["done"] >= done)
        lab.stop(signal.SIGKILL)
        lab.start()
    detail = lab.ends(sweep)
    assert [member["number"] for member in detail["members"]] == [1, 2, 3, 4, 5, 6]
    assert sorted(detail["runs"]) == sorted(run["id"] for run in lab.client.ls())
    assert len(by_value(detail)) == 6 and detail["importance"].keys() == {"params.x"}
    lab.client.extend(sweep, 1)
    assert len(lab.ends(sweep)["runs"]) == 7


def test_a_member_that_is_retried_is_not_judged_again(shared_lab):
    source = """
        import time, stoker
        with stoker.init(total_steps=9) as run:
            is_retry = run.attempt.number > 1
            run.log({"val/loss": 100 if is_retry else run.params["x"]}, step=1)
            for _ in range(30):
                time.sleep(0.05)
                assert not run.should_stop()
            assert is_retry or run.params["x"] == 2
    """
    search = {"space": {"params.x": [2, 1]}, "early_stop": "asha", "max_parallel": 1}
    retried = by_value(shared_lab.ends(shared_lab.script(source, search=search, max_restarts=1)))[1]
    assert (shared_lab.client.show(retried["run"])["attempts"], retried["stopped_early"]) == (2, False)


def test_it_stops_when_every_member_fails_the_same_way(shared_lab):
    search = {"space": {"params.x": list(range(40))}, "max_parallel": 2}
    shared_lab.write("broken.py", "import absent_module")
    detail = shared_lab.ends(shared_lab.submit(command="python broken.py {x}", search=search), "failed")
    assert "failed in the same way" in detail["reason"] and len(detail["runs"]) < 10


def test_a_run_that_never_reports_the_metric_says_so(shared_lab):
    source = "import stoker\nrun = stoker.init()\nrun.log({'val_los': run.params['x']})"
    search = {"space": {"params.x": {"min": 0.0, "max": 1.0}}, "max_parallel": 1}
    detail = shared_lab.ends(shared_lab.script(source, search=search), "failed")
    assert len(detail["runs"]) == 2
    assert "never reported val/loss, so the sweep cannot judge it. Did you mean 'val_los'?" in detail["reason"]


def test_a_search_that_runs_out_of_combinations_repeats_none(shared_lab):
    detail = shared_lab.ends(sweep_of(shared_lab, [1, 2, 3], method="random", runs=9))
    assert (sorted(by_value(detail)), len(detail["runs"]), detail["total"]) == ([1, 2, 3], 3, 3)


def test_a_refused_sweep_makes_no_run(shared_lab):
    before = len(shared_lab.client.ls())
    with pytest.raises(StokerError, match="never receives it"):
        shared_lab.script("print(1)", search={"space": {"params.x": [1, 2]}})
    with pytest.raises(StokerError, match="1,600 runs"):
        shared_lab.submit(command="echo {x} {y}", search={"space": {f"params.{key}": list(range(40)) for key in "xy"}})
    assert len(shared_lab.client.ls()) == before


def test_a_sweep_over_images_stands_for_its_best_run(shared_lab):
    lab = shared_lab
    make_images(lab.work / "pets")
    sweep = lab.json("train", "pets", "model=lenet", "steps=2", "data.size=8,12", "resources.cpus=1")
    runs = [lab.client.show(run) for run in sweep["runs"]]
    assert [lab.client.data_show(run["dataset"])["size"] for run in runs] == [8, 12]
    photo = lab.work / "pets/cat/0.png"
    assert lab.client.predict(sweep["id"], photo) == lab.client.predict(sweep["best"], photo)
