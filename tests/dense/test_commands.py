"""From a folder to files of answers, through a server."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from stoker.runtime.errors import StokerError
from tests.dense.scenes import NET, write_scenes


@pytest.fixture(scope="module")
def run(module_lab, scenes, task):
    """Segmentation trains in two processes."""
    module_lab.write("net.py", NET)
    settings = ["model=net.py:build", "model.size=64", "steps=50", "batch_size=4", "optimizer.lr=0.01", "seed=1"]
    more = ["parallel.workers=2"] if task == "segmentation" else []
    return module_lab.json("train", scenes, *settings, *more, "scale=1", "precision=float32", "validate_every=50 steps")


def test_predict_writes_a_folder_that_agrees_with_evaluate(module_lab, run, task, tmp_path):
    new, out = write_scenes(tmp_path / "new", task, 3, seed=7, width=160), tmp_path / "out"
    evaluation = module_lab.client.evaluate(run["id"], new)
    (new / "images" / "more").mkdir()
    shutil.copy(new / "images" / "000.png", new / "images" / "more" / "000.png")
    (new / "images" / "torn.png").write_bytes(b"no image")
    every_box = ["--threshold", "0"] if task == "detection" else []
    *answers, torn = module_lab.json("predict", run["id"], new / "images", "--output", out, *every_box)
    assert "error" in torn and Image.open(out / "drawn" / "more" / "000.jpg").size == (160, 64)
    with (out / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    name = evaluation["classes"][1]
    assert [row[f"area({name})"] for row in rows] == [*(str(each["areas"][name]) for each in answers), ""]
    found = COCO(out / "coco.json")
    if task == "detection":
        labels = COCO(new / "labels.json")
        results = found.loadAnns(found.getAnnIds(imgIds=[1, 2, 3]))
        theirs = COCOeval(labels, labels.loadRes(results), "bbox")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
        assert [evaluation["ap"], evaluation["ap50"]] == pytest.approx(theirs.stats[:2], abs=1e-6)
        assert evaluation["ap50"] > 0.5
        return
    masks = [np.asarray(Image.open(each["mask"])) for each in answers[:3]]
    ours, true = np.array(masks) == 1, np.array([Image.open(each) for each in sorted(new.glob("masks/*"))]) == 1
    assert (ours & true).sum() / (ours | true).sum() == pytest.approx(evaluation["iou"][name]) and ours.any()
    assert found.imgToAnns[1][0]["area"] == ours[0].sum()
    with pytest.raises(StokerError, match="not from an earlier prediction"):
        module_lab.client.predict(run["id"], new / "images", output=new)


def test_one_image_is_answered_at_once_and_the_report_has_the_worst(module_lab, run, scenes, task, tmp_path):
    (answer,) = module_lab.client.predict(run["id"], image := scenes / "images" / "000.png")
    assert answer["boxes"] if task == "detection" else Image.open(answer["mask"]).size == (96, 64)
    assert module_lab.client.inspect(run["id"], image)["outputs"]
    assert "Worst images" in module_lab.client.report(run["id"], tmp_path / "report.html").read_text()


def test_a_budget_excludes_a_number_of_steps(module_lab, scenes):
    assert "not both" in module_lab.cli("train", scenes, "budget=1 minute", "steps=5", status=2).stderr
