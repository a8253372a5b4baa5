import shutil
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.upkeep import doctor
from tests.simulated_gpu import SimulatedGpus
from tests.system.scripts import counter, open_gate


def test_cleaning_frees_only_what_is_spare_old_and_ones_own(lab):
    finished, paused = lab.ends(counter(lab))["id"], counter(lab, "never")
    lab.until(paused, lambda run: len(run["checkpoints"]) > 1)
    lab.client.pause(paused)
    lab.ends(paused, "paused")
    for each in (6, 7):
        lab.client.data_add(lab.images("pets", each=each))
    use = lab.json("disk")
    assert {each["id"]: each["spare"] > 0 for each in use["runs"] + use["datasets"]} == {
        finished: True,
        paused: False,
        "pets@1": True,
        "pets@2": False,
    }
    assert all(each["bytes"] for each in use["runs"] + use["datasets"]) and "is spare" in lab.cli("disk").stderr
    assert lab.account("other").clean(0, delete=True)["bytes"] == lab.client.clean(delete=True)["bytes"] == 0
    listed = lab.json("clean", "--days", "0")
    assert len(lab.client.show(finished)["checkpoints"]) == 2
    assert lab.json("clean", "--days", "0", "--yes") == listed
    assert [each["step"] for each in lab.client.show(finished)["checkpoints"]] == [30]
    assert [each["version"] for each in lab.client.data_ls()] == [2]
    assert len(lab.client.show(paused)["checkpoints"]) == 2


def test_a_last_checkpoint_that_was_cleaned_away_is_not_taken_for_the_best(lab):
    source = """
        import stoker
        with stoker.init() as run:
            for step, loss in enumerate([1, 2], 1):
                run.log({"val/loss": loss}, step)
                with run.checkpoint(step) as folder:
                    (folder / "state").write_text(str(step))
    """
    run = lab.ends(lab.script(source, best="val/loss"))["id"]
    lab.client.clean(0, delete=True)
    with pytest.raises(StokerError, match=r"deleted the last checkpoint .* step 2. Use @best, which is from step 1"):
        lab.client.fork(run)
    lab.ends(lab.client.fork(f"{run}@best")["id"])


def test_the_doctor_names_gpus_that_torch_cannot_use_and_a_damaged_database(new_lab, tmp_path):
    gpus = SimulatedGpus(tmp_path, count=2)
    lab = new_lab(gpus.variables | {"CUDA_VISIBLE_DEVICES": ",".join(gpus.uuids)})
    lab.home.create().database.write_bytes(b"no database" * 100)
    lab.home.config.write_text("foldres: [/data]")
    found = {each["subject"]: each for each in lab.json("doctor", status=1)}
    assert {subject for subject, each in found.items() if each["verdict"] == "problem"} == {
        "torch",
        "database",
        "settings",
    }
    assert "GPU 1" in found["driver"]["message"] and "0 of the 2 GPUs" in found["torch"]["message"]
    assert "Did you mean 'folders'" in found["settings"]["message"]


def test_the_doctor_warns_of_a_kernel_that_cannot_keep_writes_apart(monkeypatch):
    monkeypatch.setattr(doctor.guard, "is_available", lambda: False)
    ((verdict, message),) = doctor._kernel()
    assert verdict == "warning" and "Linux 5.9" in message


@pytest.mark.parametrize(("kind", "verdict"), [("nfs4", "problem"), ("fuse.sshfs", "problem"), ("xfs", "ok")])
def test_the_doctor_sees_a_database_on_a_network_file_system(tmp_path, monkeypatch, kind, verdict):
    mounts = [("/", "ext4"), (str(tmp_path), "autofs"), (str(tmp_path), kind), (f"{tmp_path}-beside", "cifs")]
    table = [SimpleNamespace(mountpoint=place, fstype=each) for place, each in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    assert next(doctor._database(Home(tmp_path), tmp_path))[0] == verdict


def test_the_unit_is_valid_and_its_command_takes_over_with_runs_alive(new_lab, tmp_path):
    lab = new_lab(folder=tmp_path / "100% odd")
    (unit := tmp_path / "stoker.service").write_text(lab.cli("service").stdout)
    assert {"KillMode=process", "OOMPolicy=continue"} <= set(unit.read_text().splitlines())
    if shutil.which("systemd-analyze"):
        verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        assert (verified.returncode, "stoker.service" in verified.stderr) == (0, False), verified.stderr
    run = counter(lab.start(), "end")
    lab.until(run, lambda each: each["step"])
    earlier, lab.server = lab.server, subprocess.Popen([*lab.server.args, "--take-over"], env=lab.env)
    assert earlier.wait() == 0
    lab.await_server()
    open_gate(lab, "end")
    assert lab.ends(run)["attempts"] == 1
