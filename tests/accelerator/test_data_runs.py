import shutil

import numpy as np
import pytest
import torch

from stoker.models.average import FollowWeights
from stoker.models.vision import audition
from stoker.models.vision.prediction import predict
from stoker.models.vision.trained import Trained
from tests.accelerator.simulated import DEVICE
from tests.tasks.discs import write_discs
from tests.tasks.scenes import write_scenes
from tests.training.helpers import records
from tests.vision.test_audition import small_networks, write_wedges  # noqa: F401
from tests.vision.test_classifier import EVERY_CHANGE, same

SETTINGS = {"epochs": 2, "batch_size": 10, "precision": "float32", "ema": 0.9, "augment": EVERY_CHANGE}


@pytest.fixture
def waits(gpu, monkeypatch):
    """By step, what the host waited for. It takes a run with `ema`."""
    real, found = FollowWeights.on_step, {}

    def note(callback, trial, step):
        real(callback, trial, step)
        found[step], gpu.waits = gpu.waits, []

    monkeypatch.setattr(FollowWeights, "on_step", note)
    return found


def test_it_trains_resumes_and_predicts_as_on_the_cpu(studio, shapes, on_cpu):
    studio.attempt(run := studio.submit(shapes, **SETTINGS), pause_at=3)
    loop = studio.attempt(run)
    with on_cpu():
        plain = studio.train(shapes, **SETTINGS)
    assert loop.trial.sets["train"].held[0].device == DEVICE
    assert same(studio.weights(run), studio.weights(studio.train(shapes, **SETTINGS).run.id))
    assert loop.scores == pytest.approx(plain.scores, rel=1e-2)

    pixels = np.array(loop.trial.dataset.split("test").images)
    there = Trained.open(studio.home.run(run).checkpoints, device=DEVICE)
    assert next(there.model.parameters()).device == DEVICE
    torch.testing.assert_close(there.outputs(pixels), studio.trained(run).outputs(pixels))
    files = [(path.name, path) for path in sorted(shapes.glob("*/*.png"))[::2]]
    for ours, theirs in zip(predict(there, files), predict(studio.trained(run), files), strict=True):
        assert ours == theirs | {"probabilities": pytest.approx(theirs["probabilities"], abs=1e-5)}


@pytest.mark.parametrize("settings", [{}, {"accumulate": 2, "class_weights": "balanced", "precision": "bfloat16"}])
@pytest.mark.parametrize("memory", [2**30, 0], ids=["held on the device", "read from the host"])
def test_an_ordinary_step_reads_nothing_back(studio, shapes, gpu, waits, settings, memory):
    gpu.total_memory = memory
    studio.train(shapes, **SETTINGS | settings | {"epochs": 1})
    assert [waits[step] for step in range(2, 6)] == [[]] * 4


@pytest.mark.parametrize(("capability", "precision"), [((9, 0), "bfloat16"), ((7, 5), "float16"), ((6, 1), "float32")])
def test_the_default_precision_suits_the_gpu(studio, shapes, gpu, capability, precision):
    gpu.capability = capability
    assert studio.prepare(shapes).spec.precision == precision


def test_sgd_bears_a_first_step_that_float16_skips(studio, shapes):
    # With this, PyTorch fills memory that nothing has written with NaN.
    settings = {"model": "lenet", "batch_size": 2, "optimizer": "sgd", "precision": "float16", "deterministic": True}
    try:
        loop = studio.train(shapes, steps=8, **settings)
    finally:
        torch.use_deterministic_algorithms(False)
    assert loop.trial.strategy.optimizers[0].defaults["fused"]
    assert loop.trial.strategy.save(None)["scaler"]["scale"] < 2**16
    assert np.isfinite(loop.scores["val/loss"])


def test_a_dataset_that_finds_no_room_is_read_from_the_host(studio, shapes, gpu):
    settings = {"model": {"name": "net.py:build"}, "steps": 2, "batch_size": 2, "precision": "float32"}
    gpu.largest_tensor = 20_000
    loop = studio.train(shapes, code={"net.py": NETWORK}, **settings)
    assert [samples.held for samples in loop.trial.sets.values()] == [None] * 3
    assert "no room for the dataset" in records(loop.run.id, "notice")[-1]["message"]


def test_frozen_features_are_computed_in_as_many_parts_as_it_takes(studio, shapes, gpu):
    first = studio.train(shapes, code={"net.py": NETWORK}, model="net.py:build", steps=1).run.id
    settings = {"model": {"name": f"run:{first}", "freeze": True}, "steps": 2, "precision": "float32"}
    roomy = studio.train(shapes, **settings)
    shutil.rmtree(studio.home.features)
    gpu.largest_tensor = 20_000
    assert studio.train(shapes, **settings).scores == pytest.approx(roomy.scores, rel=1e-4)


NETWORK = """
    from torch import nn

    def build(num_classes):
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, num_classes))
"""


@pytest.mark.parametrize("write", [write_discs, write_scenes])
def test_other_tasks_train_resume_and_predict_without_reading_back(studio, tmp_path, waits, write):
    settings, discs = {"epochs": 2, "batch_size": 8, "ema": 0.9}, write(tmp_path, 50)
    twin = studio.train(discs, **settings)
    assert [waits[step] for step in range(2, 6)] == [[]] * 4
    studio.attempt(run := studio.submit(discs, **settings), pause_at=3)
    assert studio.attempt(run).scores == twin.scores
    pixels = np.array(twin.trial.dataset.split("test").images)
    there = Trained.open(studio.home.run(run).checkpoints, device=DEVICE)
    torch.testing.assert_close(there.outputs(pixels), studio.trained(run).outputs(pixels))


@pytest.mark.usefixtures("small_networks")
def test_auto_compares_networks_on_the_device(studio, gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(audition, "_STEPS_ON_GPU", 2)
    loop = studio.train(write_wedges(tmp_path), steps=2)
    assert (loop.step, loop.trial.spec.model.freeze) == (2, False)
