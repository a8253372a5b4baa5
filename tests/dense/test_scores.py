"""The figures, against pycocotools and against counting by hand."""

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage

from stoker.datasets.dense.boxes import CROWD, DIFFICULT, DONT_CARE, IGNORE, NO_CLASS, PLAIN, Boxes
from stoker.tasks.detection import scores as detection
from stoker.tasks.detection.suppression import Found
from stoker.tasks.segmentation import scores as segmentation
from stoker.tasks.segmentation.regions import Runs


def some_image(rng):
    count = int(rng.choice([0, 3, 20, 130]))
    starts = rng.integers(300, size=(count, 2))
    corners = np.hstack([starts, starts + rng.integers(5, 80, (count, 2))]).astype(np.float32)
    true = Boxes(corners, rng.choice(3, count, p=[0.9, 0.07, 0.03]), (CROWD * (rng.random(count) < 0.1)).astype("u1"))
    near = rng.integers(count, size=2 * count) if count else []
    boxes = np.vstack([corners[near] + rng.integers(-2, 3, (len(near), 4)), [[0, 0, 50, 50]]]).astype(float)
    classes = np.where(rng.random(len(boxes)) < 0.8, np.r_[true.classes[near], 0], rng.integers(4, size=len(boxes)))
    # Rounded, so that some are equal.
    return true, Found(boxes, -np.sort(-rng.random(len(boxes)).round(2)), classes)


@pytest.mark.parametrize("seed", range(3))
def test_ap_is_that_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    images = [some_image(rng) for _ in range(8)]
    annotations, results = [], []
    for number, (true, found) in enumerate(images):
        for (x0, y0, x1, y1), label, flag in zip(*(each.tolist() for each in true), strict=True):
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": flag}
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": label, **box})
        for (x0, y0, x1, y1), score, label in zip(*(each.tolist() for each in found), strict=True):
            results.append(
                {"image_id": number, "category_id": label, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": score}
            )
    labels = COCO()
    labels.dataset = {
        "info": {},
        "images": [{"id": each} for each in range(8)],
        "categories": [{"id": each} for each in range(4)],
        "annotations": annotations,
    }
    labels.createIndex()
    theirs = COCOeval(labels, labels.loadRes(results), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = detection.figures([detection.matches(found, true, 4) for true, found in images])
    assert list(ours.values()) == pytest.approx(theirs.stats[:3], abs=1e-9) and 0.05 < ours["ap"] < 0.95


def test_a_threshold_parts_hits_from_false_alarms_and_unsure_regions_count_for_nothing():
    corners = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 90, 50], [0, 40, 30, 70]], np.float32)
    true = Boxes(corners, np.array([0, 0, NO_CLASS, 0]), np.array([PLAIN, PLAIN, DONT_CARE, DIFFICULT], "u1"))
    boxes = np.array([[50, 10, 60, 20], corners[3], corners[0], corners[1], [0, 40, 5, 45]], float)
    matched = [detection.matches(Found(boxes, np.array([0.9, 0.8, 0.7, 0.6, 0.2]), np.zeros(5, int)), true, 1)]
    assert detection.best_threshold(matched) == pytest.approx(0.4, abs=0.02)
    strict, loose = (detection.report(matched, ["a"], threshold) for threshold in (0.65, 0.1))
    assert (strict["ap"], strict["precision"], strict["recall"]) == (1, 1, 0.5)
    assert (loose["precision"], loose["by_class"]["a"]["count_error"]) == (2 / 3, 1)


def test_iou_and_dice_leave_out_ignored_pixels_and_absent_classes():
    true, found = np.array([[0, 0, 0, 1, 1, IGNORE]], "u1"), np.array([[0, 0, 1, 1, 1, 2]], "u1")
    report = segmentation.report([segmentation.overlaps(found, true, 3)], list("abc"))
    assert report["iou"] == {"a": 2 / 3, "b": 2 / 3, "c": None} and report["mean_iou"] == 2 / 3
    assert report["dice"]["a"] == pytest.approx(0.8) and not report["warnings"]
    blind = segmentation.report([segmentation.overlaps(0 * found, true, 3)], list("abc"))
    assert "no better than chance" in blind["warnings"][0] and "'b' is never predicted" in blind["warnings"][1]


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (40, 31)])
def test_regions_are_counted_and_encoded_as_others_do(shape, monkeypatch):
    monkeypatch.setattr("stoker.tasks.segmentation.regions._PIXELS_AT_ONCE", 100)
    mask = np.random.default_rng(0).choice(3, shape, p=[0.6, 0.3, 0.1]).astype(np.uint8)
    runs = Runs(mask)
    assert runs.counts(4) == [ndimage.label(mask == value)[1] for value in range(4)]
    for value in np.unique(mask).tolist():
        annotation = runs.annotation(value)
        encoded = rle.frPyObjects(annotation["segmentation"], *shape)
        assert encoded["counts"] == rle.encode(np.asfortranarray(mask == value))["counts"]
        assert annotation["bbox"] == rle.toBbox(encoded).tolist() and annotation["area"] == runs.areas(4)[value]
