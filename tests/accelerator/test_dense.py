import pytest

from stoker.models.dense import family, prediction
from stoker.models.dense.trained import Trained
from tests.accelerator.simulated import DEVICE
from tests.accelerator.test_data_runs import waits  # noqa: F401
from tests.dense.conftest import scenes, task  # noqa: F401
from tests.dense.scenes import OWN, scene
from tests.dense.test_training import EVERY_CHANGE, png
from tests.vision.test_classifier import same

SETTINGS = {**OWN, "steps": 5, "batch_size": 2, "ema": 0.9, "loader_workers": 0, "validate_every": "5 steps"}
SETTINGS["augment"] = {**EVERY_CHANGE, "color": 0.2, "noise": 0.05}


def test_it_trains_without_reading_back_and_resumes_and_answers_as_on_the_cpu(studio, scenes, waits, on_cpu):  # noqa: F811
    whole = studio.train(scenes, **SETTINGS)
    assert [waits[step] for step in range(2, 6)] == [[]] * 4
    studio.attempt(run := studio.submit(scenes, **SETTINGS), pause_at=3)
    studio.attempt(run)
    assert same(studio.weights(run), studio.weights(whole.run.id))
    with on_cpu():
        assert studio.train(scenes, **SETTINGS).scores == pytest.approx(whole.scores, abs=0.02)
    there = Trained.open(studio.home.run(run).checkpoints, device=DEVICE)
    assert there.head.answer(there.find(scene(0)[0], (64, 96)))["areas"]
    request = {"dataset": whole.run.record.dataset, "split": "val"}
    assert family.evaluate(there, whole.run, request, lambda *_: None)["blocks"][-1]["items"]
    assert "drawn.jpg" in prediction.predict(there, "a.png", png(scene(0)[0]), in_full=True)["files"]


def test_the_built_in_network_is_chosen_and_trained_there(studio, scenes):  # noqa: F811
    model = {"name": "test_resnet", "weights": "none"}
    loop = studio.train(scenes, model=model, steps=1, batch_size=2, loader_workers=0)
    assert loop.trial.spec.precision == "bfloat16" and next(loop.trial.model.parameters()).device == DEVICE
