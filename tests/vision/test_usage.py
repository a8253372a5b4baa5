"""What the manual and an exported file say of using it gives the answers of `predict`."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import stoker
from stoker.datasets.images.masks import MASK
from stoker.models.vision.evaluation import evaluate_source
from stoker.models.vision.export import export_bundle, export_onnx
from stoker.models.vision.prediction import predict
from stoker.spec.data import DataSpec
from tests.datasets.samples import encoded, fill, noise, write
from tests.datasets.test_dicom import dicom
from tests.datasets.test_scientific import tiff

MANUAL = (Path(__file__).parents[2] / "docs/models.md").read_text()


def test_the_examples_answer_as_predict_does(studio, tmp_path, monkeypatch, capsys):
    fill(tmp_path / "data", {"photos": 8}, shape=(20, 48, 3))
    fill(tmp_path / "data", {"scans": 8}, shape=(48, 30), low=600, high=2500, dtype=np.uint16)
    model = {"name": "test_resnet", "weights": "none", "size": 32}
    loop = studio.train(tmp_path / "data", model=model, steps=8, batch_size=6)
    trained = studio.trained(loop.run.id)
    monkeypatch.chdir(tmp_path)
    export_onnx(trained, tmp_path / "flowers.onnx", loop.trial.sets["val"].split.images)
    export_bundle(trained, tmp_path / "flowers.safetensors")
    described = onnxruntime.InferenceSession("flowers.onnx").get_modelmeta()
    examples = [code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if '"photo.jpg"' in code]
    assert len(examples) == 2

    counts, exif = noise(0, (40, 25), 600, 2500, np.uint16), Image.Exif()
    exif[274] = 6
    answers = set()
    for content in (
        encoded(noise(1, (90, 200, 3)), "JPEG", exif=exif),
        encoded(np.dstack([noise(2, (30, 30), 0, 2) * 255] * 4)),
        encoded(counts),
        tiff(np.where(counts < 900, -9999, counts.astype(np.float32))),
        dicom(4095 - counts // 2, "MONOCHROME1"),
    ):
        (answer,) = predict(trained, [("", write(tmp_path / "photo.jpg", content))])
        answers.add(str(answer["probabilities"]))
        for code in examples:
            exec(code, names := {})
            assert capsys.readouterr().out.splitlines()[-1] == answer["label"]
            assert names["probabilities"][0].tolist() == pytest.approx([*answer["probabilities"].values()], abs=1e-4)
        monkeypatch.setattr(sys, "argv", ["usage.py", "flowers.onnx", "photo.jpg"])
        exec(described.custom_metadata_map["usage"], {})
        assert json.loads(capsys.readouterr().out) == pytest.approx(answer["probabilities"], abs=1e-4)
    assert len(answers) == 5
    assert f"{trained.metadata.preparation.grey_range[1]:g} is 1" in described.graph_description + described.description
    with pytest.raises(stoker.StokerError, match="another bit depth"):
        stoker.prepare_image(encoded(counts << 4), described.custom_metadata_map["stoker"])


def test_evaluation_names_masks_and_another_depth_instead_of_scoring_them(studio, learned, tmp_path):
    fill(tmp_path / "new", {"bars": 2, "box": 2})
    write(tmp_path / "new/box/0_mask.png", noise(0, (8, 8), 0, 2))
    write(tmp_path / "new/box/deep.png", noise(0, (8, 8), 0, 4096, np.uint16))
    spec = DataSpec(path=str(tmp_path / "new"))
    report = evaluate_source(studio.trained(learned.run.id), spec, None, lambda *_: None, tmp_path)
    mask, deep = report["skipped"]
    assert (report["images"], mask["reason"]) == (4, MASK) and "16 bits" in deep["reason"]
