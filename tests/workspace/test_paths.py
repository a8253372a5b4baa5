"""Paths and imports mean what they meant at submission, and secrets stay where they are."""

import os
import re
import shutil
import subprocess
import venv
from pathlib import Path

import pytest

from stoker.launch.workspace.layout import place_of
from stoker.launch.workspace.pointers import Pointers
from stoker.runtime.credentials import holds_credentials
from stoker.runtime.errors import ConflictError
from stoker.runtime.folders import Home
from tests.lab import files_holding
from tests.system.scripts import open_gate, waiter
from tests.workspace.projects import listed, make, said, state

TOKEN = "hf_" + "Ab1" * 12

FINDER = """
import importlib.util, sys
MAPPING = {mapping!r}
NAMESPACES = {{}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py") if name in MAPPING else None
sys.meta_path.append(Finder)
"""


def test_a_run_from_a_subfolder_reads_around_it_and_writes_to_copies(lab):
    repository = make(lab.work.parent, {".git/HEAD": "", "data/x": "data", "results/r": "mine", "util.py": "V = 'old'"})
    source = """
        import pathlib, sys
        sys.path.append("..")
        import util
        top = pathlib.Path(__file__).resolve().parent.parent
        print(util.V, open("../data/x").read(), open(sys.argv[1]).read(), sys.argv[1], top.name)
        (top / "results/r").write_text("theirs")
        pathlib.Path("../new").write_text("theirs")
    """
    lab.write("main.py", source)
    gate = waiter(lab, "subfolder")
    run = lab.client.run("python main.py ../data/x", after=gate)["id"]
    make(repository, {"util.py": "V = 'edited'"})
    open_gate(lab, "subfolder")
    before = state(repository)
    lab.ends(run)
    assert lab.client.logs(run) == "old data data ../data/x mine\n"
    assert listed(lab, run) == [f"outside{repository}/new", f"outside{repository}/results/r"]
    assert state(repository) == before


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("folder", [".", "sub"])
def test_git_answers_as_it_did_at_submission(lab, monkeypatch, folder):
    def commit(word):
        make(lab.work, {"a.py": word, "sub/b.py": word})
        line = f"git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm {word}"
        subprocess.run(line, shell=True, cwd=lab.work, check=True)

    commit("submitted")
    monkeypatch.chdir(folder)
    gate = waiter(lab, f"git{folder}")
    run = lab.client.run(["sh", "-c", "git log --format=%s; git status --short -uno"], after=gate)["id"]
    commit("later")
    before = state(lab.work)
    open_gate(lab, f"git{folder}")
    lab.ends(run)
    assert (lab.client.logs(run), listed(lab, run), state(lab.work)) == ("submitted\n", [], before)


def test_a_path_typed_beside_a_spec_in_another_folder_is_the_typists(lab):
    make(lab.work, {"sub/spec.yaml": "command: cat {file}", "data/x": "found"})
    assert lab.client.logs(lab.json("train", "sub/spec.yaml", "params.file=data/x")["id"]) == "found"


def test_editable_packages_are_imported_as_submitted(lab, tmp_path):
    venv.create(lab.work / ".venv", symlinks=True)
    (site,) = lab.work.glob(".venv/lib/*/site-packages")
    places = {
        "by_path": "src",
        "by_finder": ".",
        "far_path": "../lib/src",
        "far_finder": "../other",
        "uv": ".venv/src",
    }
    files = {f"{folder}/{name}/__init__.py": name for name, folder in places.items()}
    make(lab.work, dict.fromkeys(files, "V = 'submitted'"))
    mapping = {name: str((lab.work / places[name] / name).resolve()) for name in ("by_finder", "far_finder")}
    paths = [str((lab.work / places[name]).resolve()) for name in ("by_path", "far_path", "uv")]
    make(site, {"a.pth": "\n".join([*paths, "import __editable___finder"])})
    make(site, {"__editable___finder.py": FINDER.format(mapping=mapping)})
    lab.write("scripts/main.py", f"for name in {list(places)}: print(__import__(name).V)")
    lab.write("hooks/sitecustomize.py", "print('own')")
    gate = waiter(lab, "editable")
    run = lab.client.run("python scripts/main.py", python=".venv/bin/python", after=gate, env={"PYTHONPATH": "hooks"})[
        "id"
    ]
    make(lab.work, dict.fromkeys(files, "V = 'edited later'"))
    open_gate(lab, "editable")
    lab.ends(run)
    assert lab.client.logs(run).split() == ["own", *["submitted"] * len(places)]


def test_code_that_is_reached_by_a_full_path_is_run_as_submitted_or_not_at_all(lab):
    job = f"""
        cd "{lab.work}"
        export PYTHONPATH=elsewhere
        python train.py > out/log; cat {lab.work}/out/log
        folder={lab.work}; cd $folder; python train.py
    """
    train = f"import sys, stoker; sys.path.insert(0, '{lab.work}'); from lib import net; print(net.V)"
    make(lab.work, {"job.sh": job, "train.py": train, "lib/net.py": "V = 'submitted'", "out/log": "mine"})
    gate = waiter(lab, "full")
    run = lab.client.run(["bash", "-c", "PYTHONPATH=. python train.py; bash job.sh"], after=gate)["id"]
    make(lab.work, {"train.py": "print('edited')", "lib/net.py": "V = 'edited later'"})
    before = state(lab.work)
    open_gate(lab, "full")
    lab.ends(run, "failed")
    assert lab.client.logs(run).startswith(f"submitted\nsubmitted\nstoker: {lab.work}/train.py has changed since")
    assert (listed(lab, run), state(lab.work)) == (["work/out/log"], before)


@pytest.mark.parametrize(
    "code",
    [
        "cd <~/net> && ls <$HOME/net>/out <${HOME}/net>/out/a '<ROOT>/two words' PATH=/bin:<ROOT>/out",
        "cd ~/net2; cd ~/net/new; cd 'ROOT 2'; ls ~/net ~/net/outer ${BACKUP}ROOT/out",
        "mkdir <~/net>/logs\r\ncd <~/net>\r\n# \udce9\r\ncat ~/net/later ~/net/.venv/a ~/net/../a > logs/a",
        "rsync -a <~/net>/out \\\n host:~/net/out; ssh host <<END\ncd ~/net\nEND\n# no ssh here\nls <~/net>/out",
        "# Don't.\nA='b c' PYTHONPATH=^src python a.py; export PYTHONPATH=^~/lib",
        "echo PYTHONPATH=x; PYTHONPATH= python a.py; MY_PYTHONPATH=x; PYTHONPATH=src:$PYTHONPATH",
        "python - <<'END'\nPYTHONPATH='a'\nEND\npython -c 'dict(PYTHONPATH=1)'\nPYTHONPATH=^.",
        "export PYTHONPATH=src; python $PYTHONPATH/a.py",
        "PYTHONPATH=. cat ~/net/out/a; exit\n\0",
    ],
)
def test_what_is_rewritten_in_a_shell_script(tmp_path, monkeypatch, code):
    """Angle brackets mark what is pointed at the copy, and ^ where Stoker's entries go."""
    monkeypatch.setenv("HOME", str(tmp_path))
    run, root, marked = Home(tmp_path / "home").run("run"), tmp_path / "net", re.compile(r"<([^<> ]+)>")
    code, copy = code.replace("ROOT", str(root)), place_of(run, str(root))
    for folder in (root, run.snapshot, copy):
        script = make(folder, {"out/a": "", "two words": ""}) / "job.sh"
        script.write_bytes(os.fsencode(marked.sub(r"\1", code).replace("^", "")))
    make(root, {"later": "", ".venv/pyvenv.cfg": ""})
    run.code.symlink_to(copy)
    Pointers(run, str(root), {"job.sh": script.stat().st_mtime_ns}, []).rewrite_scripts()
    assert os.fsdecode(script.read_bytes()) == marked.sub(str(copy), code).replace("^", '"${STOKER_PYTHONPATH-}":')


def test_a_tool_that_syncs_the_projects_environment_changes_a_copy(lab):
    venv.create(lab.work / ".venv", symlinks=True)
    before = state(lab.work)
    install = "import site; open(site.getsitepackages()[0] + '/added.py', 'w').write('print(1)')"
    run, log = said(lab, f'.venv/bin/python -c "{install}" && .venv/bin/python -m added')
    assert (log, listed(lab, run)) == ("1\n", [])
    assert state(lab.work) == before


@pytest.mark.parametrize(
    ("name", "content", "is_secret"),
    [
        *((name, "x", True) for name in ("hf_token.txt", "kaggle.json", "HF_TOKEN", "wandb_key.txt", "api-key.json")),
        *((name, "x", True) for name in ("token.txt", "client_secret_1.json", "db_password.txt", "server.pem")),
        ("notes.txt", f"mine is {TOKEN}\n", True),
        ("account.json", '{"username": "ada", "key": "0123456789abcdef0123456789abcdef"}', True),
        ("cloud.yaml", "region: x\naws_secret_access_key: wJalrXUtnFEMI/K7MDENG/bPxRfiCY", True),
        ("deploy", "-----BEGIN OPENSSH " + "PRIVATE KEY-----", True),
        ("setup_env.sh", f"#!/bin/sh\nexport HF={TOKEN}\n", True),
        ("secrets.sh", "x", True),
        ("keys.py", f"HF = '{TOKEN}'", True),
        *((name, "a\nb", False) for name in ("tokens.txt", "tokenizer.json", "token_ids.json", "id_to_token.json")),
        *((name, "a", False) for name in ("special_tokens_map.json", "secrets.py", "keys.txt", "keypoints.json")),
        ("tokenizer_config.json", '{"pad_token": "<pad>", "eos_token": "<|reserved_special_token_0|>"}', False),
        ("config.yaml", "api_key: ${oc.env:KEY}\nname: task-with-a-long-name-of-more-than-32-letters", False),
        ("samples.json", '[{"token": "0123456789abcdef0123456789abcdef"}]' * 20, False),
        ("train.py", f"login('{TOKEN}')", False),
    ],
)
def test_credentials_are_known_by_name_or_content(tmp_path, name, content, is_secret):
    assert holds_credentials(make(tmp_path, {name: content}) / name) == is_secret


def test_a_run_reads_credentials_and_no_copy_is_kept(lab, tmp_path):
    make(lab.work, {"hf_token.txt": TOKEN, "conf/kaggle.json": TOKEN, "conf/a.py": "", "notes": TOKEN})
    run, log = said(lab, "chmod 600 conf/kaggle.json; cat hf_token.txt conf/kaggle.json notes | wc -c")
    assert (log, listed(lab, run)) == (f"{3 * len(TOKEN)}\n", [])
    lab.cli("backup", tmp_path / "backup")
    assert not files_holding(TOKEN, lab.home.path, tmp_path / "backup")


def test_settings_with_a_key_among_them_cannot_change_unnoticed(lab):
    gate = waiter(lab, "config")
    make(lab.work, {"config.yaml": f"lr: 1\nhub: {TOKEN}"})
    run = lab.client.run("head -1 config.yaml", after=gate)["id"]
    make(lab.work, {"config.yaml": f"lr: 2\nhub: {TOKEN}"})
    open_gate(lab, "config")
    assert lab.ends(run, "failed")["reason"].startswith("config.yaml has changed since")
    lab.client.resume(run)
    lab.ends(run)
    assert lab.client.logs(run).endswith("lr: 2\n")


def test_a_restored_run_still_writes_to_its_own_copy(lab, new_lab, tmp_path):
    make(lab.work, {".gitignore": "out", "out/a": "mine", "out/b": "mine"})
    run, _ = said(lab, "if [ -e out/new ]; then echo x >> out/b; cat out/b; else touch out/new; false; fi", "failed")
    lab.cli("backup", tmp_path / "backup")
    (other := new_lab()).cli("restore", tmp_path / "backup")
    other.start().client.resume(run)
    other.ends(run)
    assert other.client.logs(run).endswith("minex\n") and (lab.work / "out/b").read_text() == "mine"


def test_get_fetches_files_of_any_size_and_name(lab):
    run, _ = said(lab, f"head -c 3000001 /dev/urandom > large; touch empty; echo x > {'é' * 90}")
    work = lab.home.run(run).code
    got = {path.name: path.read_bytes() for path in lab.client.get(run, "got")[:-1]}
    assert got == {name: (work / name).read_bytes() for name in ("large", "empty", "é" * 90)}


def test_get_overwrites_only_when_told_to(lab):
    run, _ = said(lab, "echo run > a; echo run > b")
    assert lab.client.get(run, "got") == lab.client.get(run, "got")
    Path("got/work/a").unlink()
    Path("got/work/b").write_text("own\n")
    with pytest.raises(ConflictError, match="work/b exists"):
        lab.client.get(run, "got")
    assert "--force" in lab.cli("get", run, "-o", "got", status=2).stderr
    assert [path.read_text() for path in Path("got/work").iterdir()] == ["own\n"]
    lab.cli("get", run, "-o", "got", "--force")
    assert Path("got/work/b").read_text() == "run\n"
    with pytest.raises(ConflictError, match="--force"):
        lab.client.export(run, make(lab.work, {"model.onnx": ""}) / "model.onnx")
