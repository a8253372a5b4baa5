"""Reruns and forks of Stoker's loop. A server queues them and holds them, and they train in this process."""

import shutil

import pytest
import torch

from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json
from stoker.runtime.start import open_run
from stoker.training.weights import read_weights
from stoker.worker.train import prepare_loop
from tests.vision.studio import write_shapes

SETTINGS = {"model": "lenet", "batch_size": 16, "seed": 1, "precision": "float32", "keep_checkpoints": 9}


@pytest.fixture(scope="module")
def parent(module_lab):
    """A data run that has finished, after which the machine takes no more."""
    lab = module_lab
    images = write_shapes(lab.work / "shapes")
    run = lab.ends(lab.client.train(images, epochs=3, schedule="fixed", checkpoint_every="2 steps", **SETTINGS)["id"])
    shutil.rmtree(images)
    lab.client.drain(lab.client.top()["machines"][0]["name"])
    return run


@pytest.fixture
def train(module_lab, monkeypatch):
    monkeypatch.setenv("STOKER_HOME", str(module_lab.home.path))

    def in_this_process(queued):
        """On a copy of its folder that the server knows nothing of."""
        folder = module_lab.home.run(f"{queued['id']}-here")
        shutil.copytree(queued["folder"], folder.path, ignore=shutil.ignore_patterns("submission.json"))
        with open_run("", {}, folder.id) as run:
            loop = prepare_loop(run)
            assert loop.train()
        return loop

    return in_this_process


def weights(checkpoints, which="last"):
    return {name: each.tolist() for name, each in read_weights(checkpoints.select(which).path).items()}


def test_with_no_changes_both_end_on_the_parents_weights(module_lab, parent, train):
    folder = module_lab.home.run(parent["id"])
    client, saved = module_lab.client, Checkpoints(folder.checkpoints)
    for queued in (client.rerun(parent["id"]), client.fork(f"{parent['id']}@4")):
        loop = train(queued)
        assert all(weights(loop.run.checkpoints, which) == weights(saved, which) for which in ("last", "best"))
        settings = read_json(loop.run.attempt.run.settings_file)
        assert settings | {"name": None} == read_json(folder.settings_file) | {"name": None}


def test_a_lengthened_run_is_the_run_that_was_long_from_the_start(module_lab, parent, train):
    flat = {"epochs": 5, "schedule.warmup": "1 steps"}
    fork, whole = module_lab.client.fork(parent["id"], **flat), module_lab.client.rerun(parent["id"], **flat)
    assert fork["lineage"]["step"] == parent["step"]
    assert weights(train(fork).run.checkpoints) == weights(train(whole).run.checkpoints)


def test_changes_outlast_the_optimizers_state(module_lab, parent, train):
    changes = {"optimizer.lr": 0.25e-3, "optimizer.weight_decay": 0.5, "batch_size": 8, "accumulate": 2, "epochs": 4}
    loop = train(module_lab.client.fork(parent["id"], **changes))
    (optimizer,) = loop.trial.strategy.optimizers
    assert [optimizer.param_groups[0][key] for key in ("lr", "weight_decay")] == [0.25e-3, 0.5]
    assert (loop.feed.epochs_done, loop.feed.accumulate) == (4, 2)
    assert loop.step == loop.total_steps == parent["step"] + loop.feed.batches_per_epoch
    assert torch.equal(next(iter(optimizer.state.values()))["step"], torch.tensor(float(loop.step)))


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({}, "has finished.* more epochs or steps"),
        ({"name": "again"}, "nothing to train"),
        ({"optimizer.lr": 0.1}, "nothing to train"),
        ({"epochs": 2}, "after 3 epochs"),
        ({"epochs": 9, "model": "resnet18"}, "model=run:"),
        ({"epochs": 9, "optimizer": "sgd"}, "state of adamw"),
        ({"epochs": 9, "lr": 0.1}, "optimizer.lr"),
    ],
)
def test_a_change_that_cannot_take_effect_is_refused(module_lab, parent, changes, told):
    with pytest.raises(StokerError, match=told):
        module_lab.client.fork(parent["id"], **changes)
