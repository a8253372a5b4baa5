"""What a run finds out beside its weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images
from torch.nn.functional import normalize

from stoker.models.calibration import read_calibration
from stoker.models.familiarity import Familiarity
from stoker.models.review import Review, with_label_errors
from stoker.models.temperature import fit_temperature
from stoker.models.vision.export import export_bundle
from stoker.models.vision.prediction import predict
from stoker.models.vision.trained import Trained
from stoker.tasks.classification.head import Head
from tests.datasets.samples import write
from tests.datasets.test_near_duplicates import photo
from tests.tasks.discs import write_discs
from tests.training.helpers import records
from tests.vision.test_classifier import same


@pytest.fixture(scope="module")
def digits(_studio, tmp_path_factory):
    """A run on real digits of which one in twenty has a wrong label, their folder, and the paths of those."""
    folder, found, changed = tmp_path_factory.mktemp("digits"), load_digits(), set()
    for number, (image, digit) in enumerate(zip(found.images[:1000], found.target, strict=False)):
        path = f"{digit if number % 20 else (digit + 1 + number // 20 % 9) % 10}/{number}.png"
        (folder / path).parent.mkdir(exist_ok=True)
        Image.fromarray((image * 15).astype(np.uint8)).save(folder / path)
        changed |= set() if number % 20 else {path}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_studio.home.path))
        return _studio.train(folder, epochs=5), folder, changed


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    """Noise, blanks, and parts of two photos in grey and in colour."""
    folder, rng = tmp_path_factory.mktemp("strangers"), np.random.default_rng(0)
    images = [rng.integers(256, size=(side, side), dtype=np.uint8) for side in (8, 28, 100) for _ in range(4)]
    images += [np.full((8, 8), shade, np.uint8) for shade in (0, 128, 255)]
    parts = [
        photo[top:, left : left + 400]
        for photo in load_sample_images().images
        for top, left in rng.integers(200, size=(6, 2))
    ]
    for number, pixels in enumerate([*images, *parts, *(part[..., 1] for part in parts)]):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


def marks(trained, files):
    return [each["unfamiliar"] for each in predict(trained, [(str(file), file) for file in files])]


@pytest.mark.parametrize("opened", ["best", "bundle", "unreviewed"])
def test_strangers_are_unfamiliar_and_the_test_split_is_not(studio, digits, strangers, tmp_path, opened):
    loop, folder, _ = digits
    trained = studio.trained(loop.run.id)
    if opened == "bundle":
        export_bundle(trained, file := tmp_path / "model.safetensors")
        trained = Trained.open(file)
    elif opened == "unreviewed":
        copy = shutil.copytree(
            trained.source.parent, studio.home.runs / "earlier", ignore=shutil.ignore_patterns("review")
        )
        trained = Trained.open(copy / "checkpoints")
    assert np.mean(marks(trained, strangers)) >= 0.9
    assert np.mean(marks(trained, [folder / path for path in loop.trial.dataset.split("test").paths])) <= 0.05


def test_a_grey_image_saved_as_colour_gets_the_same_answer(studio, digits, tmp_path):
    loop, folder, _ = digits
    grey = folder / loop.trial.dataset.split("train").paths[0]
    Image.open(grey).convert("RGB").save(colour := tmp_path / "colour.png")
    first, second = (next(predict(studio.trained(loop.run.id), [("", file)])) for file in (grey, colour))
    assert first == second and first["unfamiliar"] is False


def test_a_convolutional_network_vouches_for_no_photo(studio, tmp_path):
    for number in range(24):
        write(tmp_path / f"photos/{number % 2}/{number}.png", np.asarray(photo(number, (72, 72))))
    write(tmp_path / "noise.png", np.random.default_rng(0).integers(256, size=(72, 72, 3), dtype=np.uint8))
    loop = studio.train(tmp_path / "photos", model="lenet", steps=2)
    known = tmp_path / "photos" / loop.trial.dataset.split("train").paths[0]
    assert marks(studio.trained(loop.run.id), [known, tmp_path / "noise.png"]) == [None, True]


@pytest.mark.parametrize(("count", "copies"), [(60, 1), (600, 1), (60, 5)])
def test_frozen_features_of_other_subjects_are_unfamiliar(count, copies):
    generator = torch.Generator().manual_seed(0)
    subjects = torch.randn(20, 384, generator=generator)

    def features(of, count):
        return normalize(subjects[of][torch.arange(count) % len(of)] + torch.randn(count, 384, generator=generator) / 2)

    units = torch.arange(count).repeat(copies)
    known = Familiarity.fit([features([0, 1, 2], count)[units]], units < 0, units, frozen=True)
    known = Familiarity.loads(known.dumps())
    assert np.mean(known.unfamiliar([features([0, 1, 2], 500)])) <= 0.02
    assert all(known.unfamiliar([features(list(range(3, 20)), 100)]))


def test_changed_labels_are_ranked_first_in_every_split(studio, digits):
    loop, _, changed = digits
    folder, dataset = studio.home.run(loop.run.id), loop.trial.dataset
    found = with_label_errors({"dataset": dataset.folder.name, "blocks": []}, folder)
    errors = found["label_errors"]
    assert len(errors) == 100 and len(changed & {each["path"] for each in errors}) >= 0.9 * len(changed)
    assert {each["split"] for each in errors[:50]} == {"train", "val", "test"}
    assert all(dataset.split(each["split"]).paths[each["index"]] == each["path"] for each in errors)
    assert len(changed & {each["path"] for each in found["blocks"][0]["items"]}) >= 0.8 * len(changed)
    assert "label_errors" not in with_label_errors({"dataset": "another", "blocks": []}, folder)


def test_each_checkpoint_is_calibrated_on_its_own_validation(studio, digits):
    loop, _, _ = digits
    val = loop.trial.dataset.split("val")
    for which in ("best", "last"):
        trained = studio.trained(loop.run.id, which)
        wanted = fit_temperature(trained.outputs(np.array(val.images)), torch.tensor(val.labels))
        assert trained.head.temperature == pytest.approx(wanted, rel=1e-3) != 1


def test_a_resume_keeps_the_calibration_and_neither_touches_the_weights(studio, shapes, monkeypatch):
    settings = {"steps": 10, "batch_size": 8, "validate_every": "4 steps"}
    twin, run = studio.train(shapes, **settings).run.id, studio.submit(shapes, **settings)
    kept = []
    for step in (5, 6):
        studio.attempt(run, pause_at=step)
        kept.append(read_calibration(studio.checkpoint(run, "last")))
    assert kept[0] == kept[1] != {}
    studio.attempt(run)
    assert read_calibration(studio.checkpoint(run)) == read_calibration(studio.checkpoint(twin))
    monkeypatch.delattr(Head, "calibrate")
    monkeypatch.delattr(Review, "on_end")
    plain = studio.train(shapes, **settings).run.id
    assert same(studio.weights(run), studio.weights(plain)) and not read_calibration(studio.checkpoint(plain))


def test_labels_are_checked_before_fine_tuning_without_changing_it(studio, shapes, monkeypatch):
    plain, build = studio.train(shapes, steps=3).run.id, Review.__init__
    monkeypatch.setattr(Review, "__init__", lambda *given, pretrained: build(*given, pretrained=True))
    studio.attempt(run := studio.submit(shapes, steps=3), pause_at=1)
    assert len(json.loads((studio.home.run(run).review / "label-errors.json").read_text())) == 50
    studio.attempt(run)
    assert same(studio.weights(run), studio.weights(plain))


def test_the_verdict_says_what_was_held_out(studio, digits, shapes):
    (sound,) = records(digits[0].run.id, "verdict")
    assert f"Accuracy is {digits[0].scores['test/accuracy']:.1%}" in sound["verdict"]
    assert not any("chance" in each or "never" in each for each in sound["warnings"])
    (no_test,) = records(studio.train({"path": str(shapes), "test": 0}, steps=1).run.id, "verdict")
    assert "val images" in no_test["verdict"] and "chose the checkpoint" in no_test["verdict"]
    (nothing,) = records(studio.train({"path": str(shapes), "test": 0, "val": 0}, steps=1).run.id, "verdict")
    assert "No images were held out" in nothing["warnings"][0]


def test_a_regression_that_has_learnt_nothing_is_told_so(studio, tmp_path):
    run = studio.train(write_discs(tmp_path, 50), steps=1, optimizer={"lr": 0}).run.id
    assert "no better than chance" in records(run, "verdict")[0]["warnings"][0]
