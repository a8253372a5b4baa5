"""Steps that are replayed as graphs end on the bits of steps that are not."""

import pytest
import torch

from stoker.models.vision.trial import ImageTrial
from stoker.training import devices
from tests.training.helpers import records
from tests.training.taped import Tape, use_tapes
from tests.vision.test_classifier import EVERY_CHANGE, same

# An epoch is four batches of 10 and a short one.
SETTINGS = {"epochs": 4, "batch_size": 10, "precision": "float32", "ema": 0.9, "augment": EVERY_CHANGE}


@pytest.fixture(scope="module")
def plain(_studio, shapes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_studio.home.path))
        loop = _studio.train(shapes, **SETTINGS)
        return _studio.weights(loop.run.id), loop.recorder.latest


def test_each_shape_that_recurs_is_replayed(studio, shapes, plain, monkeypatch):
    tapes = use_tapes(monkeypatch)
    loop = studio.train(shapes, **SETTINGS)
    assert [tape.replays for tape in tapes] == [16 - 2, 4 - 2]
    assert same(studio.weights(loop.run.id), plain[0]) and loop.recorder.latest == plain[1]


def test_a_resume_is_exact(studio, shapes, plain, monkeypatch):
    use_tapes(monkeypatch)
    studio.attempt(run := studio.submit(shapes, **SETTINGS), pause_at=7)
    studio.attempt(run)
    assert same(studio.weights(run), plain[0])


def test_a_step_that_waits_for_the_device_runs_as_it_is(studio, shapes, plain, monkeypatch):
    tapes, step = use_tapes(monkeypatch), ImageTrial.step
    monkeypatch.setattr(ImageTrial, "step", lambda *given: (values := step(*given))["loss"].item() and values)
    loop = studio.train(shapes, **SETTINGS)
    assert not tapes and any("no CUDA graph" in each["message"] for each in records(loop.run.id, "notice"))
    assert same(studio.weights(loop.run.id), plain[0])


@pytest.mark.parametrize("is_training", [True, False])
def test_graphs_give_up_their_memory_before_a_batch_is_cut(studio, shapes, plain, monkeypatch, is_training):
    tapes, step, failures = use_tapes(monkeypatch), ImageTrial.step, [torch.OutOfMemoryError("no room")]

    def cramped(trial, model, batch):
        if tapes and failures and trial.training == is_training:
            raise failures.pop()
        return step(trial, model, batch)

    monkeypatch.setattr(ImageTrial, "step", cramped)
    loop = studio.train(shapes, **SETTINGS)
    assert not failures and [tape.replays for tape in tapes] == [2] and loop.feed.accumulate == 1
    assert same(studio.weights(loop.run.id), plain[0])


def test_graphs_stay_within_a_share_of_a_gpu(studio, shapes, plain, monkeypatch):
    use_tapes(monkeypatch)
    monkeypatch.setattr(devices, "total_memory", lambda _: 80 * 2**30)
    monkeypatch.setattr(devices, "reserved_memory", lambda _: 2**30)
    monkeypatch.setattr(Tape, "replay", lambda _: pytest.fail("replayed"))
    loop = studio.train(shapes, **SETTINGS, resources={"gpu_memory": "2GiB"})
    assert same(studio.weights(loop.run.id), plain[0])


@pytest.mark.parametrize("settings", [{"accumulate": 2}, {"model": "net.py:build"}])
def test_micro_batches_and_a_users_own_network_are_not_replayed(studio, shapes, monkeypatch, settings):
    tapes = use_tapes(monkeypatch)
    net = (
        "from torch import nn\ndef build(num_classes): return nn.Sequential(nn.Flatten(), nn.Linear(768, num_classes))"
    )
    assert studio.train(shapes, code={"net.py": net}, steps=4, batch_size=10, **settings).step == 4
    assert not tapes
