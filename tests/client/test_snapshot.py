import pytest

from stoker.client import snapshot
from stoker.client.specs import read_spec
from stoker.runtime.errors import StokerError


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content.encode())


def plan(root):
    taken = snapshot.take_snapshot(root)
    return [sorted(str(path.relative_to(root)) for path in paths) for paths in (taken.files, taken.linked)]


def test_code_is_copied_and_ignored_large_hidden_and_secret_paths_are_linked(tmp_path):
    make(tmp_path, {".gitignore": "\ufeff*.log\r\n!keep.log\r\nout/\r\n", "src/.stokerignore": "local.py"})
    make(
        tmp_path,
        dict.fromkeys(["train.py", "a.log", "keep.log", "out/x.py", "src/net.py", "src/local.py", "secrets.py"], ""),
    )
    make(
        tmp_path,
        dict.fromkeys([".env", "key.pem", "secrets.yaml", ".git/HEAD", "src/__pycache__/x", "env/pyvenv.cfg"], ""),
    )
    make(tmp_path, {"src/big.npy": 11 * 2**20, **{f"data/{name}.jpg": 4 * 2**20 for name in "abc"}})
    make(tmp_path, {f"many/{number}.txt": "" for number in range(1001)})
    (tmp_path / "results").mkdir()
    assert plan(tmp_path) == [
        ["keep.log", "results", "secrets.py", "src/net.py", "train.py"],
        [
            ".env",
            ".gitignore",
            "a.log",
            "data",
            "env",
            "key.pem",
            "many",
            "out",
            "secrets.yaml",
            "src/.stokerignore",
            "src/big.npy",
            "src/local.py",
        ],
    ]


def test_the_repositorys_ignore_file_counts_unless_it_ignores_the_folder_itself(tmp_path):
    make(
        tmp_path, {".git/HEAD": "", ".gitignore": "*.pt\nscratch/", "lab/a.py": "", "lab/a.pt": "", "scratch/a.py": ""}
    )
    assert plan(tmp_path / "lab") == [["a.py"], ["a.pt"]]
    assert plan(tmp_path / "scratch") == [["a.py"], []]


def test_too_much_to_copy_is_refused(tmp_path):
    make(tmp_path, {f"{number}.bin": 9 * 2**20 for number in range(12)})
    with pytest.raises(StokerError, match=r"limit is 100 MB.*\.stokerignore"):
        snapshot.take_snapshot(tmp_path)


def test_paths_in_a_file_are_its_own_and_those_typed_are_the_callers(tmp_path, monkeypatch):
    make(tmp_path, {"project/spec.yaml": "data: ./images\nmodel: {name: nets/net.py:build, weights: old.pt}"})
    monkeypatch.chdir(tmp_path)
    local = read_spec("project/spec.yaml", {"model.weights": "new.pt"})
    assert local.code_root == tmp_path / "project"
    assert local.values == {
        "data": f"{tmp_path}/project/images",
        "model": {"name": "nets/net.py:build", "weights": f"{tmp_path}/new.pt"},
    }
    assert read_spec("flowers", {}).values == {"data": "flowers"}
    assert read_spec("server:/srv/flowers", {}).values == {"data": "server:/srv/flowers"}


def test_a_command_uses_the_copy_of_its_script_and_keeps_other_paths_as_typed(tmp_path, monkeypatch):
    make(tmp_path, {"project/train.py": ""})
    monkeypatch.chdir(tmp_path / "project")
    local = read_spec({"command": ["python", f"{tmp_path}/project/train.py", "--data=../images"]}, {})
    assert local.values == {"command": "python ./train.py --data=../images"}


def test_a_dataset_is_linked_after_a_look_at_few_of_its_folders(tmp_path, monkeypatch):
    make(tmp_path, {f"data/{label}/{name}.jpg": 6 * 2**20 for label in range(60) for name in "ab"})
    make(tmp_path, {f"runs/{number}/.done": "" for number in range(60)} | {"runs/plots/draw.py": ""})
    listed, scandir = [], snapshot.os.scandir
    monkeypatch.setattr(snapshot.os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    files, linked = plan(tmp_path)
    assert files == ["runs/plots/draw.py"] and "data" in linked
    assert sum(folder.parent.name == "data" for folder in listed) < 30
