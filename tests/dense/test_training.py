"""Both tasks, trained in this process."""

import json
from base64 import b64decode
from io import BytesIO

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import stoker
from stoker.datasets.dense.framing import Framing
from stoker.datasets.dense.packed import DenseDataset
from stoker.models import onnx_files
from stoker.models.dense import family, prediction
from stoker.models.dense.crops import Crops, Cutter, collate
from stoker.models.dense.head import DenseHead
from stoker.runtime.errors import StokerError
from stoker.spec.augment import AugmentSpec
from stoker.tasks.detection.matching import overlaps
from tests.dense.scenes import NAMES, OWN, scene, write_scenes
from tests.training.helpers import records
from tests.training.taped import use_tapes
from tests.vision.test_classifier import same

SCORES = {"segmentation": "mean_iou", "detection": "ap50"}
EVERY_CHANGE = {"flip": "both", "turns": True, "rotate": 20, "shift": 4, "crop": 0.6, "shrink": 0.3}
TIMM = {"model": {"name": "test_resnet", "weights": "none", "size": 64}, "scale": 1, "precision": "float32"}


def opened(studio, loop):
    return family.open_model(studio.home.run(loop.run.id).checkpoints)


def png(pixels):
    Image.fromarray(pixels).save(file := BytesIO(), "PNG")
    return file.getvalue()


def evaluated(studio, loop, **request):
    request = {"dataset": None if "data" in request else loop.run.record.dataset, "split": None, **request}
    return family.evaluate(opened(studio, loop), loop.run, request, lambda *_: None)


def test_it_learns_and_an_evaluation_gives_the_runs_own_figures(studio, learned, task):
    evaluation, key = evaluated(studio, learned, split="val"), SCORES[task]
    assert evaluation[key] > 0.85 and evaluation[key] == pytest.approx(learned.scores[f"val/{key}"], abs=1e-6)
    gallery = evaluation["blocks"][-1]
    assert gallery["title"] == "Worst images" and gallery["items"][0]["picture"].startswith("data:image/")
    assert {each["step"] for each in records(learned.run.id, "image")} == {40, 80}
    assert records(learned.run.id, "verdict") and json.dumps(evaluation, allow_nan=False)


def test_a_run_keeps_what_evaluating_its_test_gives(studio, learned):
    kept = json.loads(studio.home.run(learned.run.id).final_evaluation.read_text())["evaluation"]
    assert kept == json.loads(json.dumps(evaluated(studio, learned)))


def test_it_is_scored_on_another_folder(studio, learned, task, tmp_path):
    evaluation = evaluated(studio, learned, data={"path": str(write_scenes(tmp_path, task, 3, seed=9, width=160))})
    assert (evaluation["split"], evaluation["images"]) == ("all", 3) and evaluation[SCORES[task]] > 0.85


def test_images_that_it_learnt_from_are_scored_apart(studio, learned, task, tmp_path):
    own = DenseDataset(studio.home.datasets / learned.run.record.dataset)
    data = {"path": own.options["path"]}
    evaluation = evaluated(studio, learned, data=data, learnt_from=own.folder.name)
    assert evaluation["leaked"] == own.sizes["train"] + own.sizes["val"] and "leak" in evaluation["warnings"][0]
    assert evaluation["without_leaks"][SCORES[task]] == pytest.approx(evaluated(studio, learned)[SCORES[task]])
    data = {"path": str(write_scenes(tmp_path, task, 3, seed=9))}
    assert evaluated(studio, learned, data=data, learnt_from=own.folder.name)["leaked"] == 0


def test_a_large_image_is_answered_in_tiles_at_its_own_size(studio, learned, task):
    pixels, mask, boxes = scene(5, 288, 416)
    pixels, mask = (np.pad(each, [(11, 2), (19, 4), (0, 0)][: each.ndim]) for each in (pixels, mask))
    answer = prediction.predict(opened(studio, learned), "large.png", png(pixels))
    if task == "segmentation":
        found = np.asarray(Image.open(BytesIO(b64decode(answer["files"]["mask.png"]))))
        assert found.shape == mask.shape and (found == mask).mean() > 0.97
        assert list(answer["areas"].values()) == np.bincount(found.ravel()).tolist()
        return
    true = np.array(boxes)[:, 1:] + [19, 11, 19, 11]
    ious = overlaps(np.array([each["box"] for each in answer["boxes"]]), true, np.zeros(len(true), bool))
    # An object on the border of two tiles is neither lost nor found twice.
    assert ((ious > 0.5).sum(0) == 1).mean() > 0.95 and abs(len(ious) - len(true)) <= 0.1 * len(true)
    assert sum(answer["counts"].values()) == len(ious) and list(answer["counts"]) == NAMES


def test_exports_answer_as_the_run_does(studio, learned, task):
    trained, content = opened(studio, learned), png(scene(6)[0])
    for file in ("model.onnx", "model.safetensors"):
        made = family.export(trained, learned.run, {"file": file, "dataset": learned.run.record.dataset}, None)
        assert (made["difference"] or 0) < 1e-3
    session = onnxruntime.InferenceSession(learned.run.output / "model.onnx")
    tiles = list(stoker.prepare_tiles(content, session.get_modelmeta().custom_metadata_map["stoker"]))
    assert [place for _, place in tiles] == [[0, 0, 64, 64], [32, 0, 96, 64]]
    outputs = session.run(None, {"images": tiles[0][0]})
    if task == "segmentation":
        assert (outputs[0][0].argmax(0) == scene(6)[1][:, :64]).mean() > 0.95
    else:
        best = outputs[0][0, [outputs[1][0].max(1).argmax()]]
        assert overlaps(best, np.array(scene(6)[2])[:, 1:], np.False_).max() > 0.6
    with pytest.raises(StokerError, match="does not hold"):
        family.open_model(learned.run.output / "model.safetensors")


def test_an_export_of_a_convolutional_backbone_takes_any_size(studio, scenes, task, monkeypatch):
    monkeypatch.delattr(onnx_files, "_capture")
    loop = studio.train(scenes, **TIMM, steps=1, batch_size=2)
    family.export(opened(studio, loop), loop.run, {"file": "model.onnx", "dataset": None}, None)
    session = onnxruntime.InferenceSession(loop.run.output / "model.onnx")
    first, *_ = session.run(None, {"images": np.zeros((1, 3, 20, 150), np.float32)})
    assert first.shape == {"segmentation": (1, 3, 20, 150), "detection": (1, 4 * 20, 4)}[task]
    fixed = [length for length in session.get_outputs()[0].shape if isinstance(length, int)]
    assert fixed == {"segmentation": [3], "detection": [4]}[task]


def test_a_resume_is_exact_and_so_are_replayed_steps(studio, scenes, monkeypatch):
    augment = {**EVERY_CHANGE, "color": 0.2, "noise": 0.05}
    settings = {**TIMM, "steps": 7, "batch_size": 2, "ema": 0.9, "augment": augment, "validate_every": "3 steps"}
    whole = studio.train(scenes, **settings)
    tapes = use_tapes(monkeypatch)
    studio.attempt(run := studio.submit(scenes, **settings), pause_at=4)
    resumed = studio.attempt(run)
    assert same(studio.weights(run), studio.weights(whole.run.id)) and resumed.scores == whole.scores
    assert sum(tape.replays for tape in tapes) > 0


def test_a_run_starts_from_an_earlier_one(studio, scenes, learned, task):
    loop = studio.train(scenes, model=f"run:{learned.run.id}", scale=1, steps=1, optimizer={"lr": 1e-6})
    assert loop.scores[f"val/{SCORES[task]}"] > 0.8


@pytest.mark.parametrize("scale", [0.3, 1, 1.5])
def test_labels_move_with_their_image(studio, scenes, scale):
    dataset = studio.dataset(scenes)
    head, augment = DenseHead.of(dataset.target), AugmentSpec.parse(EVERY_CHANGE)
    crops = Crops(dataset.split("train"), head, Framing(scale, (64, 64), 16), 64, augment)
    torch.manual_seed(0)
    cutter = Cutter(augment, 64, torch.device("cpu"))
    batch = cutter.draw(collate(head, [crops[place] for place in range(24)]), torch.arange(24))
    regions = head.regions(head.move(batch.labels, batch.warps, 64, 64), 64, 64)[:, -2:]
    red, green, _ = cutter.cut(batch).unbind(1)
    for region, shown in zip(regions.unbind(1), (red > 0.6, green > 0.6), strict=True):
        assert (region & shown).sum() / (region | shown).sum() > (0.75 if dataset.has_masks else 0.45)
        assert (region & shown).sum() / shown.sum() > 0.85


def test_a_network_may_give_its_outputs_itself_and_a_wrong_one_is_named(studio, scenes):
    code = "from torch import nn\ndef build(num_classes): return nn.Conv2d(3, num_classes + {}, 4, 4)"
    assert studio.train(scenes, **OWN | {"code": {"net.py": code.format(0)}}, steps=2).step == 2
    with pytest.raises(StokerError, match=r"returned \(2, \d, 16, 16\)\. Expected the shape \(2, \d, 64, 64\)"):
        studio.train(scenes, **OWN | {"code": {"net.py": code.format(1)}})
