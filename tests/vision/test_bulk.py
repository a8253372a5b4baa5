"""Small images are prepared several batches at a time, which changes no bit."""

import pytest

from stoker.models.vision.trial import ImageTrial
from tests.vision.studio import write_shapes
from tests.vision.test_classifier import same

EVERY_CHANGE = {"flip": "both", "turns": True, "rotate": 20, "shift": 2, "crop": 0.5, "shrink": 0.1, "noise": 0.1}


@pytest.mark.parametrize(("channels", "augment"), [(1, {"flip": "horizontal", "shift": 2}), (3, EVERY_CHANGE)])
def test_a_run_that_is_resumed_ends_as_one_that_prepares_each_batch(studio, tmp_path, monkeypatch, channels, augment):
    data = write_shapes(tmp_path / "shapes", size=17, channels=channels)
    settings = {"model": "lenet", "steps": 11, "batch_size": 7, "augment": augment}
    studio.attempt(run := studio.submit(data, **settings), pause_at=3)
    assert studio.attempt(run).trial.sets["train"].bulk > 100
    monkeypatch.setattr(ImageTrial, "_suits_bulk", False)
    assert same(studio.weights(run), studio.weights(studio.train(data, **settings).run.id))
