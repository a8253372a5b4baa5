import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import ImageOps

from stoker.models.vision.evaluation import evaluate_dataset, evaluate_source
from stoker.models.vision.features import FrozenBackbone
from stoker.runtime.files import read_json
from stoker.runtime.folds import Fold, fold_id
from stoker.runtime.journal import read_journal
from stoker.spec.data import DataSpec
from tests.datasets.samples import write
from tests.datasets.test_near_duplicates import photo, saved
from tests.vision.studio import write_shapes


def quietly(*_):
    pass


def test_train_and_evaluate_tell_of_a_leak_and_score_without_it(studio, tmp_path):
    source = tmp_path / "source"
    for number in range(30):
        write(source / f"train/{number % 2}/{number}.png", np.asarray(photo(number, (32, 32))))
    for number in range(24, 36):
        copy = np.asarray(saved(ImageOps.mirror(photo(number, (32, 32))), 90))
        write(source / f"test/{number % 2}/{number}.png", copy)
        if number >= 30:
            write(tmp_path / f"new/{number % 2}/{number}.png", copy)
    run = studio.train(source, steps=10).run
    trained, dataset = studio.trained(run.id), studio.dataset(source)

    def on_folder(folder):
        return evaluate_source(trained, DataSpec(path=str(folder)), None, quietly, tmp_path, [dataset])

    new = on_folder(tmp_path / "new")
    assert (new["leaked"], new["without_leaks"]) == (0, None) and "leak" not in str(new["warnings"])
    for evaluation in (evaluate_dataset(trained, dataset, None, quietly), on_folder(source / "test")):
        assert "leak: 6 of the 12 images" in evaluation["warnings"][0]
        assert (evaluation["without_leaks"]["images"], evaluation["without_leaks"]["accuracy"]) == (6, new["accuracy"])
        assert evaluation["without_leaks"]["auc"] == pytest.approx(new["auc"])
    (verdict,) = (record for record, _ in read_journal(run.attempt.journal, 0) if record["kind"] == "verdict")
    assert verdict["warnings"][0] == evaluation["warnings"][0]


def test_folds_and_later_runs_share_one_pass_and_end_as_if_they_had_made_their_own(studio, tmp_path, monkeypatch):
    source, passed = write_shapes(tmp_path / "shapes"), []
    starts = [studio.train(source, steps=2, seed=seed).run.id for seed in (1, 2)]
    features = FrozenBackbone.features

    def counted(self, pixels, **options):
        passed.append(len(pixels))
        return features(self, pixels, **options)

    monkeypatch.setattr(FrozenBackbone, "features", counted)

    def train(fold, start=starts[0], **more):
        passed.clear()
        model = {"name": f"run:{start}", "freeze": True}
        folder = studio.home.run(studio.submit(source, steps=4, model=model, **more))
        record = folder.read_record()
        folder.write_record(replace(record, dataset=fold_id(record.dataset, Fold(fold, 3))))
        studio.attempt(folder.id)
        return sum(count for count in passed if count > 1), studio.weights(folder.id)

    assert train(1)[0] == 60
    assert train(1, batch_size=5, ema=0.9, seed=7)[0] == 0
    computed, from_disk = train(2)
    assert computed == 0 and train(2, starts[1])[0] == 60
    shutil.rmtree(studio.home.features)
    computed, afresh = train(2)
    assert computed == 60 and all(torch.equal(afresh[name], from_disk[name]) for name in afresh)


def test_a_frozen_fold_in_bfloat16_ends_with_what_evaluate_gives(studio, shapes, learned):
    model = {"name": f"run:{learned.run.id}", "freeze": True}
    folder = studio.home.run(studio.submit(shapes, steps=2, model=model, precision="bfloat16"))
    folder.write_record(replace(record := folder.read_record(), dataset=fold_id(record.dataset, Fold(1, 2))))
    dataset = studio.attempt(folder.id).trial.dataset
    evaluation = evaluate_dataset(studio.trained(folder.id), dataset, None, lambda *_: None)
    kept, asked = (
        [image["probability"] for each in result["per_class"].values() for image in each["top_images"]]
        for result in (read_json(folder.final_evaluation)["evaluation"], evaluation)
    )
    assert kept and kept == pytest.approx(asked, abs=1e-5)


OWN_BACKBONE = """
from torch import nn

class Dim(nn.Module):
    def forward(self, images):
        return images * FACTOR if len(images) > 1 else images

def build(num_classes):
    return nn.Sequential(Dim(), nn.Conv2d(3, 4, 16), nn.Flatten(), nn.Linear(4, num_classes))
"""


def test_features_are_not_taken_from_code_that_differs_only_on_some_images(studio, tmp_path):
    source, model = write_shapes(tmp_path / "shapes"), {"name": "net.py:build"}

    def train(factor, **settings):
        return studio.train(source, code={"net.py": OWN_BACKBONE.replace("FACTOR", factor)}, steps=1, **settings)

    weights = studio.checkpoint(train("1", model=model).run.id) / "model.safetensors"
    model |= {"weights": str(weights), "freeze": True}
    one, other = (train(factor, model=model).trial.sets["train"].features for factor in "12")
    kept = set(studio.home.features.glob("*.features"))
    train("2", model=model, seed=5)
    assert not torch.equal(one, other) and kept == set(studio.home.features.glob("*.features"))
