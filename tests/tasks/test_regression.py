import csv
import json

import numpy as np
import onnxruntime
import pytest
import torch
from sklearn import metrics

from stoker.models.vision.evaluation import evaluate_dataset, evaluate_source
from stoker.models.vision.export import export_bundle, export_onnx
from stoker.models.vision.prediction import predict
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.parallel import crew
from tests.tasks.discs import write_discs
from tests.training.helpers import curves
from tests.vision.studio import write_shapes

SETTINGS = {"epochs": 15, "batch_size": 16, "precision": "float32"}


def quietly(*_):
    pass


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    return write_discs(tmp_path_factory.mktemp("discs"))


@pytest.fixture(scope="module")
def learned(_studio, discs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_studio.home.path))
        return _studio.train(discs, **SETTINGS)


def test_its_figures_are_scikit_learns_in_each_columns_own_unit(studio, learned, discs):
    trained, dataset = studio.trained(learned.run.id), learned.trial.dataset
    report, test = evaluate_dataset(trained, dataset, None, quietly), dataset.split("test")
    answers = predict(trained, [(path, str(discs.parent / path)) for path in test.paths])
    values = np.array([list(answer["values"].values()) for answer in answers])
    mean = np.broadcast_to(dataset.split("train").labels.mean(0), values.shape)
    scorers = {"mae": metrics.mean_absolute_error, "rmse": metrics.root_mean_squared_error, "r2": metrics.r2_score}
    for name, score in scorers.items():
        assert report[name] == pytest.approx(score(test.labels, values), rel=1e-4)
        assert report[name] == pytest.approx(learned.scores[f"test/{name}"], rel=1e-5)
        assert report["baseline"][name] == pytest.approx(score(test.labels, mean), rel=1e-6)
        assert report["per_column"]["shade"][name] == pytest.approx(score(test.labels[:, 1], values[:, 1]), rel=1e-4)
    assert min(each["r2"] for each in report["per_column"].values()) > 0.8
    errors = (((values - test.labels) / dataset.split("train").labels.std(0)) ** 2).sum(1)
    assert report["worst"][0]["path"] == test.paths[errors.argmax()]
    assert [block["kind"] for block in report["blocks"]] == ["figures", "table", "plot", "plot", "gallery"]
    assert report["blocks"][3]["x"] == test.labels[:, 1].tolist()


def test_a_resume_is_exact_and_ranks_score_as_one_process_does(studio, learned, discs):
    studio.attempt(run := studio.submit(discs, **SETTINGS), pause_at=8)
    studio.attempt(run)
    torch.testing.assert_close(studio.weights(run), studio.weights(learned.run.id), rtol=0, atol=0)
    assert curves(run) == curves(learned.run.id)
    settings = {"model": "lenet", "optimizer": "sgd", "steps": 2, "precision": "float32"}
    one, two = (
        curves(crew.attempt(studio.submit(discs, **settings, **more))) for more in ({}, {"parallel": {"workers": 2}})
    )
    assert two["val/mae"] == pytest.approx(one["val/mae"], rel=1e-4)


def test_both_exports_answer_in_the_labels_units(studio, learned, tmp_path):
    trained, pixels = studio.trained(learned.run.id), np.array(learned.trial.dataset.split("val").images)
    expected = [list(trained.head.answer(each)["values"].values()) for each in trained.outputs(pixels)]
    export_bundle(trained, tmp_path / "model.safetensors")
    again = Trained.open(tmp_path / "model.safetensors")
    assert [list(again.head.answer(each)["values"].values()) for each in again.outputs(pixels)] == expected
    export_onnx(trained, tmp_path / "model.onnx", pixels)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["columns"]) == ["area", "shade"]
    (values,) = session.run(["values"], {"images": np.float32(pixels).transpose(0, 3, 1, 2) / 255})
    np.testing.assert_allclose(values, expected, rtol=1e-5)


def test_other_images_are_matched_by_their_columns_names(studio, learned, tmp_path):
    trained, table = studio.trained(learned.run.id), write_discs(tmp_path / "new", 20, seed=1)
    plain = evaluate_source(trained, DataSpec(path=str(table)), None, quietly, tmp_path)
    rows = [line.split(",") for line in table.read_text().splitlines()]
    table.write_text("\n".join(f"{shade},note,{file},{area}" for file, area, shade in rows))
    assert evaluate_source(trained, DataSpec(path=str(table)), None, quietly, tmp_path) == plain
    table.write_text("\n".join(f"{file},{area}" for file, area, _ in rows))
    with pytest.raises(StokerError, match="The model answers with 'shade'"):
        evaluate_source(trained, DataSpec(path=str(table)), None, quietly, tmp_path)
    with pytest.raises(StokerError, match="task is regression, and this dataset's is classification"):
        evaluate_dataset(trained, studio.dataset(write_shapes(tmp_path / "shapes")), None, quietly)


def test_from_the_terminal(lab, discs):
    assert "task is regression" in lab.cli("data", "add", discs, "name=area", "label_column=area").stdout
    assert "label_smoothing: has no effect" in lab.cli("train", "area", "label_smoothing=0.1", status=2).stderr
    run = lab.json("train", "area", "epochs=2")
    assert (run["task"], run["spec"]["data"]["task"], run["spec"]["augment"]) == ("regression", "regression", {})
    assert "test/r2" in lab.cli("ls").stdout
    text = lab.cli("evaluate", run["id"]).stdout
    assert "from always answering the mean" in text and "Predicted against true: area" in text and "Worst" in text
    images = [discs.with_name("3.png"), discs]
    lab.cli("predict", run["id"], *images, "-o", "answers.csv")
    good, bad = csv.DictReader((lab.work / "answers.csv").read_text().splitlines())
    assert lab.json("predict", run["id"], images[0])[0]["values"] == {"area": float(good["area"])}
    assert (bad["area"], bool(bad["error"])) == ("", True)
    assert lab.client.inspect(run["id"], images[0])["grad_cam"]["label"] == "area"
