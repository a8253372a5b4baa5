import itertools

import keras
import numpy as np
import pytest

import stoker
from stoker.integrations.keras import StokerCallback
from tests.integrations.frameworks import pausing


@pytest.mark.parametrize(("backend", "pause_at"), [("torch", [27]), ("jax", [27])])
def test_the_example_resumes_exactly(new_lab, backend, pause_at):
    run, _ = pausing.check_example(lab := new_lab(), "keras", pause_at, env={"KERAS_BACKEND": backend})
    assert run["summary"]["val/accuracy"] > 0.9
    assert lab.curves(run["id"])["train/lr"][1] == pytest.approx([0.03 * 0.7**epoch for epoch in range(4)])
    assert pausing.phases(lab, run) == {("validation", None), *(("epoch", number) for number in range(1, 5))}


def train(fits=1, loader=False, steps_per_epoch=None, epochs=3):
    keras.utils.set_random_seed(1)
    points = np.random.randn(16, 2).astype("float32")
    labels = (points[:, 0] > 0).astype("int32")
    layers = [keras.layers.Dense(8), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)]
    model = keras.Sequential([keras.Input([2]), *layers, keras.layers.Dense(2, "softmax")])
    # With this margin no epoch is an improvement, so patience that is forgotten shows.
    plateau = keras.callbacks.ReduceLROnPlateau(patience=1, min_delta=10)
    data = {"x": pausing.shuffled_loader()} if loader else {"x": points, "y": labels, "batch_size": 4}
    data |= {"validation_data": (points, labels), "shuffle": not loader, "steps_per_epoch": steps_per_epoch}
    for _ in range(fits):
        model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy")
        model.fit(**data, epochs=epochs, verbose=0, callbacks=[plateau, callback := StokerCallback()])
    model.evaluate(points, labels, verbose=0, callbacks=[callback])
    return model.get_weights()


@pytest.mark.parametrize(
    "options", [{"fits": 2}, {"loader": True}, {"steps_per_epoch": 2}, {"steps_per_epoch": 2, "loader": True}], ids=str
)
def test_a_pause_at_any_step_changes_nothing(options):
    expected, alone = pausing.undisturbed(lambda: train(**options))
    weights, run = pausing.paused_at_every_step(lambda: train(**options))
    assert run.attempt.number > run.step == alone.step == 3 * options.get("steps_per_epoch", 4) * options.get("fits", 1)
    assert pausing.largest_difference(weights, expected) == 0
    assert not pausing.why_inexact(run)
    for name in ("train/loss", "val/loss", "test/loss"):
        assert pausing.points(run, name) == pausing.points(alone, name) != []


def test_an_endless_generator_that_starts_again_is_reported():
    def fit():
        model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        endless = ((np.full((4, 2), number / 10), np.ones(4)) for number in itertools.count())
        model.fit(endless, epochs=2, steps_per_epoch=2, shuffle=False, verbose=0, callbacks=[StokerCallback()])

    _, run = pausing.paused_at_every_step(fit)
    assert "starts again from its beginning" in pausing.why_inexact(run)


def test_a_finished_run_does_not_train_again():
    expected, run = pausing.undisturbed(train)
    with stoker.init(resume=run.id):
        assert pausing.largest_difference(train(), expected) == 0
    assert len(pausing.points(run, "train/loss")) == 12


def test_more_epochs_lengthen_a_finished_run():
    assert pausing.check_lengthening(train) == 0
