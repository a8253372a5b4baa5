import pytest
import torch

from stoker.models.average import FollowWeights
from stoker.models.text.trained import Trained
from tests.accelerator.simulated import DEVICE
from tests.text.conftest import _desk, desk, encoder, topics  # noqa: F401
from tests.text.tiny import write_encoder
from tests.vision.test_classifier import same

SETTINGS = {"epochs": 1, "batch_size": 16, "precision": "float32"}


def test_it_trains_resumes_and_predicts_as_on_the_cpu(desk, topics, encoder):  # noqa: F811
    desk.attempt(run := desk.submit(topics, model=encoder, **SETTINGS), pause_at=3)
    assert desk.attempt(run).trial.replayable
    assert same(desk.weights(run), desk.weights(desk.train(topics, model=encoder, **SETTINGS).run.id))
    there, here = Trained.open(desk.home.run(run).checkpoints, device=DEVICE), desk.trained(run)
    assert next(there.network.parameters()).device == DEVICE
    tokens = here.tokens([["my old cat"], ["the bus"]])
    torch.testing.assert_close(there.infer(tokens).outputs, here.infer(tokens).outputs)
    assert there.answers([["the bus"]])[0]["label"] == here.answers([["the bus"]])[0]["label"]


@pytest.mark.parametrize(("kind", "freeze"), [("bert", False), ("distilbert", False), ("bert", True)])
def test_an_ordinary_step_reads_nothing_back(desk, topics, gpu, monkeypatch, tmp_path, kind, freeze):  # noqa: F811
    waits = {}

    def note(callback, trial, step):
        waits[step], gpu.waits = gpu.waits, []

    monkeypatch.setattr(FollowWeights, "on_step", note)
    model = {"name": write_encoder(tmp_path, kind), "freeze": freeze}
    desk.train(topics, model=model, ema=0.5, **SETTINGS | {"precision": "bfloat16"})
    assert [waits[step] for step in range(2, 6)] == [[]] * 4


def test_a_batch_that_finds_no_room_is_cut(desk, topics, encoder, gpu):  # noqa: F811
    gpu.largest_tensor = 20_000
    loop = desk.train(topics, model=encoder, **SETTINGS)
    assert loop.feed.accumulate > 1 and loop.scores["test/accuracy"] > 0.5
