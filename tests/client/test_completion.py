import os
import select
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stoker.cli.main import app

ODD = "it's $(odd) one!"


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.client.drain(module_lab.client.top()["machines"][0]["name"])
    for name in ("flowers", ODD, "twin", "twin"):
        module_lab.client.call("POST", "/runs", json={"spec": {"command": "true", "name": name}})
    module_lab.write("data-folder/a.txt", "")
    return module_lab


def offered(line):
    done = CliRunner().invoke(app, ["completion", "zsh", "--line", f"stoker {line}"], catch_exceptions=False)
    return "files" if done.exit_code else done.output.splitlines()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("she", ["shell"]),
        ("webhook t", ["test"]),
        ("ls --state f", ["finished", "failed"]),
        ("train x --det", ["--detach"]),
        ("train x -e KEY schedule.mi", ["schedule.min_lr="]),
        ("train x optimizer=ada", ["optimizer=adagrad", "optimizer=adadelta", "optimizer=adam", "optimizer=adamw"]),
        ("train x precision=float32,b", ["precision=float32,bfloat16"]),
        ("train x search.space.shuffle=t", ["search.space.shuffle=true"]),
        ("shell t", ["tags=", "time_limit="]),
        ("shell resources.me", ["resources.memory="]),
        ("config web", ["webhook="]),
        ("data add x enc", ["encoding="]),
        ("run epo", "files"),
        ("run -- python ", "files"),
        ("train data=./", "files"),
        ("top ", []),
    ],
)
def test_commands_options_keys_and_choices(line, words):
    assert offered(line) == words


def test_runs_come_from_a_server_that_is_there_and_none_is_started(lab, monkeypatch, tmp_path):
    monkeypatch.setenv("STOKER_HOME", str(tmp_path / "home"))
    assert offered("show ") == "files"
    assert not (tmp_path / "home").exists()
    monkeypatch.setenv("STOKER_HOME", str(lab.home.path))
    twins = [run["id"] for run in lab.client.ls(filter="twin")]
    assert sorted(offered("cancel flowers ")) == sorted(["flowers", ODD, *twins])
    lab.client.change("flowers", project="thesis", tags=["paper", "old"])
    assert (offered("ls --project th"), offered("run tags=old,p")) == (["thesis"], ["tags=old,paper"])
    assert offered("run after=flo") == ["after=flowers"]
    assert offered(f"logs {twins[0][:6]}") == twins[:1]


@pytest.mark.parametrize("shell", ["bash --norc", "zsh -f", "fish -N"])
def test_tab_in_a_real_shell(lab, shell):
    name = shell.split()[0]
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    lab.write("script", CliRunner().invoke(app, ["completion", name]).output)
    # What is run in the end shows how the shell has read the line.
    shows = "printf '<%s>' $argv; end" if name == "fish" else "{ printf '<%s>' \"$@\"; }"
    typed = [
        f"source ./script; function stoker{';' if name == 'fish' else ''} {shows}",
        "stoker train data-\t precis\tb\t",
        "stoker show it\t",
        'stoker show "it\t',
        "stoker end",
    ]
    screen, device = os.openpty()
    start = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
    variables = lab.env | {"HOME": str(lab.work), "TERM": "xterm"}
    process = subprocess.Popen([sys.executable, "-c", start, *shell.split()], stdin=device, env=variables, cwd=lab.work)
    os.write(screen, "".join(f"{line}\n" for line in typed).encode())
    shown = b""
    while b"<end>" not in shown and select.select([screen], [], [], 30)[0]:
        shown += os.read(screen, 4096)
    process.kill()
    process.wait()
    os.close(screen)
    os.close(device)
    assert "<precision=bfloat16>" in (text := shown.decode().replace("data-folder/", "data-folder"))
    assert "<train><data-folder>" in text and text.count(f"<show><{ODD}>") == 2
