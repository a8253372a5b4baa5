"""Which of the files that a command has written are a whole checkpoint, and which of them it resumes from."""

import io
import json
import os
import pickle
import time
import zipfile

import pytest

from stoker.launch.supervisor.self_saving.keeper import Keeper
from stoker.launch.supervisor.self_saving.place import Place
from stoker.runtime.folders import Home, RunRecord
from stoker.runtime.journal import Journal


def like_torch(**state):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"model": {"weight": 7}, **state}, 2))
    return content.getvalue()


WHOLE = like_torch()


def resumed_from(tmp_path, pattern, *attempts):
    """Each attempt writes these files in turn and crashes. Gives what the next finds: its entry, step and folder."""
    run, work, clock = Home(tmp_path).create().run("run"), tmp_path / "runs/run/code", time.time_ns() + 10**9
    work.mkdir(parents=True)
    run.write_record(RunRecord("run", {}, 0))
    run.submission_file.write_text('{"copied": {}}')
    for number, files in enumerate([*attempts, {}], 1):
        (attempt := run.attempt(number)).path.mkdir(parents=True)
        attempt.launch_file.touch()
        keeper = Keeper(attempt, Place(run, str(work), pattern), Journal(attempt.hardware_journal), lambda _: None)
        keeper.restore([])
        for name, content in files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_bytes(content)
            os.utime(work / name, ns=(clock := clock + 10**6, clock))
    return keeper.entry and (str(keeper.entry.relative_to(work)), keeper.newest.mark.step), work


def trainer(step, *names):
    return {f"out/checkpoint-{step}/{name}": b"{}" if name.endswith("json") else WHOLE for name in names}


ALL = ("config.json", "model.bin", "training_args.bin", "optimizer.pt", "trainer_state.json")
HYDRA = "logs/2027-01-02/13-05-{}/checkpoints/last.ckpt"


@pytest.mark.parametrize(
    ("pattern", "attempts", "expected"),
    [
        ("out", [{"out/log.txt": b"a", "out/args.pkl": WHOLE, "out/tb/events.out.tfevents.1": b"a"}], None),
        ("out", [{"out/ckpt.pt": WHOLE[:40]}], None),
        ("out", [{"out/ckpt.pt": like_torch(iter_num=250), "out/best.pt": WHOLE}], ("out/ckpt.pt", 250)),
        (
            "out",
            [{"out/state.json": json.dumps({"step": 3}).encode()}, {"out/state.json": b'{"st'}],
            ("out/state.json", 3),
        ),
        ("out", [{"out/net.pt": b"a" * 100}, {"out/net.pt": b"b" * 50}], ("out/net.pt", 1)),
        ("out", [{"out/net.pt": WHOLE, "out/adam.pt": WHOLE}, {"out/net.pt": like_torch(step=9)}], ("out", 1)),
        ("out", [trainer(5, *ALL[:2])], None),
        *(("out", [trainer(5, *ALL) | trainer(10, *ALL[:n])], ("out/checkpoint-5", 5)) for n in (1, 2, 4)),
        ("out/checkpoint-*", [trainer(5, *ALL), trainer(10, *ALL), trainer(15, *ALL[:2])], ("out/checkpoint-10", 10)),
        ("out", [trainer(5, *ALL) | {"out/model.bin": WHOLE}, trainer(10, *ALL)], ("out/checkpoint-10", 10)),
        ("out", [{"out/net_9.pt": WHOLE, "out/net_10.pt": WHOLE, "out/net_11.pt.tmp": WHOLE}], ("out/net_10.pt", 10)),
        ("logs", [{"logs/version_0/epoch=1-step=80.ckpt": WHOLE}], ("logs/version_0/epoch=1-step=80.ckpt", 80)),
        *(
            (pattern, [{HYDRA.format(n): like_torch(global_step=n)} for n in (11, 22)], (HYDRA.format(22), 22))
            for pattern in ("logs", "logs/**/last.ckpt", None)
        ),
        (None, [{"data/train.bin": WHOLE, "results.json": b"{}"}], None),
    ],
)
def test_the_newest_whole_save_is_resumed_from(tmp_path, pattern, attempts, expected):
    found, work = resumed_from(tmp_path, pattern, *attempts)
    assert found == expected
    if found and "checkpoint-" in found[0]:
        assert max(int(path.name.partition("-")[2]) for path in work.glob("out/checkpoint-*")) == found[1]


def test_files_of_two_saves_are_not_mixed(tmp_path):
    _, work = resumed_from(tmp_path, "out", {"out/net.pt": b"1", "out/adam.pt": b"1"}, {"out/net.pt": b"2"})
    assert [(work / "out" / name).read_bytes() for name in ("net.pt", "adam.pt")] == [b"1", b"1"]
