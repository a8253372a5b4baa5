"""Event files in both directions, checked against TensorBoard's own writer and reader, and CSV."""

import csv
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.summary import Writer
from torch.utils.tensorboard import SummaryWriter

from stoker.launch.capture.curves import Curves
from stoker.launch.tensorboard.curve_names import CurveNames
from stoker.launch.tensorboard.event_files import Scalar, event_records
from stoker.launch.tensorboard.follower import EventFollower
from stoker.launch.workspace import links
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.runtime.journal import Journal, read_journal
from stoker.spec.run import Spec
from tests.lab import REPOSITORY
from tests.system.scripts import open_gate


class Watch:
    def __init__(self, work, folder="runs"):
        self.path = work / "journal"
        self.journal = Journal(self.path)
        (attempt := RunFolder(work).attempt(1)).path.mkdir(parents=True, exist_ok=True)
        self.kept = Curves(attempt, self.journal, [], {})
        (run := RunFolder(work)).code.mkdir(exist_ok=True)
        self.follower = EventFollower(run, work if folder else run.code, folder, self.kept)

    def read(self):
        self.follower.search(to_the_end=True)
        self.follower.read()
        self.kept.hand_over()

    def records(self, kind):
        self.journal.flush()
        return [record for record, _ in read_journal(self.path) if record["kind"] == kind]

    def curves(self):
        self.read()
        curves = {}
        for record in self.records("scalars"):
            for name, flat in record["series"].items():
                curves.setdefault(name, []).extend(zip(flat[::3], flat[2::3], strict=True))
        return curves


def write_losses(folder, steps=(1, 2, 3)):
    with SummaryWriter(folder) as writer:
        for step in steps:
            writer.add_scalar("loss", step / 4, step)
    return max(folder.iterdir())


def test_every_kind_of_scalar_is_read_and_images_texts_and_histograms(tmp_path):
    watch = Watch(tmp_path)
    with SummaryWriter(tmp_path / "runs/Dec31_10-00-00_box") as writer:
        writer.add_scalar("plain", -math.inf, 1)
        writer.add_scalar("tensör", 0.5, 2, new_style=True)
        writer.add_scalar("double", 0.1, 3, new_style=True, double_precision=True)
        writer.add_scalar("before the start", 1, -1)
        writer.add_scalars("val/acc", {"top1": 0.25, "top5": 0.75}, 4)
        writer.add_histogram("weights", np.arange(640), 1)
        writer.add_image("picture", np.zeros((3, 2, 2)), 1)
        writer.add_text("note", "1", 1)
    writer = Writer(str(tmp_path / "runs/20261231/validation"))
    writer.add_scalar("epoch_loss", 2.0, 5)
    writer.close()
    assert watch.curves() == {
        "plain": [(1, -math.inf)],
        "tensör": [(2, 0.5)],
        "double": [(3, 0.1)],
        "val/acc/top1": [(4, 0.25)],
        "val/acc/top5": [(4, 0.75)],
        "validation/epoch_loss": [(5, 2.0)],
    }
    (image,), (text,), (histogram,) = map(watch.records, ("image", "text", "histogram"))
    assert (image["name"], text["name"], text["text"], histogram["name"]) == ("picture", "note", "1", "weights")
    assert (histogram["edges"][::64], histogram["counts"]) == ([0, 639], pytest.approx([10] * 64, abs=2))


def test_unnamed_files_are_found_but_not_those_that_were_only_copied(tmp_path):
    watch = Watch(tmp_path, None)
    write_losses(tmp_path / "code/outputs/2031-01-01/tb", [1])
    with SummaryWriter(tmp_path / "output") as writer:
        writer.add_scalar("hp_metric", -1, 0)
        writer.add_scalar("score", 1, 2)
    old = event_records([Scalar("theirs", 1, 1.6e9, 1.0)], created=1.6e9)
    (tmp_path / "code/events.out.tfevents.1").write_bytes(b"".join(old))
    assert watch.curves() == {"loss": [(1, 0.25)], "score": [(2, 1)]}


def test_two_folders_with_one_tag_stay_apart(tmp_path):
    watch = Watch(tmp_path)
    write_losses(tmp_path / "runs/fold1", [1])
    write_losses(tmp_path / "runs/fold2", [2])
    assert watch.curves() == {"loss": [(1, 0.25)], "fold2/loss": [(2, 0.5)]}


@pytest.mark.parametrize(
    ("folder", "tag"), [("baseline", "loss"), ("lightning_logs/version_0", "val_loss"), ("test", "Loss/train")]
)
def test_a_tag_keeps_its_name(tmp_path, folder, tag):
    assert CurveNames(tmp_path / "names.json").add(Path(folder), tag) == tag


def test_a_resume_goes_on_with_each_folders_own_curve(tmp_path):
    first = CurveNames(tmp_path / "names.json")
    assert [first.add(Path(f"2027-01-02/10-00-00/{job}"), "loss") for job in (0, 1)] == ["loss", "1/loss"]
    first.save()
    second = CurveNames(tmp_path / "names.json")
    names = [second.add(Path(f"2027-01-03/11-00-00/{job}"), "loss") for job in (2, 1, 0)]
    assert names == ["2/loss", "1/loss", "loss"]


def test_a_file_that_grows_by_single_bytes_gives_each_point_once(tmp_path):
    data = write_losses(tmp_path / "source").read_bytes()
    watch = Watch(tmp_path)
    (tmp_path / "runs").mkdir()
    with (tmp_path / "runs/events.out.tfevents.1").open("wb", buffering=0) as file:
        for byte in data:
            file.write(bytes([byte]))
            watch.read()
    assert watch.curves() == {"loss": [(1, 0.25), (2, 0.5), (3, 0.75)]}
    assert not watch.records("notice")


def test_damage_keeps_what_came_before_and_is_told_once(tmp_path):
    watch = Watch(tmp_path)
    path = write_losses(tmp_path / "runs")
    path.write_bytes(path.read_bytes()[:-6] + b"broken")
    assert watch.curves() == watch.curves() == {"loss": [(1, 0.25), (2, 0.5)]}
    (notice,) = watch.records("notice")
    assert f"runs/{path.name} is damaged" in notice["message"]


def test_old_files_are_passed_over_and_the_submitters_folder_is_left_alone(tmp_path):
    theirs, work = tmp_path / "theirs", tmp_path / "work"
    write_losses(theirs / "tb")
    write_losses(work / "copied")
    links.borrow(work / "logs", theirs)
    assert Watch(work, "copied").curves() == {}
    watch = Watch(work, "logs/tb")
    write_losses(theirs / "tb", [4])
    assert watch.curves() == {}
    for folder in ("logs", "logs/tb"):
        links.take_over(RunFolder(work), str(work / folder))
    write_losses(work / "logs/tb", [8])
    assert watch.curves() == {"loss": [(8, 2.0)]}


@pytest.mark.parametrize("folder", ["/var/runs", "../runs", "runs/../..", ".", ""])
def test_a_folder_that_runs_would_share_is_refused(folder):
    with pytest.raises(StokerError, match="tensorboard: expected a folder inside"):
        Spec.parse({"command": "true", "tensorboard": folder})


def test_only_a_command_takes_the_key():
    with pytest.raises(StokerError, match="tensorboard: is for a command"):
        Spec.parse({"trial": "a.py:B", "tensorboard": "runs"})


def test_an_unmodified_script_is_swept(shared_lab):
    lab = shared_lab
    shutil.copytree(REPOSITORY / "examples/tensorboard", lab.work, dirs_exist_ok=True)
    write_losses(lab.work / "runs/earlier")
    lab.write(".gitignore", "runs/")
    sweep = lab.json("train", "spec.yaml")
    assert lab.client.show(sweep["best"])["spec"]["params"] == {"lr": 0.03}
    for run in sweep["runs"]:
        steps = {name: steps for name, (steps, _) in lab.curves(run).items()}
        assert steps == {"train/loss": list(range(1, 101)), "val/loss": [20, 40, 60, 80, 100]}


def test_curves_are_live_and_a_restart_does_not_double_them_back(shared_lab):
    source = """
        import os, sys, time, stoker
        from tensorboard.summary import Writer
        again = os.path.exists("runs")
        writer, run = Writer("runs"), stoker.init()
        for step in range(21, 41) if again else range(1, 26):
            if step % 10 == 1:
                writer.add_scalar("epoch", float(again), step // 10)
            writer.add_scalar("loss", float(again), step)
        writer.close()
        while not os.path.exists(run.params["gate"]):
            time.sleep(0.02)
        sys.exit(not again)
    """
    lab = shared_lab
    run = lab.script(source, tensorboard="runs", max_restarts=1, params={"gate": str(lab.work.parent / "live")})
    assert lab.until(run, lambda each: each["step"] == 25)["state"] == "running"
    open_gate(lab, "live")
    assert lab.ends(run)["step"] == 40
    assert lab.curves(run) == {
        "loss": (list(range(1, 41)), [0] * 20 + [1] * 20),
        "epoch": ([0, 1, 2, 3], [0, 0, 1, 1]),
    }


def test_a_folder_that_stays_empty_is_pointed_out(shared_lab):
    run = shared_lab.ends(shared_lab.submit(command="true", tensorboard="rnus"))
    assert "No TensorBoard scalars appeared in rnus" in shared_lab.cli("show", run["id"]).stdout


def test_metrics_export_as_events_and_as_csv_that_holds_no_formula(shared_lab):
    source = """
        import stoker
        with stoker.init() as run:
            for step in range(1, 10_002):
                run.log({"train/loss": -1 / step}, step=step)
            run.log({"=1+1": float("-inf"), 'ü, "x"': float("nan")}, step=10_001)
    """
    lab = shared_lab
    lab.ends(run := lab.script(source))
    files = lab.json("metrics", run, "--csv", "out/all.csv", "--tensorboard", "tb")["files"]
    assert files == [str(lab.work / "out/all.csv"), str(lab.work / f"tb/{run}/events.out.tfevents.{run}")]
    stored = lab.client.metrics(run)["train/loss"]

    with (lab.work / "out/all.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for column in ("step", "time", "value"):
        assert [float(row[column]) for row in rows if row["metric"] == "train/loss"] == stored[column]
    last = {row["metric"]: row["value"] for row in rows}
    assert (last["'=1+1"], last['ü, "x"']) == ("'-inf", "nan")

    events = EventAccumulator(str(lab.work / "tb" / run), {"scalars": 0}).Reload()
    losses = [(event.step, event.wall_time, event.value) for event in events.Scalars("train/loss")]
    assert losses == list(zip(stored["step"], stored["time"], np.float32(stored["value"]).tolist(), strict=True))
    assert events.Scalars("=1+1")[0].value == -math.inf

    assert "Did you mean 'train/loss'" in lab.cli("metrics", run, "train/los", "--csv", "no.csv", status=2).stderr
    assert not (lab.work / "no.csv").exists()
    with pytest.raises(StokerError, match="is a folder"):
        lab.client.metrics_to_csv(run, lab.work / "tb")
    with pytest.raises(StokerError, match="Could not write"):
        lab.client.metrics_to_tensorboard(run, lab.work / "out/all.csv")
