"""Which evaluations need no job, and which jobs get a GPU."""

import os
import shutil

import pytest

from stoker.launch.plan import Plan
from stoker.runtime.checkpoints import WEIGHTS, Checkpoints
from stoker.runtime.errors import StokerError
from tests.lab import Lab
from tests.simulated_gpu import SimulatedGpus
from tests.vision.studio import write_shapes


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    return SimulatedGpus(tmp_path_factory.mktemp("gpus"), count=1)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, gpus):
    lab = Lab(tmp_path_factory.mktemp("lab"), gpus.variables | {"CUDA_VISIBLE_DEVICES": gpus.uuids[0]}).start()
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def run(lab, shapes):
    settings = {"model": "lenet", "steps": 2, "validate_every": "1 step", "checkpoint_every": "1 step"}
    return lab.ends(lab.submit(data=str(shapes), resources={"gpus": 0}, **settings))["id"]


def exists(lab, model, **request):
    """Whether the result is there at once. If not, the job is cancelled."""
    job = lab.client.call("POST", "/models/evaluations", json={"model": model, **request})
    if job["state"] != "finished":
        lab.client.call("POST", f"/jobs/{job['id']}/cancel")
    return job["state"] == "finished"


def test_the_runs_own_test_is_there_for_the_checkpoint_and_options_that_it_had(lab, run):
    step = lab.client.evaluate(run)["step"]
    assert exists(lab, run) and exists(lab, f"{run}@{step}", split="test")
    assert not exists(lab, f"{run}@{3 - step}")
    assert not exists(lab, run, split="val") and not exists(lab, run, threshold=0.3)
    assert "Accuracy" in lab.client.report(run, lab.work / "report.html").read_text()


def test_a_folders_result_is_there_until_anything_differs(lab, run, tmp_path):
    folder = write_shapes(tmp_path / "new", {"bars": 3}, seed=5)
    data, image = {"path": str(folder)}, folder / "bars" / "000.png"
    first = lab.client.evaluate(run, folder)
    assert exists(lab, run, data=data) and lab.client.evaluate(run, folder) == first
    assert not exists(lab, f"{run}@{3 - first['step']}", data=data)
    assert not exists(lab, run, data=data, threshold=0.3)
    # As `cp -p` of another file of this size would.
    before = image.stat()
    image.write_bytes(image.read_bytes()[::-1])
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not exists(lab, run, data=data)


def test_a_tables_result_follows_the_images_that_it_names(lab, run, tmp_path):
    images = write_shapes(tmp_path / "images", {"bars": 2, "box": 2}, seed=6)
    (table := tmp_path / "lists" / "new.csv").parent.mkdir()
    table.write_text("path,label\n" + "".join(f"{each},{each.parent.name}\n" for each in images.glob("*/*")))
    lab.client.evaluate(run, table)
    assert exists(lab, run, data={"path": str(table)})
    shutil.copy(images / "box" / "000.png", images / "bars" / "000.png")
    assert not exists(lab, run, data={"path": str(table)})


def test_a_damaged_checkpoint_is_refused_though_its_result_exists(lab, run):
    file = Checkpoints(lab.home.run(run).checkpoints).select().path / WEIGHTS
    whole, before = file.read_bytes(), file.stat()
    assert exists(lab, run)
    file.write_bytes(whole[::-1])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    try:
        with pytest.raises(StokerError, match="damaged"):
            lab.client.evaluate(run)
    finally:
        file.write_bytes(whole)


def test_a_large_folder_gets_the_gpu_and_the_cpu_when_torch_cannot_use_that(lab, run, gpus, tmp_path):
    jobs = set()
    folder = write_shapes(tmp_path / "many", {"bars": 100})
    assert len(lab.client.predict(run, folder, on_progress=lambda job: jobs.add(job["id"]))) == 100
    job = lab.home.job(*jobs)
    assert [Plan.read(job.attempt(number)).gpus for number in job.attempt_numbers()] == [gpus.uuids, []]
    assert lab.client.call("GET", "/usage/users")[0]["gpu_hours"] > 0
    assert lab.client.top()["machines"][0]["gpus"][0]["state"] == "free"
    # The earlier tests' were small.
    others = [lab.home.job(path.name) for path in lab.home.jobs.iterdir() if path != job.path]
    assert not any(each.read_record().spec["resources"]["gpus"] for each in others)
