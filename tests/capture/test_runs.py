"""Scripts that know nothing of Stoker, under a real server."""

import json

from tests.system.scripts import open_gate

# TensorBoard's writer for scalars, which loads no torch.
WRITER = "from tensorboard.summary import Writer"


def notices(run):
    return " ".join(notice["message"] for notice in run["notices"])


def test_printed_curves_are_live_and_a_retry_takes_each_step_once(shared_lab):
    source = """
        import os, sys, time
        again = os.path.exists("saved")
        open("saved", "w")
        print("parameters: 1.5M")
        for epoch in (2, 3) if again else (1, 2):
            for batch in range(4):
                print(f"epoch {epoch} batch {batch} loss {again:.1f}")
            print(f"epoch {epoch} val loss {again:.1f}", file=sys.stderr, end="" if epoch == 3 else "\\n")
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.02)
        sys.exit(not again)
    """
    lab = shared_lab
    lab.write("script.py", source)
    setup = "python -c \"print('step 1 loss 9.0'); import time; time.sleep(0.1)\""
    run = lab.submit(command=f"python script.py {lab.work.parent / 'printed'}", max_restarts=1, setup=setup)
    assert lab.until(run, lambda each: each["step"] == 7)["state"] == "running"
    open_gate(lab, "printed")
    assert notices(lab.ends(run)) == ""
    curves = lab.curves(run)
    assert curves["loss"] == (list(range(12)), [0] * 4 + [1] * 8)
    assert curves["val/loss"] == ([3, 7, 11], [0, 1, 1])


def test_a_number_that_is_reported_in_three_ways_makes_one_curve(shared_lab):
    source = f"""
        import os, time, stoker
        {WRITER}
        run = stoker.init()
        for step in (100, 200):
            print(f"step {{step}} cost {{1 / step}} val loss {{2 / step}}")
        while not os.path.exists(run.params["gate"]):
            time.sleep(0.02)
        writer = Writer("logs")
        for step in range(1, 5):
            run.log({{"objective": 1 / step, "val/loss": 2 / step}}, step=step)
            for tag, value in {{"Cost": 1 / step, "Loss/valid": 2 / step, "norm": step}}.items():
                writer.add_scalar(tag, value, step)
        writer.close()
    """
    lab = shared_lab
    run = lab.script(source, params={"gate": str(lab.work.parent / "thrice")})
    lab.until(run, lambda each: "cost" in each["summary"])
    open_gate(lab, "thrice")
    ended = lab.ends(run)
    assert {name: steps for name, (steps, _) in lab.curves(run).items()} == {
        name: [1, 2, 3, 4] for name in ("objective", "val/loss", "norm")
    }
    assert "cost" not in ended["summary"] and ended["step"] == 4


def test_only_the_first_rank_makes_curves_and_event_files_are_found_anywhere(shared_lab):
    source = f"""
        import os, subprocess, sys
        if len(sys.argv) == 2:
            for rank in "10":
                subprocess.run([sys.executable, *sys.argv, rank], env={{**os.environ, "RANK": rank}}, check=True)
        elif sys.argv[1] == "print":
            for step in (1, 2):
                print(f"step {{step}} loss {{sys.argv[2]}}.5")
        else:
            {WRITER}
            writer = Writer(sys.argv[1])
            for step in (1, 2):
                writer.add_scalar("loss", float(sys.argv[2]) + 0.5, step)
            writer.close()
    """
    lab = shared_lab
    lab.write("script.py", source)
    runs = [lab.submit(command=f"python script.py {way}") for way in ("print", lab.work.parent / "elsewhere")]
    for run in runs:
        lab.ends(run)
        assert lab.curves(run) == {"loss": ([1, 2], [0.5, 0.5])}
    assert "step 2 loss 1.5" in lab.client.logs(runs[0])


def test_a_sweep_of_printed_curves_stops_those_that_are_behind(shared_lab):
    source = """
        import sys, time
        for epoch in range(1, 17):
            print(f"Epoch {epoch}/16 - eval_loss: {float(sys.argv[1]) + 1 / epoch}")
            time.sleep(200 if sys.argv[1] == "9" else 0)
    """
    lab = shared_lab
    lab.write("script.py", source)
    search = {"space": {"params.x": [2, 9, 1]}, "early_stop": "asha", "max_parallel": 1}
    sweep = lab.ends(lab.submit(command="python script.py {x}", search=search))
    runs = [lab.client.show(run) for run in sweep["runs"]]
    assert [run["stopped_early"] for run in runs] == [False, True, False]
    assert (sweep["best"], sweep["best_score"]) == (runs[2]["id"], 1 + 1 / 16)


def test_a_score_that_is_printed_once_judges_a_sweep_until_a_run_has_a_validation_loss(shared_lab):
    lab = shared_lab
    lab.write("1", "epoch 1 loss 0.5\ntest accuracy: 0.75\n")
    lab.write("2", "epoch 1 loss 0.9\ntest accuracy: 0.875\n")
    lab.write("3", "epoch 1 loss 0.9 val loss 2.5\n")
    sweep = lab.ends(lab.submit(command="cat {x}", search={"space": {"params.x": [1, 2]}}))
    assert (sweep["metric"], sweep["best"], sweep["best_score"]) == ("test/accuracy", sweep["runs"][1], 0.875)
    assert "never reported val/loss" in sweep["reason"] and lab.curves(sweep["best"]).keys() == {"loss"}
    for value in ("last", "min:loss", "max:test/accuracy"):
        rows = lab.client.table(sweep["id"], value=value)
        assert [row["metrics"]["test/accuracy"]["mean"] for row in rows] == [0.75, 0.875]
    lab.client.extend(sweep["id"], choices={"params.x": [3]})
    sweep = lab.ends(sweep["id"])
    assert [member["score"] for member in sweep["members"]] == [None, None, 2.5] and not sweep["reason"]


def test_a_best_that_was_given_has_no_stand_in(shared_lab):
    search = {"space": {"params.x": [1, 2]}}
    sweep = shared_lab.ends(shared_lab.submit(command="echo test accuracy: 0.{x}", best="val/loss", search=search))
    assert (sweep["metric"], sweep["best"]) == ("val/loss", None)
    assert "never reported val/loss" in shared_lab.client.show(sweep["runs"][0])["reason"]


def test_patterns_replace_the_usual_forms_and_none_can_hang_a_run(shared_lab):
    lab = shared_lab
    lab.write("lines", f"step 1 loss 0.5 <3>\n{'a' * 99}7\nstep 2 loss 0.4 <4>\n")
    patterns = {"mine": "<(.)>", "slow": "((a+)+)$", "absent": "z(.)"}
    chosen, none = (lab.submit(command="cat lines", metrics=each) for each in (patterns, {}))
    said = notices(lab.ends(chosen))
    assert "metrics.slow took too long" in said and "metrics.absent matched no number" in said
    lab.ends(none)
    assert (lab.curves(chosen), lab.curves(none)) == ({"mine": ([1, 2], [3, 4])}, {})


def test_a_script_sees_nothing_of_it(shared_lab):
    lab = shared_lab
    lab.write("own/sitecustomize.py", "import builtins; builtins.OWN = True")
    lab.write("wandb.py", "VALUE = 1")
    source = """
        import json, sys, threading
        before = [name for name in sys.modules if name.startswith("stoker.")]
        import wandb
        print(json.dumps([OWN, before, wandb.VALUE, threading.active_count()]))
    """
    run = lab.ends(lab.script(source, env={"PYTHONPATH": "own"}))
    assert json.loads(lab.client.logs(run["id"])) == [True, [], 1, 1]
    assert "could not be recorded: AttributeError" in notices(run)
