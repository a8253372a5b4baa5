"""No run changes its submitter's files or sees another's writes, unless `share` says so."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stoker.client import placement
from stoker.launch.workspace import guard, seccomp
from stoker.runtime.errors import StokerError
from tests.lab import until
from tests.system.scripts import open_gate, waiter
from tests.workspace.projects import LARGE, bytes_in, listed, make, said, state


def python(source):
    return f"python -S -c 'import os, pathlib, shutil; P = pathlib.Path; {source}'"


# Each works on a folder D of its own.
WAYS = [
    "echo new > D/a; echo more >> D/sub/b; echo x > D/sub/new; : > D/sub/deep/c",
    "printf X | dd of=D/a conv=notrunc status=none; truncate -s 2 D/sub/b; sed -i s/c/z/ D/sub/deep/c",
    "echo new > D/tmp; mv D/tmp D/a; mv D/sub/b D/b; mv D/sub D/moved; echo more >> D/moved/deep/c",
    "rm D/a; unlink D/sub/b; rmdir D/sub 2>&1; unlink D/sub 2>&1; mkdir D/sub 2>&1; mkdir -p D/sub/x/y",
    "rm -r D; mkdir D; echo again > D/a",
    "find D -name c -delete; find D -name z -execdir rm z ';'",
    "mv D D.old; mkdir D; echo more >> D.old/a; cp -r D.old/sub D/; echo more >> D/sub/b; cat D.old/sub/b",
    "chmod -R go-rwx D; touch -d 2001-01-01 D/a; stat -c '%a %y' D/a",
    "ln D/a D/hard; rm D/a; echo more >> D/hard; ln -s sub/b D/soft; echo more >> D/soft",
    "cd D/sub; echo new > b; cd deep; echo new > ../../a",
    'echo new > "$(realpath D/a)"; echo new > "$(realpath D/sub)/b"; echo new > D/sub/../n',
    "echo more >> D/latest/b; echo more >> D/away/far; echo x > D/away/n; readlink D/latest",
    "tar c D/sub | tar t | sort; grep -rl b D/sub; tar cf D.tar D/sub; echo x > D/sub/b; tar xf D.tar",
    python('shutil.rmtree("D"); os.makedirs("D/sub")'),
    python('P("D/sub/b").resolve().write_text("new"); f = open("D/a", "r+"); f.write("X"); f.close()'),
    python('P("D/n").touch(); print(len(list(P("D/sub").rglob("*")))); shutil.copytree("D", "D.copy")'),
    python('import sqlite3; c = sqlite3.connect("D/sub/db"); c.execute("create table t(x)"); c.commit()'),
    python('os.mkdir("D.new"); shutil.rmtree("D/sub/deep"); os.replace("D.new", "D/sub/deep")'),
    python('d = os.open("D/sub", 0); os.unlink("b", dir_fd=d); os.mkdir("deep/n", dir_fd=d)'),
    python('from socket import *; socket(AF_UNIX).bind("D/sub/s"); socket(AF_UNIX).bind(""); os.unlink("D/sub/s")'),
    python('import mmap; f = open("D/a", "r+b"); mmap.mmap(f.fileno(), 0)[0] = 88'),
]


def test_every_way_to_write_does_what_it_does_in_a_shell_but_to_a_copy(lab, tmp_path):
    files = {"a": "aaa", "sub/b": "bbb", "sub/db": "", "sub/deep/c": "ccc", "sub/deep/1/2/3/4/5/6/z": "z"}
    script = ["exec 2>&1"]
    for root in (lab.work, twin := tmp_path / "twin/project"):
        make(root, {".gitignore": "d*"})
        for number in range(len(WAYS)):
            away = make(root.parent / f"away{number}", {"far": "far"})
            make(root / f"d{number}", files | {"latest": Path("sub"), "away": away})
    for number, way in enumerate(WAYS):
        show = "find D/ -path D/away -prune -o -printf '%p %y\\n' | sort; find -L D -type f | sort | xargs -r cksum"
        script.append(f"echo way {number}; ({way}); echo status $?; {show}".replace("D", f"d{number}"))
    lab.write("ways.sh", "\n".join(script))
    before = state(lab.work.parent)
    expected = subprocess.run(["bash", lab.work / "ways.sh"], cwd=twin, capture_output=True, text=True).stdout
    assert expected.count("status 0") == len(WAYS)
    assert said(lab, "bash ways.sh")[1].split("way ") == expected.split("way ")
    assert state(lab.work.parent) == before


def test_large_data_is_read_where_it_is_and_each_run_has_its_own_writes(lab, tmp_path):
    make(lab.work, {".gitignore": "out\ndata", "out/last.pt": LARGE, "data/all.bin": 3 << 30, "top.pt": LARGE})
    before = state(lab.work)
    line = "head -qc 8 out/last.pt top.pt data/all.bin; ls data; echo {n} | tee out/last.pt top.pt data/cache >&-"
    sweep = lab.json("run", "params.n=1,2", "--", "bash", "-c", f"{line} 2>&-; mkdir -p kept/in; chmod 500 kept")
    assert state(lab.work) == before
    members = [each["id"] for each in reversed(lab.client.ls()) if each["sweep"] == sweep["id"]]
    assert len(members) == 2
    for number, run in enumerate(members, 1):
        assert lab.client.logs(run) == "original" * 3 + "all.bin\n"
        assert listed(lab, run) == ["work/data/cache", "work/out/last.pt", "work/top.pt"]
        assert {path.read_text() for path in lab.client.get(run, tmp_path / run)[:-1]} == {f"{number}\n"}
        assert bytes_in(lab.home.run(run).path) < 1 << 20
    lab.client.rm(sweep["id"])
    until(lambda: not any(lab.home.scratch.iterdir()))
    assert state(lab.work) == before


def test_files_in_a_folder_made_read_only_are_changed_and_fetched_whatever_their_names(lab, tmp_path):
    make(lab.work, {".gitignore": "out", "out/caf\udce9": "mine\n"})
    run, log = said(lab, "chmod 555 out; for file in out/*; do echo more >> $file; done; stat -c %a out")
    assert log == "555\n"
    fetched, _ = lab.client.get(run, tmp_path / "got")
    assert (fetched.name, fetched.read_text()) == ("caf\\xe9", "mine\nmore\n")


def test_ranks_write_to_one_copy(lab):
    make(lab.work, {".gitignore": "out", "out/log": "mine\n"})
    run, _ = said(lab, "for i in 1 2 3; do echo $RANK >> out/log; done", **{"parallel.workers": 2})
    assert sorted((lab.home.run(run).code / "out/log").read_text().split()) == [*"000111", "mine"]
    assert (lab.work / "out/log").read_text() == "mine\n"


def test_a_trial_writes_to_its_own_copy_and_to_what_it_shares(lab):
    make(lab.work, {".gitignore": "out", "out/last.pt": "mine", "../data/width": "3"})
    source = """
        import pathlib, stoker, torch
        class Mine(stoker.Trial):
            def build_model(self):
                return torch.nn.Linear(int(pathlib.Path("../data/width").read_text()), 1)
            def build_data(self):
                for name in ("out/last.pt", "cache"):
                    torch.save(1, name)
                return torch.ones(4, 3), None
            def step(self, model, batch):
                return {"loss": model(batch).mean()}
    """
    lab.write("mine.py", source)
    lab.ends(run := lab.submit(trial="mine.py:Mine", steps=1, share="cache"))
    assert "work/out/last.pt" in listed(lab, run)
    assert (lab.work / "out/last.pt").read_text() == "mine" and (lab.work / "cache").stat().st_size


def test_a_full_path_into_the_project_changes_nothing_that_is_there(lab):
    make(lab.work, {".gitignore": "out", "out/last.pt": "mine", "notes": "mine"})
    ways = ["echo x > @/out/last.pt", "echo x > @/out/new", "rm @/notes", "mv @/notes @/n", "chmod 0 @/notes"]
    lab.write("ways", "; ".join(ways).replace("@", str(lab.work)))
    before = state(lab.work)
    run, _ = said(lab, f"echo x > {lab.work}/out/last.pt; echo x > $NOTES", env={"NOTES": f"{lab.work}/notes"})
    assert listed(lab, run) == ["work/notes", "work/out/last.pt"]
    log = said(lab, "bash ways", "failed")[1]
    assert log.count("Read-only file system") == len(ways) and "share=" in log
    assert state(lab.work) == before


def test_a_full_path_through_a_link_in_the_project_changes_nothing_where_it_leads(lab, tmp_path):
    scratch = make(tmp_path / "scratch", {"out/last.pt": "mine", "cache/a": ""})
    ways = ("echo x > {}/out/last.pt", "rm {}/out/last.pt", "mkdir {}/out/new", "echo shared > {}/cache/a")
    script = "\n".join([*(way.format(lab.work) for way in ways), f"touch {scratch}/named"])
    make(lab.work, {"out": scratch / "out", "cache": scratch / "cache", "ways": script})
    before = state(scratch / "out")
    assert said(lab, "bash ways", share=["cache"])[1].count("Read-only file system") == 3
    assert state(scratch / "out") == before
    assert (scratch / "cache/a").read_text() == "shared\n" and (scratch / "named").exists()


def test_runs_that_add_to_the_project_by_a_full_path_change_only_their_own_files(lab):
    first = """
        mkdir -p @/part/in; echo first > @/part/in/a; mv @/part @/results; echo again >> @/results/in/a
        echo first > @/results/best; rm @/results/best; (umask 077; echo key > @/results/key)
        touch @/ready; until [ -e @/go ]; do sleep 0.02; done
        echo first > @/results/best; echo first > @/results/second; rm @/results/mine; true
    """
    second = "echo second | tee @/results/in/a @/results/best @/results/second; touch @/go"
    make(lab.work, {"first": first.replace("@", str(lab.work)), "second": second.replace("@", str(lab.work))})
    gate = waiter(lab, "second")
    runs = lab.client.run("bash first"), lab.client.run("bash second", after=gate)
    until((lab.work / "ready").exists)
    results = make(lab.work / "results", {"mine": "mine\n"})
    open_gate(lab, "second")
    for run in runs:
        lab.ends(run["id"])
    found = [(results / name).read_text() for name in ("in/a", "best", "second", "mine")]
    assert found == ["first\nagain\n", "second\n", "second\n", "mine\n"]
    assert (results / "key").stat().st_mode & 0o777 == 0o600


def test_what_is_shared_is_written_in_place(lab):
    files = {".gitignore": "data", "data/x": "x", "data/cache/old": "", "small/a": "a", "table.csv": "1\n"}
    make(lab.work, files | {"gone/a": ""})
    line = (
        "echo n > data/cache/n; rm data/cache/old; echo y > data/x; echo b >> small/a; mkdir fresh; echo f > fresh/f; "
        "echo 2 > t; mv t table.csv; rm -r gone; echo s > ../beside; echo more >> $0/small/a"
    )
    share = "share=data/cache,small,table.csv,fresh,gone,../beside"
    lab.cli("run", share, "--", "bash", "-ec", line, lab.work)
    assert {str(path.relative_to(lab.work)): path.read_text() for path in lab.work.rglob("*") if path.is_file()} == {
        ".gitignore": "data",
        "data/x": "x",
        "data/cache/n": "n\n",
        "small/a": "ab\nmore\n",
        "table.csv": "2\n",
        "fresh/f": "f\n",
    }
    assert (lab.work.parent / "beside").read_text() == "s\n"
    said(lab, "echo all > whole", share=".")
    assert (lab.work / "whole").read_text() == "all\n"


@pytest.mark.parametrize("share", [["data", "made"], "."])
def test_a_run_sees_what_those_before_it_shared(lab, share):
    make(lab.work, {"data/x": "stale\n"})
    gate = waiter(lab, "prepare")
    first = lab.client.run(["sh", "-c", "echo fresh > data/x; mkdir made; echo new > made/y"], share=share, after=gate)
    second = lab.client.run(["true"], after=first["id"])
    third = lab.client.run(["sh", "-c", "cat data/x made/y; echo own > data/x"], after=second["id"])["id"]
    open_gate(lab, "prepare")
    lab.ends(third)
    assert (lab.client.logs(third), (lab.work / "data/x").read_text()) == ("fresh\nnew\n", "fresh\n")


def test_runs_from_another_machine_share_an_upload_but_not_their_writes(lab, monkeypatch):
    afar = lab.account("afar")
    monkeypatch.setattr(placement, "identities", lambda path: ["on another disk"])
    make(lab.work, {"data/big": LARGE, "data/state": "first\n", "data/kaggle.json": "{}", "../labels/a": "beside\n"})
    line = ["sh", "-c", "cat data/state ../labels/a; ls data; echo changed | tee data/state > ../labels/a"]
    runs = [afar.run(line) for _ in range(2)]
    assert runs[0]["code"]["left_out"] == ["data/kaggle.json"]
    with pytest.raises(StokerError, match="share: the server cannot reach"):
        afar.run(line, share="data")
    make(lab.work, {"there": make(lab.work.parent / "server", {"x": "x"})})
    for share, expected in ((None, "x"), ("there", "y\n")):
        lab.ends(afar.run(["sh", "-c", "echo y > there/x"], share=share)["id"])
        assert (lab.work / "there/x").read_text() == expected
    shutil.rmtree(lab.work.parent / "labels")
    for run in (each["id"] for each in runs):
        lab.ends(run)
        assert lab.client.logs(run) == "first\nbeside\nbig\nstate\n"
        assert bytes_in(lab.home.run(run).path) < 1 << 20
        assert "work/data/state" in listed(lab, run)


def test_what_a_script_saved_is_found_again_and_outlives_being_overwritten(lab, tmp_path):
    make(lab.work, {".gitignore": "out", "out/last.pt": "mine\n"})
    line = (
        "cat out/last.pt; n=$TORCHELASTIC_RESTART_COUNT; echo $n > out/last.pt; echo $n >> log; "
        "rm -rf old; mv saved old; mkdir saved; echo $n > saved/w; echo $n > t; mv t $STOKER_OUTPUT/best; [ $n = 2 ]"
    )
    line = f"exec 2>&-; echo $TORCHELASTIC_RESTART_COUNT > common; {line}"
    run, log = said(lab, line, max_restarts=2, parallel="ddp", share="common")
    assert [each for each in log.splitlines() if not each.startswith("stoker:")] == ["mine", "0", "1"]
    got = {str(path.relative_to(tmp_path / "got")): path.read_text() for path in lab.client.get(run, tmp_path / "got")}
    assert {name: text for name, text in got.items() if name.startswith("earlier/")} == {
        "earlier/attempt-1/output/best": "0\n",
        f"earlier/attempt-1/shared{lab.work}/common": "0\n",
        f"earlier/attempt-2/shared{lab.work}/common": "1\n",
        "earlier/attempt-1/work/out/last.pt": "0\n",
        "earlier/attempt-2/output/best": "1\n",
        "earlier/attempt-2/work/old/w": "0\n",
        "earlier/attempt-2/work/out/last.pt": "1\n",
    }
    assert got["work/log"] == "0\n1\n2\n"


FULL_PATHS = """
    import os, shutil, sys, tempfile
    from pathlib import Path
    # In the place of the real one, which writes from compiled code.
    Path("torch").mkdir(), Path("torch/serialization.py").write_text("def save(obj, f): pass")
    from torch.serialization import save
    for way in (
        'open("@/out/a", "a")', 'open("@/out/new", "w")', 'os.open(b"@/ways.py", os.O_RDWR)', 'os.remove("@/ways.py")',
        'shutil.rmtree("@/out")', 'os.rename("@/out", "@/old")', 'os.replace("job.sh", "@/job.sh")',
        'os.chmod("@/job.sh", 0)', 'os.truncate("@/job.sh", 0)', 'open("@/away/a", "w")',
        'open("out/hf_token.txt", "w")', 'save(1, "@/out/a")', 'save(1, f=Path("@/out/a"))',
    ):
        try:
            eval(way)
        except OSError as error:
            print("refused" if error.strerror == "Read-only file system" else error)
    os.makedirs("@/out", exist_ok=True), os.makedirs("@/part/in")
    Path("@/part/in/b").write_text("first"), os.rename("@/part", "@/new"), Path("@/new/in/b").write_text("again")
    tempfile.NamedTemporaryFile(dir="@/new").close()
"""


def test_without_seccomp_a_run_gets_copies_or_is_refused(new_lab, monkeypatch):
    def start():
        # A process can have one listener only, so beneath this one the server finds none.
        listener = seccomp.listen({}) if guard.is_available() else None
        return new_lab().start(), listener

    with ThreadPoolExecutor(1) as thread:
        lab, listener = thread.submit(start).result()
    monkeypatch.chdir(lab.work)
    make(lab.work, {".gitignore": "out", "out/a": "mine", "out/hf_token.txt": "hush", "../data/x": "beside"})
    before = state(lab.work)
    line = "cat out/* ../data/x; echo x > out/a; exit 1"
    run, log = said(lab, line, "failed", max_restarts=1)
    assert log == "minehushbesidestoker: attempt 2\nx\nhushbeside" and state(lab.work) == before
    assert listed(lab, run) == ["work/out/a", "earlier/attempt-1/work/out/a"]
    (lab.work / "away").symlink_to(make(lab.work.parent / "scratch", {"a": "mine"}))
    lab.write("ways.py", FULL_PATHS.replace("@", str(lab.work)))
    lab.write("job.sh", f"echo x > {lab.work}/out/a; cd {lab.work}; rm -r out/a; PYTHONPATH=. python ways.py")
    before = state(lab.work.parent / "scratch"), state(lab.work)
    log = said(lab, "bash job.sh")[1]
    assert log.count("refused") == 13 and "share=" in log
    assert (lab.work / "new/in/b").read_text() == "again"
    shutil.rmtree(lab.work / "new")
    assert (state(lab.work.parent / "scratch"), state(lab.work)) == before
    make(lab.work, {"data/all.bin": 2 << 30})
    with pytest.raises(StokerError, match=r"add share=data$"):
        lab.client.run("true")
    assert said(lab, "head -c 8 data/all.bin", share="data")[1] == "original"
    if listener:
        os.close(listener)
