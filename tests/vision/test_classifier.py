import pytest
import torch
from safetensors.torch import save_file

from benchmarks.digits import write_digits
from stoker.models.vision import recipes
from stoker.spec.model import ModelSpec
from tests.vision.studio import write_shapes

GEOMETRY = {"flip": "both", "turns": True, "rotate": 10, "shift": 2, "crop": 0.7}
EVERY_CHANGE = {**GEOMETRY, "color": 0.2, "noise": 0.05, "mixup": 0.4}


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_the_digits_need_no_options(studio, tmp_path):
    write_digits(tmp_path / "digits")
    scores = studio.train(tmp_path / "digits").scores
    assert scores["test/accuracy"] >= 0.97
    assert scores.keys() == {f"{s}/{m}" for s in ("val", "test") for m in ("loss", "accuracy", "balanced_accuracy")}


@pytest.mark.parametrize(
    "settings",
    [
        {"augment": EVERY_CHANGE, "ema": 0.9, "label_smoothing": 0.1, "accumulate": 2},
        {"model": "lenet", "optimizer": "sgd", "precision": "bfloat16"},
        {"model": {"name": "run:", "freeze": True}, "ema": 0.8},
        {"model": {"name": "run:", "freeze": ["conv1", "norm1"]}},
    ],
    ids=["augmented", "lenet", "cached features", "partly frozen"],
)
def test_a_resumed_run_ends_with_the_same_bits(studio, shapes, learned, settings):
    if isinstance(model := settings.get("model"), dict):
        settings = {**settings, "model": {**model, "name": f"run:{learned.run.id}"}}
    whole = studio.train(shapes, epochs=2, batch_size=10, **settings)
    broken = studio.submit(shapes, epochs=2, batch_size=10, **settings)
    for step in (3, 5, 7):
        studio.attempt(broken, pause_at=step)
    assert studio.attempt(broken).scores == whole.scores
    assert same(studio.weights(broken), studio.weights(whole.run.id))


def test_the_checkpoint_holds_the_average_that_was_validated(studio, shapes):
    loop = studio.train(shapes, steps=6, batch_size=8, ema=0.9, validate_every="6 steps")
    plain = studio.train(shapes, steps=6, batch_size=8, validate_every="6 steps")
    assert same(studio.weights(loop.run.id), loop.trial.model.average.state_dict())
    assert same(studio.weights(plain.run.id), loop.trial.model.live.state_dict())
    assert loop.scores["val/loss"] != plain.scores["val/loss"]


def test_frozen_layers_keep_their_weights_and_statistics(studio, shapes, learned):
    before = studio.weights(learned.run.id, "best")
    for augment in ("none", {"shift": 1}):
        loop = studio.train(shapes, model={"name": f"run:{learned.run.id}", "freeze": True}, steps=3, augment=augment)
        after = studio.weights(loop.run.id)
        assert {key for key in before if not torch.equal(before[key], after[key])} == {"head.weight", "head.bias"}
        assert (loop.trial.sets["train"].features is not None) == (augment == "none")


def test_cached_features_teach_the_head_what_the_images_would(studio, shapes, learned, monkeypatch):
    settings = {"model": {"name": f"run:{learned.run.id}", "freeze": True}, "steps": 5, "optimizer": "sgd"}
    cached = studio.train(shapes, **settings)
    monkeypatch.setattr("stoker.models.vision.recipes.caches_features", lambda *_: False)
    direct = studio.train(shapes, **settings)
    assert direct.trial.sets["train"].features is None
    torch.testing.assert_close(studio.weights(cached.run.id), studio.weights(direct.run.id))


def test_unbalanced_classes_are_weighted_by_default(studio, shapes, tmp_path):
    data = {"path": str(write_shapes(tmp_path, {"bars": 30, "box": 3})), "val": 0, "test": 0}
    save_file({"layer.weight": torch.zeros(2, 1), "layer.bias": torch.zeros(2)}, tmp_path / "zero.safetensors")
    blind = """
        import torch
        class Blind(torch.nn.Module):
            def __init__(self, num_classes):
                super().__init__()
                self.layer = torch.nn.Linear(1, num_classes)
            def forward(self, images):
                return self.layer(images.new_zeros(len(images), 1))
    """
    model = {"name": "net.py:Blind", "weights": str(tmp_path / "zero.safetensors")}
    settings = {"code": {"net.py": blind}, "model": model, "steps": 1, "batch_size": 33, "optimizer": "sgd"}
    weighted, plain = studio.train(data, **settings), studio.train(data, **settings, class_weights="none")
    assert weighted.trial.spec.class_weights == "balanced"
    assert studio.prepare(shapes).spec.class_weights == "none"
    # A network that sees nothing can only learn which class is common.
    assert studio.weights(plain.run.id)["layer.bias"][0] > 1e-4
    assert studio.weights(weighted.run.id)["layer.bias"].abs().max() < 1e-8


@pytest.mark.parametrize("model", ["auto", "lenet", "alexnet", "googlenet", {"name": "resnet10t", "weights": "none"}])
def test_every_network_takes_a_dozen_tiny_grey_images(studio, tmp_path, model):
    data = {"path": str(write_shapes(tmp_path, {"bars": 6, "box": 6}, size=8, channels=1)), "val": 0, "test": 0}
    # The second batch is one image.
    loop = studio.train(data, model=model, epochs=1, batch_size=11, optimizer={"name": "sgd", "momentum": 0})
    assert loop.step == 2
    assert studio.trained(loop.run.id).outputs(loop.trial.sets["train"].split.images[:3]).shape == (3, 2)


def test_choices_follow_what_the_user_sets(studio, shapes, learned):
    automatic = studio.prepare(shapes).spec
    assert (automatic.model.name, automatic.optimizer.name, automatic.augment.shift) == ("convnet", "adamw", 1)
    assert studio.prepare(shapes, model="auto").spec == automatic
    given = studio.prepare(shapes, optimizer="sgd", augment="none", steps=7, accumulate=40, schedule="step").spec
    assert (given.optimizer.lr, given.augment.dump(), given.epochs, given.batch_size) == (0.01, {}, None, 40)
    assert studio.prepare(shapes, model=f"run:{learned.run.id}").spec.optimizer.lr < automatic.optimizer.lr


@pytest.mark.parametrize(
    ("asked", "size", "images", "device", "expected"),
    [
        ({}, 28, 60_000, "cpu", ("convnet", "none", None)),
        ({}, 64, 60_000, "cpu", ("convnet", "none", None)),
        ({}, 64, 500, "cpu", (recipes.BACKBONE, "pretrained", True)),
        ({}, 224, 500, "cuda", (recipes.BACKBONE, "pretrained", True)),
        ({}, 224, 50_000, "cuda", (recipes.BACKBONE, "pretrained", False)),
        ({"freeze": False}, 224, 500, "cpu", (recipes.BACKBONE, "pretrained", False)),
        ({"weights": "pretrained"}, 28, 500, "cpu", (recipes.BACKBONE, "pretrained", True)),
        ({"weights": "none"}, 224, 500, "cpu", ("resnet18", "none", None)),
    ],
)
def test_auto_goes_by_size_number_and_device(asked, size, images, device, expected):
    chosen = recipes.choose_model(ModelSpec.parse(asked), recipes.Workload(size, images, torch.device(device)))
    assert (chosen.name, chosen.weights, chosen.freeze) == expected
