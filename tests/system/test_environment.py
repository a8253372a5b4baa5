"""Whose variables a run gets, and who sees their values."""

import json
import sys

import pytest

from stoker import StokerError
from stoker.client import Client
from tests.lab import Lab, files_holding
from tests.system.scripts import open_gate

TOKEN, KEPT = "hf_passedWithTheRun", "kept for\nall runs, in two lines"
# Records its environment where only a test looks, prints and reports its secrets, and can be paused.
SCRIPT = """
import json, os, sys, time, stoker
json.dump(dict(os.environ), open(sys.argv[1], "w"))
secrets = [os.environ.get(name, "") for name in ("HF_TOKEN", "KEPT")]
with stoker.init(params={"token": secrets[0]}) as run:
    print(*secrets, secrets)
    for character in secrets[0]:
        print(character, end="")
        time.sleep(0.005)
    while not os.path.exists(sys.argv[2]):
        run.log({"loss": 1})
        time.sleep(0.02)
        if run.should_stop():
            sys.exit()
    raise ValueError(f"refused {secrets}")
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """A server that a command started, from a shell with variables of its own."""
    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.home.create().environment.write_text(
        '# For all runs\nNCCL_SOCKET_IFNAME=ib0\nSITE="two words"\nWANDB_MODE=online\n'
    )
    lab.cli(
        "ls",
        env={
            "HF_TOKEN": "hf_first",
            "HF_HOME": "/first",
            "NCCL_ALGO": "first",
            "MINE": "first",
            "PYTHONPATH": "/first",
        },
    )
    yield reconnect(lab)
    lab.close()


def reconnect(lab):
    found = json.loads(lab.home.server_file.read_text())
    lab.url, lab.token, lab.fingerprint = found["url"], found["token"], None
    lab.client = Client(lab.url, lab.token)
    return lab


def variables(lab, run):
    lab.ends(run)
    return dict(line.partition("=")[::2] for line in lab.client.logs(run).splitlines())


def test_a_run_gets_its_submitters_settings_and_the_admins_and_none_of_the_first_shells(started):
    travel = {"WANDB_MODE": "offline", "OMP_NUM_THREADS": "3", "NCCL_DEBUG": "INFO", "TOKENIZERS_PARALLELISM": "false"}
    stay = {"WANDB_API_KEY": "0123abc", "PIP_INDEX_URL": "http://me:0123abc@localhost", "MINE": "0123abc"}
    done = started.cli("run", "env.PRIVATE=quiet", "--", "env", env=travel | stay | {"CUDA_VISIBLE_DEVICES": "5"})
    seen = variables(started, run := started.client.ls()[0]["id"])
    assert seen.items() >= (travel | {"NCCL_SOCKET_IFNAME": "ib0", "SITE": "two words"}).items()
    assert seen["CUDA_VISIBLE_DEVICES"] == "" and not seen.keys() & stay.keys()
    assert not [name for name, value in seen.items() if "/first" in value or value in ("first", "hf_first")]
    passed = done.stderr.partition("Not passed on")[0].partition("Passed on")[2]
    assert all(name in passed for name in travel) and "PIP_INDEX_URL, WANDB_API_KEY" in " ".join(done.stderr.split())
    assert "env.PRIVATE=quiet" not in done.stderr and "quiet" not in started.cli("show", run).stdout


def test_from_another_machine_paths_and_proxies_stay_behind(started, monkeypatch):
    for name, value in {"HF_HOME": "/laptop", "NCCL_IB_HCA": "mlx5", "no_proxy": "*", "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
    here = variables(started, started.submit(command="env"))
    monkeypatch.setattr("stoker.client.placement.identities", lambda path: ["another machine's"])
    there = variables(started, started.submit(command="env"))
    assert {"HF_HOME", "NCCL_IB_HCA", "no_proxy"} <= here.keys() - there.keys() and there["HF_HUB_OFFLINE"] == "1"


def test_secrets_outlast_a_pause_and_a_restart_and_are_written_nowhere(started, tmp_path):
    lab, seen = started, tmp_path / "seen.json"
    lab.write("main.py", SCRIPT)
    lab.cli("secret", "set", "KEPT", typed=f"{KEPT}\n")
    words = ("run", "-d", "-e", "HF_TOKEN", "--", "python", "main.py", seen, lab.work.parent / "end")
    run = lab.json(*words, env={"HF_TOKEN": TOKEN})["id"]
    lab.until(run, lambda each: each["step"])
    lab.client.pause(run)
    lab.ends(run, "paused")
    lab.client.shutdown()
    seen.unlink()
    assert lab.json("secret", "ls") == [{"name": "KEPT"}]
    open_gate(reconnect(lab), "end")
    lab.client.resume(run)
    detail = lab.ends(run, "failed")
    assert json.loads(seen.read_text()).items() >= {"HF_TOKEN": TOKEN, "KEPT": KEPT}.items()
    assert "refused ['(hidden)', '(hidden)']" in detail["reason"] and detail["variables"]["secrets"] == ["HF_TOKEN"]
    lab.cli("backup", tmp_path / "backup")
    assert not list(tmp_path.rglob("*secrets*"))
    for part in ("passedWith", "two lines"):
        assert not files_holding(part, lab.home.path, tmp_path / "backup")

    other = lab.account("other")
    assert other.secret_ls() == [] and "KEPT" not in variables(lab, other.train(spec_file(lab, command="env"))["id"])
    lab.client.secret_rm("KEPT")
    (kept,) = lab.home.secrets.iterdir()
    kept.rename(tmp_path / "aside")
    lab.client.resume(run)
    assert "stoker secret set" in lab.ends(run, "failed")["reason"]
    (tmp_path / "aside").rename(kept)
    lab.client.rm(run)
    assert not kept.exists()


def test_secrets_go_with_their_account_and_a_guest_has_none(started):
    member = started.account("leaving")
    member.secret_set("KEY", "their own")
    started.client.user_rm("leaving")
    again = started.account("leaving", "guest")
    assert again.secret_ls() == []
    with pytest.raises(StokerError, match="can run code"):
        again.secret_set("LD_PRELOAD", "any")


@pytest.mark.parametrize(
    ("name", "message"),
    [("UNSET", "no such variable"), ("KEY=hunter2", "only the name"), ("CUDA_VISIBLE_DEVICES", "the queue sets")],
)
def test_a_secret_that_cannot_be_passed_is_refused_without_its_value(started, name, message):
    with pytest.raises(StokerError, match=message) as refusal:
        started.client.run("env", secrets=[name])
    assert "hunter2" not in str(refusal.value)


def spec_file(lab, **spec):
    return lab.write("spec.yaml", json.dumps(spec | {"python": sys.executable}))


def test_only_the_owner_and_admins_see_swept_values_of_env(started):
    owner, other = started.account("owner"), started.account("reader", "viewer")
    search = {"space": {"env.KEY": ["private-1", "private-2"]}}
    sweep = owner.train(spec_file(started, command="true", env={"FIXED": "private-3"}, search=search))["id"]
    run = started.ends(sweep)["runs"][0]
    routes = ["/sweeps", f"/sweeps/{sweep}", "/runs", "/search/runs", f"/runs/{run}", f"/runs/{run}/origin"]
    for route in (*routes, f"/runs/{run}/origin/spec.yaml", f"/runs/{run}/files/work/spec.yaml"):
        for client in (owner, started.client, other):
            client.download(route, answer := started.work.parent / "answer")
            assert ("private-" in answer.read_text()) == (client is not other), route
    saving = owner.train(spec_file(started, command="cp spec.yaml saved.yaml", env={"FIXED": "private-3"}))["id"]
    started.ends(saving)
    for client, folder in ((owner, "own"), (other, "other")):
        saved, _ = client.get(saving, started.work.parent / folder)
        assert ("private-" in saved.read_text()) == (client is owner)
    assert other.show(sweep)["members"][0]["values"] == {"env.KEY": "(hidden)"}
    assert "private-" not in str(other.call("GET", "/search/groups", params={"by": "env.KEY"}))
