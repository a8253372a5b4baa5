import csv
import json

import numpy as np
import onnxruntime
import pytest
import torch
from sklearn import metrics

from stoker.models.head import Head
from stoker.models.vision.evaluation import evaluate_dataset, evaluate_source
from stoker.models.vision.export import export_bundle, export_onnx
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from stoker.tasks.multilabel.labels import Target
from tests.tasks.scenes import THINGS, write_scenes

SETTINGS = {"model": "convnet", "epochs": 8, "batch_size": 16, "precision": "float32"}


def quietly(*_):
    pass


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="module")
def learned(_studio, scenes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_studio.home.path))
        return _studio.train(scenes, **SETTINGS)


def simulated(count, seed, *, signal=3.0, labels=30):
    """A head for labels from common to rare, outputs that are too timid and too low, and the truth."""
    rng, shares = np.random.default_rng(seed), np.geomspace(0.4, 0.01, labels)
    truths = rng.random((count, labels)) < shares
    outputs = (rng.normal(size=truths.shape) + signal * (truths - 0.5)) - 2
    target = Target([f"l{place}" for place in range(labels)], {"train": (shares * 1000).round().tolist()}, 1000)
    return Head.of(target), torch.tensor(outputs).float(), truths


def report_of(head, outputs, truths):
    tally = head.tally()
    for part in np.array_split(np.arange(len(truths)), 3):
        tally.add(outputs[part], truths[part])
    return tally.report(list(map(str, range(len(truths)))))


@pytest.mark.parametrize("asked", [None, 0.9])
def test_the_figures_are_scikit_learns(asked):
    head, outputs, truths = simulated(900, 0)
    head.calibration, head.threshold = head.calibrate(outputs[:300], torch.tensor(truths[:300])), asked
    answers, report = list(map(head.answer, outputs)), report_of(head, outputs, truths)
    given = np.array([[name in answer["labels"] for name in head.target.names] for answer in answers])
    chances = np.array([list(answer["probabilities"].values()) for answer in answers])
    assert report["micro_f1"] == pytest.approx(metrics.f1_score(truths, given, average="micro"))
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(truths, given, average="macro"))
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(truths, chances))
    assert report["exact_match"] == pytest.approx(metrics.accuracy_score(truths, given))
    assert report["per_class"]["l3"]["precision"] == pytest.approx(metrics.precision_score(truths[:, 3], given[:, 3]))
    assert (len(set(report["thresholds"].values())) == 1) == bool(asked)


def test_thresholds_from_few_examples_are_nearly_as_good_as_from_many():
    head, outputs, truths = simulated(20_000, 1)
    scores = []
    for count in (0, 100, 20_000):
        head.calibration = head.calibrate(outputs[:count], torch.tensor(truths[:count])) if count else {}
        scores.append(report_of(head, outputs, truths)["macro_f1"])
    unfitted, few, many = scores
    assert unfitted + 0.2 < few > many - 0.06


@pytest.mark.parametrize("truths", [[[0, 0]], [[1, 1]], [[1, 0]], [[1, 0], [0, 1]]])
def test_the_smallest_validation_splits_give_usable_thresholds(truths):
    head, truths = simulated(1, 0, labels=2)[0], torch.tensor(truths)
    head.calibration = json.loads(json.dumps(head.calibrate(20.0 * truths - 10, truths), allow_nan=False))
    assert head.answer(torch.tensor([10.0, -10.0]))["labels"] == ["l0"]
    json.dumps(report_of(head, 20.0 * truths - 10, truths.numpy()), allow_nan=False)


def test_guessing_is_called_so():
    head, outputs, truths = simulated(600, 2, signal=0)
    head.calibration = head.calibrate(outputs[:300], torch.tensor(truths[:300]))
    assert "no better than chance" in report_of(head, outputs[300:], truths[300:])["warnings"][0]


def test_it_learns_and_the_run_scores_as_an_evaluation_does(studio, learned):
    trained = studio.trained(learned.run.id)
    report = evaluate_dataset(trained, learned.trial.dataset, None, quietly)
    assert report["micro_f1"] > 0.9 and list(report["thresholds"].values()) != [0.5] * 3
    assert learned.trial.head.calibration == trained.head.calibration
    for name in ("micro_f1", "macro_f1", "auc"):
        assert report[name] == pytest.approx(learned.scores[f"test/{name}"])


def test_both_exports_carry_the_thresholds(studio, learned, tmp_path):
    trained, pixels = studio.trained(learned.run.id), np.array(learned.trial.dataset.split("val").images)
    answers = list(map(trained.head.answer, trained.outputs(pixels)))
    export_bundle(trained, tmp_path / "model.safetensors")
    again = Trained.open(tmp_path / "model.safetensors")
    assert list(map(again.head.answer, again.outputs(pixels))) == answers
    export_onnx(trained, tmp_path / "model.onnx", pixels)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names, thresholds = (
        json.loads(session.get_modelmeta().custom_metadata_map[key]) for key in ("labels", "thresholds")
    )
    (chances,) = session.run(["probabilities"], {"images": np.float32(pixels).transpose(0, 3, 1, 2) / 255})
    np.testing.assert_allclose(chances, [list(answer["probabilities"].values()) for answer in answers], atol=1e-4)
    assert [set(np.array(names)[row]) for row in chances >= thresholds] == [set(each["labels"]) for each in answers]


def test_other_images_are_matched_by_their_labels_names(studio, learned, tmp_path):
    trained, table = studio.trained(learned.run.id), write_scenes(tmp_path / "new", 20, seed=1)
    plain = evaluate_source(trained, DataSpec(path=str(table)), None, quietly, tmp_path)
    rows, names = [line.split(",") for line in table.read_text().splitlines()[1:]], list(THINGS)[::-1]
    one_hot = [",".join([file, "a remark", *(str(int(name in cell)) for name in names)]) for file, cell in rows]
    table.write_text("\n".join([f"file,note,{','.join(names)}", *one_hot]))
    assert evaluate_source(trained, DataSpec(path=str(table.parent)), None, quietly, tmp_path) == plain
    table.write_text("0.png,ball|leave\n1.png,pond")
    with pytest.raises(StokerError, match="does not know 'leave'"):
        evaluate_source(trained, DataSpec(path=str(table)), None, quietly, tmp_path)


def test_from_the_terminal(lab, scenes):
    run = lab.json("train", scenes.parent, "model=convnet", "epochs=2")
    assert run["task"] == "multilabel" and "test/micro_f1" in lab.cli("ls").stdout
    text = lab.cli("evaluate", run["id"]).stdout
    assert "Micro F1" in text and "Each label" in text
    lab.cli("predict", run["id"], image := scenes.with_name("3.png"), scenes, "-o", "answers.csv")
    good, bad = csv.DictReader((lab.work / "answers.csv").read_text().splitlines())
    (answer,) = lab.client.predict(run["id"], image)
    assert (good["labels"], list(answer["probabilities"])) == ("|".join(answer["labels"]), list(THINGS))
    assert (bad["labels"], bool(bad["error"])) == ("", True)
    assert lab.client.inspect(run["id"], image, label="pond")["grad_cam"]["label"] == "pond"
    gallery = lab.client.call("GET", f"/datasets/{scenes.parent.name}/val/images", params={"label": "pond"})
    assert gallery["images"] and all("pond" in each["label"] for each in gallery["images"])
