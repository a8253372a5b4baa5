"""`model: auto` with a backbone that, like a real one, is blind to direction and place."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch import nn

from stoker.models.vision import audition, networks, recipes
from stoker.spec.run import Spec
from tests.vision.test_classifier import same

pytestmark = pytest.mark.usefixtures("small_networks")
SIDE = 34


class Colours(nn.Module):
    def __init__(self, network, outputs):
        super().__init__()
        self.head, self.seen = nn.Linear(3, outputs), 0

    def forward(self, images):
        self.seen += len(images)
        return self.head(images.mean((2, 3)))


@pytest.fixture
def small_networks(monkeypatch):
    build = networks.build
    monkeypatch.setitem(networks.BUILT_IN, "colours", Colours)
    monkeypatch.setattr(networks, "build", lambda *arguments, pretrained=False: build(*arguments))
    monkeypatch.setattr(recipes, "_BACKBONE_COSTS", {"colours": 0})
    monkeypatch.setattr(recipes, "SMALL_BACKBONE", "colours")
    monkeypatch.setattr(audition, "_STEPS_ON_CPU", 40)


def write_wedges(folder, colours=("white", "white"), mirrored=True):
    rng = np.random.default_rng(0)
    for number in range(100):
        image, (x, y) = Image.fromarray(rng.integers(0, 40, (SIDE, SIDE, 3), np.uint8)), rng.uniform(11, 23, 2)
        way = 9 if number % 2 or not mirrored else -9
        ImageDraw.Draw(image).polygon([(x - way, y - 8), (x - way, y + 8), (x + way, y)], colours[number % 2])
        (folder / "ab"[number % 2]).mkdir(exist_ok=True)
        image.save(folder / "ab"[number % 2] / f"{number}.png")
    return folder


def test_a_direction_is_learnt_and_the_choice_is_made_once(studio, tmp_path, monkeypatch):
    whole = studio.train(write_wedges(tmp_path), epochs=8)
    assert (whole.trial.spec.model.name, whole.trial.spec.model.freeze) == ("convnet", False)
    assert whole.scores["test/accuracy"] == 1

    monkeypatch.setattr(audition.Audition, "_answers_after_training", lambda *_: pytest.fail("it was not kept"))
    assert studio.prepare(tmp_path, seed=2).spec.model.name == "convnet"

    # This attempt ends before its first checkpoint, as another rank begins without one.
    broken = studio.prepare(tmp_path, epochs=8).run.id
    monkeypatch.setattr(audition.Audition, "winner", lambda *_: pytest.fail("it chose again"))
    studio.attempt(broken, pause_at=3)
    studio.attempt(broken)
    assert same(studio.weights(broken), studio.weights(whole.run.id))


def test_a_place_is_learnt(studio, tmp_path):
    rng, rows = np.random.default_rng(0), ["file,x"]
    for number in range(100):
        image, (x, y) = Image.new("RGB", (72, 72), "navy"), rng.uniform(8, 64, 2)
        ImageDraw.Draw(image).circle((x, y), 7, "yellow")
        image.save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{x:.2f}")
    (tmp_path / "places.csv").write_text("\n".join(rows))
    assert studio.train(tmp_path / "places.csv", epochs=10).scores["test/r2"] > 0.8


def test_features_that_suffice_are_computed_once_and_kept(studio, tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "challengers", lambda _: pytest.fail("another network was tried"))
    write_wedges(tmp_path, ("red", "blue"), mirrored=False)
    whole, broken = studio.train(tmp_path, epochs=3), studio.submit(tmp_path, epochs=3)
    assert whole.trial.spec.model.freeze is True
    # Two examine the network, and one for each split names its features on disk.
    assert whole.trial.origin.model.seen <= 100 + 2 + 3
    studio.attempt(broken, pause_at=4)
    studio.attempt(broken)
    assert same(studio.weights(broken), studio.weights(whole.run.id))


def test_a_user_who_freezes_is_obeyed(studio, tmp_path):
    assert studio.prepare(write_wedges(tmp_path), model={"freeze": True}).spec.model.name == "colours"


@pytest.mark.parametrize("size", [28, 64, 224])
def test_no_default_mirrors_or_crops(studio, shapes, size):
    anatomy, work = studio.prepare(shapes).origin.anatomy, recipes.Workload(size, 5000, torch.device("cpu"))
    for regime in ("scratch", "tune"):
        assert recipes.recipe(Spec.model_construct(), work, regime, anatomy)["augment"].keys() <= {"shift", "shrink"}
