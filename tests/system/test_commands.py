"""The commands, as a user types them."""

import json
import signal
import socket
import stat
import subprocess
import sys

import pytest
from PIL import Image

from stoker.client import Client
from stoker.client.local_server import find_server
from tests.lab import until
from tests.system.scripts import COUNTER, counter, open_gate


def make_images(folder, classes=("cat", "dog"), count=10):
    for shade, name in enumerate(classes):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.new("L", (8, 8), 100 * shade + number).save(folder / name / f"{number}.png")


def test_the_demo_learns_the_digits_with_no_network_and_leaves_the_web_ui_up(new_lab):
    lab = new_lab({"HF_HUB_OFFLINE": "1"})
    done = lab.cli("demo", "resources.gpus=0", "--json")
    run = json.loads(done.stdout)
    assert "Started a server in the background" in done.stderr
    assert "batch_size=" in done.stderr
    assert (run["state"], run["attempts"]) == ("finished", 1)
    assert run["summary"]["test/accuracy"] >= 0.95
    assert (run["name"], run["spec"]["resources"]["gpus"]) == ("demo", 0)
    # As the web UI's button does.
    client = Client(*find_server(lab.home)[:2])
    again = client.call("POST", "/demo")
    client.cancel(again["id"])
    assert again["spec"]["data"] == run["spec"]["data"] and len(client.data_ls()) == 1
    assert {"seed", "epochs", "optimizer", "schedule", "model"} <= run["spec"].keys()
    assert run["diagnosis"]["bottleneck"] and run["diagnosis"]["advice"]
    assert lab.json("metrics", run["id"])["train/lr"]["step"] == list(range(1, run["step"] + 1))
    assert [window["name"] for window in lab.json("hardware", run["id"])][:3] == ["run", "epoch", "validation"]
    assert stat.S_IMODE(lab.home.server_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(lab.home.path.stat().st_mode) == 0o700
    assert lab.json("open")["url"].startswith(json.loads(lab.home.server_file.read_text())["url"])
    assert lab.json("shutdown") == {"stopped": True}
    assert lab.json("shutdown") == {"stopped": False}


def test_a_run_can_be_followed_listed_read_and_removed(shared_lab):
    lab = shared_lab
    lab.write("counter.py", COUNTER)
    done = lab.cli("run", "name=[bold]x\x1b[2J", "params.steps=12", "--", "python", "counter.py")
    assert "Copied 1 file" in done.stderr and "from 0" in done.stderr and "finished at step 12" in done.stdout
    run = lab.json("ls")[0]["id"]
    listed = lab.cli("ls").stdout
    assert "[bold]x" in listed and "\x1b" not in listed
    assert "params.steps=12" in lab.cli("show", run[:5]).stdout
    assert lab.cli("logs", run, "-f").stdout == "from 0\n"
    assert "train/loss" in lab.cli("metrics", run).stdout
    assert lab.json("rm", run)["id"] == run
    assert not lab.home.run(run).path.exists()
    assert "no run" in lab.cli("show", run, status=2).stderr


def test_nan_and_infinities_are_strings(shared_lab):
    run = shared_lab.script(
        "import stoker\nrun = stoker.init()\nfor x in '-inf', 'inf', 'nan': run.log({'x': float(x)})"
    )
    assert shared_lab.json("wait", run)["summary"]["x"] == "NaN"
    assert shared_lab.json("metrics", run)["x"]["value"] == ["-Infinity", "Infinity", "NaN"]
    assert shared_lab.client.call("GET", f"/runs/{run}")["summary"]["x"] == "NaN"
    (summed,) = shared_lab.client.call("GET", f"/runs/{run}/metric-summaries", params={"name": "x"}).values()
    assert [summed[key] for key in ("points", "value", "lowest", "highest")] == [3, "NaN", None, None]


def test_a_failed_run_exits_with_1_and_shows_its_cause_and_log(shared_lab):
    run = shared_lab.script("import stoker\nwith stoker.init():\n    print('so far')\n    1 / 0")
    said = shared_lab.cli("wait", run, status=1).stderr
    assert "ZeroDivisionError: division by zero" in said and "so far" in said
    assert shared_lab.client.show(run)["attempts"] == 1


def test_ctrl_c_leaves_the_run_going_and_cancel_stops_it(shared_lab):
    lab = shared_lab
    lab.write("counter.py", COUNTER)
    command = [sys.executable, "-m", "stoker", "run", "params.gate=/never", "--", "python", "counter.py"]
    following = subprocess.Popen(command, env=lab.env, cwd=lab.work, stderr=subprocess.PIPE, text=True)
    until(lambda: "from 0" in following.stderr.readline(), every=0)
    following.send_signal(signal.SIGINT)
    (run,) = lab.client.ls(states=["running"])
    assert f"stoker cancel {run['id']}" in following.communicate()[1]
    assert "stoker cancel" in lab.cli("rm", run["id"], status=2).stderr
    assert lab.json("cancel", run["id"])["state"] == "cancelled"
    assert lab.json("wait", run["id"], status=1)["checkpoint"]


def test_pause_and_resume(shared_lab):
    run = counter(shared_lab, gate="paused")
    shared_lab.until(run, lambda each: each["step"])
    paused = shared_lab.json("pause", run)
    assert (paused["state"], paused["checkpoints"][-1]["step"]) == ("paused", paused["step"])
    open_gate(shared_lab, "paused")
    shared_lab.cli("resume", run)
    assert shared_lab.ends(run)["attempts"] == 2
    assert f"from {paused['step']}" in shared_lab.client.logs(run)
    assert "stoker fork" in shared_lab.cli("resume", run, status=2).stderr


def test_a_mistyped_name_leaves_the_workers_of_the_other_runs_alone(shared_lab):
    lab = shared_lab
    run = lab.script("raise SystemExit(1)", parallel={"workers": 2}, max_restarts=0)
    lab.ends(run, "failed")
    assert "nobody" in lab.cli("resume", run, "nobody", "--workers", 1, status=2).stderr
    assert lab.client.show(run)["spec"]["parallel"]["workers"] == 2
    lab.cli("resume", run, "--workers", 1)
    assert lab.ends(run, "failed")["spec"]["parallel"]["workers"] == 1


def test_datasets_are_imported_once_versioned_and_protected(shared_lab):
    lab = shared_lab
    make_images(lab.work / "pets")
    (lab.work / "pets/cat/broken.png").write_bytes(b"no")
    first = lab.json("data", "add", "pets", "val=0.2")
    assert (first["name"], first["classes"], first["counts"]["val"]) == ("pets", ["cat", "dog"], {"cat": 2, "dog": 2})
    assert [each["path"] for each in first["skipped"]] == ["cat/broken.png"]
    again = lab.client.call("POST", "/datasets", json={"data": {"path": str(lab.work / "pets"), "val": 0.2}})
    assert (again["id"], again["version"], again["job"]) == (first["id"], 1, None)

    make_images(lab.work / "pets", ["fox", "hen"])
    assert "pets@2: 40 images in 4 classes" in lab.cli("data", "add", "pets", "val=0.2").stdout
    blocker = counter(lab, gate="never")
    run = lab.submit(data="pets@1", after=blocker)
    assert run in lab.cli("data", "rm", "pets", status=2).stderr
    assert lab.client.call("GET", "/actions/dataset?id=pets@1&id=pets@2") == {"pets@1": [], "pets@2": ["delete"]}
    lab.client.cancel(run)
    lab.cli("data", "rm", "pets")
    assert (lab.json("data", "ls"), list(set(lab.home.datasets.iterdir()) - {lab.home.uploads})) == ([], [])
    assert (lab.work / "pets/cat/0.png").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "./missing"], "missing"),
        (["train", "nowhere"], "no folder, file or dataset named 'nowhere'"),
        (["train", "empty"], "no images"),
        (["train", "lonely"], "class"),
        (["train", "pets", "epoch=3"], "Did you mean 'epochs'?"),
        (["train", "pets", "optimizer.lr=fast"], "optimizer.lr: expected a valid number"),
        (["train", "pets", "resources.gpus=0,1"], "[0,1]"),
        (["train", "pets", "resources.gpus=1"], "no GPU was found"),
        (["train", "pets", "model=run:nobody"], "no run or sweep 'nobody'"),
        (["train", "missing.yaml"], "Cannot read the spec"),
        (["train", "absent.py:Mine"], "no file absent.py"),
        (["run", "--", "no-such-program"], "no program 'no-such-program'"),
        (["run", "python=./no/python", "--", "python", "-V"], "no interpreter"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_message_and_leaves_nothing(shared_lab, words, message):
    lab = shared_lab
    (lab.work / "empty").mkdir()
    make_images(lab.work / "lonely", ["cat"], 2)
    make_images(lab.work / "pets", count=2)
    before = (lab.client.ls(), lab.client.data_ls(), set(lab.home.runs.iterdir()))
    done = lab.cli(*words, status=2)
    assert message in done.stderr and len(done.stderr.splitlines()) == 1
    assert [each["id"] for each in lab.client.ls()] == [each["id"] for each in before[0]]
    assert (lab.client.data_ls(), set(lab.home.runs.iterdir())) == before[1:]


def test_a_port_in_use_and_a_second_server_are_refused(new_lab, shared_lab):
    lab = new_lab()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = lab.cli("serve", "--port", taken.getsockname()[1], status=2).stderr
    assert "is in use. Choose another with --port" in said
    assert not lab.home.server_file.exists()
    assert f"already running at {shared_lab.url}" in shared_lab.cli("serve", "--port", 0, status=2).stderr


def test_stoker_url_and_token_name_another_server(new_lab, shared_lab):
    lab = new_lab({"STOKER_URL": shared_lab.url, "STOKER_TOKEN": shared_lab.token})
    assert lab.json("top")["machines"][0]["gpus"] == []
    assert "Not signed in" in lab.cli("ls", env={"STOKER_TOKEN": "wrong"}, status=2).stderr
    assert not lab.home.path.exists()
