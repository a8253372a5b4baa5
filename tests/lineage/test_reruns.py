"""Provenance, reruns, forks of commands and diffs, through a server."""

import json
import platform
import shutil
import subprocess
import sys
import venv

import pytest

from stoker.runtime.errors import ConflictError, ForbiddenError, StokerError
from stoker.runtime.repository import read_repository
from tests.lab import files_holding, until
from tests.system.test_self_saving import KEYS, TRAIN

KEY = "hf_" + "a1" * 17
# It changes its own code, and leaves a file that a second start in the same folder would find.
MEDDLER = """
import os, sys
print("said", open("word.txt").read(), os.path.exists("left"), os.path.isdir("empty"), *sys.argv[1:])
print("secret", len(os.environ.get("MY_SECRET", "")), os.environ.get("MINE"), os.path.exists(".env"))
open("word.txt", "w").write("overwritten")
open("left", "w").close()
"""


def git(folder, *words):
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        git(folder, *words)
    return git(folder, "rev-parse", "HEAD").strip()


def said(lab, run, word="said"):
    lab.ends(run)
    return next(line for line in lab.client.logs(run).splitlines() if line.startswith(word))


@pytest.fixture
def meddler(shared_lab, monkeypatch):
    shared_lab.write("script.py", MEDDLER)
    shared_lab.write("word.txt", "first")
    (shared_lab.work / "empty").mkdir()
    monkeypatch.chdir(shared_lab.work)
    return shared_lab


def test_a_run_records_its_commit_and_the_python_that_really_ran_it(shared_lab, tmp_path, monkeypatch):
    lab = shared_lab
    venv.create(other := tmp_path / "env", symlinks=True)
    (next(other.glob("lib/*/site-packages")) / "Only_Here-1.2.dist-info").mkdir()
    lab.write("train.py", "rate = 1\n")
    lab.write(".env", "A=1\n")
    commit = commit_all(lab.work)
    git(lab.work, "remote", "add", "origin", "https://ada:p4ssw0rd@example.com/net.git")
    lab.write("train.py", f"rate = 2\nprint(rate)\nkey = '{KEY}'\nother = 'given-with-e'\n")
    lab.write(".env", "A=changed-value\n")
    monkeypatch.setenv("MY_SECRET", "given-with-e")
    monkeypatch.chdir(lab.work)
    sweep = lab.client.run(f"sh -c '{other}/bin/python train.py {{seed}}'", secrets=["MY_SECRET"], typed=["seed=1,2"])
    run = lab.ends(sweep["id"])["members"][1]["run"]
    found = lab.json("show", run)["provenance"]
    assert (found["commit"], found["dirty"], found["changed"]) == (commit, True, [".env", "train.py"])
    assert (found["python"], found["packages"]) == (platform.python_version(), {"only-here": "1.2"})
    assert found["remote"] == "https://example.com/net.git" and "+rate = 2" in found["diff"]
    assert not any(secret in json.dumps(found) for secret in (KEY, "given-with-e", "changed-value"))
    assert not files_holding("p4ssw0rd", lab.home.path)

    site = next(other.glob("lib/*/site-packages"))
    (site / "Only_Here-1.2.dist-info").rename(site / "only_here-1.3.dist-info")
    again = lab.ends(lab.client.rerun(run)["id"])
    assert again["provenance"]["commit"] == commit and again["spec"]["seed"] == 2
    assert "only-here 1.2 to 1.3" in again["notices"][0]["message"]
    assert lab.client.diff(run, again["id"])["packages"] == {"only-here": ["1.2", "1.3"]}
    assert commit[:12] in lab.cli("show", run).stdout


def test_the_diff_applies_and_only_code_that_is_untracked_counts(tmp_path):
    assert read_repository(tmp_path, []) is None
    (tmp_path / "a b.py").write_text("one\n")
    commit_all(tmp_path)
    (notes := tmp_path / "notes.txt").write_text("no code")
    assert read_repository(tmp_path, [notes])["changed"] == []
    wanted = {"a b.py": "two\n", "new.py": "three"}
    for name, text in wanted.items():
        (tmp_path / name).write_text(text)
    notes.write_text(read_repository(tmp_path, tmp_path.iterdir())["diff"])
    git(tmp_path, "checkout", ".")
    (tmp_path / "new.py").unlink()
    git(tmp_path, "apply", notes)
    assert {name: (tmp_path / name).read_text() for name in wanted} == wanted


def test_a_rerun_has_the_code_as_it_was_submitted(meddler):
    lab = meddler
    first = lab.client.run("python script.py {seed} {lr}", typed=["params.lr=1e-3"])["id"]
    line = said(lab, first)
    assert line.startswith("said first False True") and line.endswith("1e-3")
    lab.write("word.txt", "second")
    newer = lab.client.run("python script.py", seed=1)["id"]
    for path in lab.work.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    again = lab.json("rerun", first, "-d")
    assert said(lab, again["id"]) == line and again["provenance"]["commit"] is None
    lab.client.rm(first)
    changed = lab.json("rerun", again["id"], "params.lr=2e-3", "-d", "--", "more=1")["id"]
    assert said(lab, changed) == line.replace("1e-3", "2e-3 more=1")
    found = lab.client.diff(again["id"], changed)
    assert found["settings"]["params.lr"] == [0.001, 0.002] and not found["code"] and not found["packages"]
    assert "-first\n+second" in lab.cli("diff", changed, newer).stdout
    members = lab.ends(lab.client.rerun(changed, typed=["seed=7,8"])["id"])["members"]
    assert [said(lab, each["run"]).split()[4] for each in members] == ["7", "8"]


def test_what_is_its_owners_stays_theirs(meddler, monkeypatch):
    lab = meddler
    ada, bo, guest = lab.account("ada"), lab.account("bo"), lab.account("visitor", "guest")
    monkeypatch.setenv("MY_SECRET", "0123456789")
    lab.write(".env", "KEY=1")
    spec = {"command": "python script.py", "python": sys.executable, "env": {"MINE": "of-ada"}}
    first = ada.train(lab.write("spec.yaml", json.dumps(spec)), secrets=["MY_SECRET"])["id"]
    monkeypatch.delenv("MY_SECRET")
    assert said(lab, ada.rerun(first)["id"], "secret") == "secret 10 of-ada True"
    theirs = bo.rerun(first)
    assert said(lab, theirs["id"], "secret") == "secret 0 None False"
    assert theirs["user"] == "bo" and "MINE, MY_SECRET" in theirs["lineage"]["notes"][0]
    assert "of-ada" not in json.dumps(bo.diff(first, theirs["id"]))
    assert not files_holding("of-ada", lab.home.run(theirs["id"]).path)
    with pytest.raises(ForbiddenError):
        guest.rerun(first)
    with pytest.raises(ForbiddenError, match="priority"):
        bo.rerun(first, priority=5)
    with pytest.raises(StokerError, match="no checkpoint"):
        ada.fork(first)


def test_a_script_that_saves_by_itself_is_forked_and_lengthened(shared_lab):
    lab = shared_lab
    source = TRAIN.replace("step == 25", "False").replace("< 40", "< int(args.die)").replace("args.die == ", "0 == ")
    lab.write("train.py", source)
    theirs = lab.write("out/ckpt.pt", "of another run")
    lab.write(".gitignore", "out")
    short, long = (lab.submit(command="python train.py --die {steps}", params={"steps": n}, **KEYS) for n in (20, 50))
    lab.ends(short)
    fork = lab.client.fork(f"{short}@20", steps=50)["id"]
    lab.client.rm(short)
    assert (said(lab, fork, "from"), said(lab, fork, "weight")) == ("from 20", said(lab, long, "weight"))
    assert said(lab, lab.client.rerun(fork)["id"], "from") == "from 20"
    assert theirs.read_text() == "of another run"


def test_a_run_from_outside_the_queue_has_provenance_but_no_copy_to_repeat(shared_lab):
    lab = shared_lab
    lab.write("alone.py", "import stoker\nwith stoker.init() as run:\n    print(run.id)\n")
    commit = commit_all(lab.work)
    done = subprocess.run([sys.executable, "alone.py"], cwd=lab.work, env=lab.env, capture_output=True, text=True)
    run = done.stdout.strip()
    until(lambda: run in [each["id"] for each in lab.client.ls()])
    found = lab.client.show(run)["provenance"]
    assert (found["commit"], found["dirty"]) == (commit, False) and "torch" in found["packages"]
    with pytest.raises(ConflictError, match="outside the queue"):
        lab.client.rerun(run)
