import json
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

from stoker.models.vision.export import export_bundle, export_onnx
from stoker.models.vision.inspection import inspect_image
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.runtime.start import open_run
from stoker.worker import model_jobs


def test_onnx_takes_plain_pixels_in_any_batch(studio, shapes):
    loop = studio.train(shapes, model={"name": "lenet", "size": 24}, steps=3)
    trained, pixels = studio.trained(loop.run.id), loop.trial.sets["train"].split.images[::7]
    model = {"source": str(loop.run.checkpoints.path), "which": "best"}
    request = {"model": model, "dataset": loop.run.record.dataset, "file": "model.onnx"}
    with open_run("export", {}) as job:
        assert model_jobs.export(job, request, lambda *_: None)["difference"] < 1e-5
    import onnxruntime

    (file,) = job.output.iterdir()
    session = onnxruntime.InferenceSession(file)
    (chances,) = session.run(None, {"images": np.float32(pixels.transpose(0, 3, 1, 2) / 255)})
    np.testing.assert_allclose(chances, (trained.outputs(pixels) / trained.head.temperature).softmax(1), atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["bars", "box", "stripes"]
    assert b"site-packages" not in file.read_bytes()


def test_a_network_that_branches_on_its_input_is_not_traced(studio, shapes, tmp_path):
    code = """
        import torch
        class Branching(torch.nn.Linear):
            def __init__(self, num_classes):
                super().__init__(3, num_classes)
            def forward(self, images):
                return super().forward(images.mean((2, 3))) * (1 if images.mean() < 100 else -1)
    """
    loop = studio.train(shapes, code={"net.py": code}, model="net.py:Branching", steps=1)
    with pytest.raises(StokerError, match="cannot be written as ONNX"):
        export_onnx(studio.trained(loop.run.id), tmp_path / "model.onnx", loop.trial.sets["val"].split.images)


def test_an_onnx_file_that_disagrees_is_not_handed_out(studio, shapes, tmp_path):
    code = """
        import torch
        class Fickle(torch.nn.Linear):
            def __init__(self, num_classes):
                super().__init__(3, num_classes)
            def forward(self, images):
                return super().forward(images.mean((2, 3))) * (-9 if torch.onnx.is_in_onnx_export() else 9)
    """
    loop = studio.train(shapes, code={"net.py": code}, model="net.py:Fickle", steps=1)
    with pytest.raises(StokerError, match="differ from the trained model's"):
        export_onnx(studio.trained(loop.run.id), tmp_path / "model.onnx", loop.trial.sets["val"].split.images)
    assert not list(tmp_path.iterdir())


def test_a_bundle_loads_in_plain_pytorch_and_in_stoker(studio, shapes, tmp_path):
    import timm

    loop = studio.train(shapes, model={"name": "test_resnet", "weights": "none"}, steps=1, ema=0.9)
    trained, pixels = studio.trained(loop.run.id), loop.trial.sets["val"].split.images
    export_bundle(trained, file := tmp_path / "model.safetensors")
    assert torch.equal(Trained.open(file).outputs(pixels), trained.outputs(pixels))

    with safe_open(file, "pt") as opened:
        metadata = json.loads(opened.metadata()["stoker"])
    plain = timm.create_model(metadata["network"]["name"], num_classes=len(metadata["classes"])).eval()
    plain.load_state_dict(load_file(file))
    images = torch.tensor(pixels).permute(0, 3, 1, 2) / 255
    images = torch.nn.functional.interpolate(images, metadata["network"]["size"], mode="bilinear")
    mean, std = (torch.tensor(metadata["network"][key]).view(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(plain((images - mean) / std), trained.outputs(pixels))


def test_layers_are_described_as_they_were_before_in_place_changes(studio, learned):
    trained, pixels = studio.trained(learned.run.id), learned.trial.sets["val"].split.images[0]
    layers = {layer["name"]: layer for layer in inspect_image(trained, pixels)["layers"]}
    assert list(layers) == list(dict(trained.model.named_children()))
    assert layers["norm1"]["activations"]["min"] < 0 == layers["relu1"]["activations"]["min"]
    first = trained.model.conv1(trained.inputs(pixels[None]))
    assert layers["conv1"]["activations"]["shape"] == [32, 16, 16]
    assert layers["conv1"]["activations"]["mean"] == pytest.approx(first.mean().item(), abs=1e-6)
    assert sum(layers["conv1"]["weights"]["histogram"]) == layers["conv1"]["parameters"] == 32 * 27
    assert Image.open(BytesIO(b64decode(layers["conv1"]["weights"]["picture"]))).mode == "RGB"


def test_grad_cam_points_at_the_class_that_is_asked_for(studio, learned):
    trained, images = studio.trained(learned.run.id), learned.trial.sets["train"].split
    bars, stripes = (images.images[images.labels == label][0] for label in (0, 2))
    both = np.concatenate([bars[:, :8], stripes[:, 8:]], axis=1)
    for label, side in (("bars", 0), ("stripes", 1)):
        halves = np.array(inspect_image(trained, both, label)["grad_cam"]["heat"]).reshape(8, 2, 4).sum((0, 2))
        assert halves[side] > 2 * halves[1 - side]
    with pytest.raises(StokerError, match="Did you mean 'bars'"):
        inspect_image(trained, both, "bar")


@pytest.mark.parametrize(("name", "layer", "side"), [("test_vit", "blocks.5.norm1", 4), ("test_convnext", "", 2)])
def test_grad_cam_finds_the_places_in_other_layouts(studio, shapes, name, layer, side):
    loop = studio.train(shapes, model={"name": name, "weights": "none", "size": 64}, steps=1)
    grad_cam = inspect_image(studio.trained(loop.run.id), loop.trial.sets["val"].split.images[0])["grad_cam"]
    assert grad_cam["layer"].startswith(layer)
    assert np.shape(grad_cam["heat"]) == (side, side)
