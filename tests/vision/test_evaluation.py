import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest
from sklearn import metrics

from stoker.models.vision import trained as trained_module
from stoker.models.vision.evaluation import evaluate_dataset, evaluate_source
from stoker.models.vision.prediction import predict
from stoker.runtime.checkpoints import WEIGHTS
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.spec.data import DataSpec
from stoker.tasks.classification.scores import Tally, wilson_interval
from tests.vision.studio import write_shapes


def quiet(done, total):
    pass


def on_folder(trained, folder, split=None):
    return evaluate_source(trained, DataSpec.parse(str(folder)), split, quiet, folder.parent)


def test_the_report_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    classes = list("abcdefgh")
    truths = rng.choice(7, 500, p=np.arange(1, 8) / 28)
    logits = torch.tensor(rng.normal(size=(500, 8)) + np.eye(8)[truths])
    tally = Tally(classes)
    for part in np.array_split(np.arange(500), 7):
        tally.add(logits[part], truths[part])
    report, answers = tally.report([f"{n}.png" for n in range(500)]), logits.argmax(1).numpy()
    chances, labels = logits.softmax(1).numpy(), range(8)
    assert report["confusion"] == metrics.confusion_matrix(truths, answers, labels=labels).tolist()
    assert report["accuracy"] == metrics.accuracy_score(truths, answers)
    assert report["top5_accuracy"] == metrics.top_k_accuracy_score(truths, chances, k=5, labels=labels)
    assert report["majority_baseline"] == np.bincount(truths).max() / 500
    precision, recall, *_ = metrics.precision_recall_fscore_support(truths, answers, zero_division=0)
    assert report["balanced_accuracy"] == pytest.approx(recall[:7].mean())
    assert [each["precision"] for each in report["per_class"].values()] == precision.tolist()
    assert [each["recall"] for each in report["per_class"].values()] == [*recall[:7], None]
    assert report["mistakes"][0]["index"] == np.argmax(chances.max(1) * (truths != answers))
    assert report["per_class"]["c"]["top_images"][0]["index"] == np.argmax(chances[:, 2] * (answers == 2))
    for cell in report["cells"]:
        assert sorted(cell["indices"]) == np.flatnonzero((truths == cell["row"]) & (answers == cell["column"])).tolist()


@pytest.mark.parametrize(("hits", "total"), [(0, 5), (5, 5), (62, 65), (9200, 10_000)])
def test_the_interval_is_wilsons(hits, total):
    assert wilson_interval(hits, total) == pytest.approx(list(binomtest(hits, total).proportion_ci(method="wilson")))


@pytest.mark.parametrize("settings", [{"precision": "bfloat16"}, {"ema": 0.9, "model": {"name": "lenet", "size": 20}}])
def test_validation_evaluation_and_prediction_agree(studio, tmp_path, settings):
    folder = write_shapes(tmp_path / "images", size=21)
    # Wrong labels, so that there are mistakes to agree on.
    for path in (write_shapes(tmp_path / "more", {"bars": 12}, seed=1, size=21) / "bars").iterdir():
        path.rename(folder / "box" / f"wrong-{path.name}")
    data = {"path": str(folder), "size": 16, "val": 0.4, "test": 0.3}
    loop = studio.train(data, steps=2, batch_size=7, validate_every="2 steps", class_weights="none", **settings)
    trained, dataset = studio.trained(loop.run.id), studio.dataset(data)
    for split in ("val", "test"):
        report, images = evaluate_dataset(trained, dataset, split, quiet), dataset.split(split)
        for name in ("accuracy", "balanced_accuracy"):
            assert report[name] == loop.scores[f"{split}/{name}"]
        alone = [next(predict(trained, [(path, folder / path)])) for path in images.paths]
        assert report["accuracy"] < 1
        for cell in report["cells"]:
            assert {alone[index]["label"] for index in cell["indices"]} == {report["classes"][cell["column"]]}
        # The loss is of the scores before calibration.
        raw = np.array([list(each["probabilities"].values()) for each in alone]) ** report["temperature"]
        chances = raw[range(len(raw)), images.labels] / raw.sum(1)
        assert -np.log(chances).mean() == pytest.approx(loop.scores[f"{split}/loss"], rel=1e-5)


def test_other_images_are_matched_by_class_name(studio, learned, tmp_path):
    trained = studio.trained(learned.run.id)
    folder = write_shapes(tmp_path / "new", {"stripes": 6}, seed=5, size=32)
    (folder / "stripes" / "torn.png").write_bytes(b"torn")
    report = on_folder(trained, folder)
    assert (report["split"], report["confusion"]) == ("all", [[0, 0, 0], [0, 0, 0], [0, 0, 6]])
    assert [each["path"] for each in report["skipped"]] == ["stripes/torn.png"]
    assert on_folder(trained, tmp_path / shutil.make_archive(tmp_path / "new", "zip", folder))["images"] == 6
    with pytest.raises(StokerError, match="no val images"):
        on_folder(trained, folder, "val")
    write_shapes(folder, {"checks": 4})
    with pytest.raises(StokerError, match="does not know 'checks'"):
        on_folder(trained, folder)
    with pytest.raises(StokerError, match="imported with size 20, and the model takes 16"):
        evaluate_dataset(trained, studio.dataset({"path": str(folder), "size": 20}), None, quiet)


def test_a_folder_with_splits_is_judged_by_its_test_images(studio, learned, tmp_path):
    write_shapes(tmp_path / "set" / "train", {"bars": 3, "checks": 3})
    write_shapes(tmp_path / "set" / "test", {"bars": 2, "box": 2})
    report = on_folder(studio.trained(learned.run.id), tmp_path / "set")
    assert (report["split"], report["images"]) == ("test", 4)


def test_the_rule_for_16_bit_images_travels_with_the_model(studio, tmp_path):
    rng = np.random.default_rng(0)
    for name, level in {"dim": 300, "lit": 600}.items():
        (tmp_path / name).mkdir()
        for number in range(10):
            pixels = rng.integers(level, level + 90, (8, 8), np.uint16)
            Image.fromarray(pixels).save(tmp_path / name / f"{number}.png")
    trained = studio.trained(studio.train(tmp_path, epochs=12, batch_size=8).run.id)
    # Scaled each by its own range, the two classes would look the same.
    assert on_folder(trained, tmp_path)["accuracy"] == 1


def test_a_checkpoint_that_is_pruned_while_it_is_read_is_chosen_again(studio, shapes, monkeypatch):
    run = studio.submit(shapes, steps=4, keep_checkpoints=1, validate_every="never")
    studio.attempt(run, pause_at=2)
    read = trained_module.read_checkpoint

    def train_on_then_read(folder, name):
        monkeypatch.setattr(trained_module, "read_checkpoint", read)
        studio.attempt(run)
        return read(folder, name)

    monkeypatch.setattr(trained_module, "read_checkpoint", train_on_then_read)
    assert studio.trained(run, "last").step == 4
    with pytest.raises(NotFoundError, match="no checkpoint @2"):
        studio.trained(run, "2")
    (studio.checkpoint(run) / WEIGHTS).write_bytes(b"rot")
    with pytest.raises(StokerError, match="is damaged"):
        studio.trained(run)
