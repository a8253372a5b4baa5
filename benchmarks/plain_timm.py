"""What someone would write instead of `stoker predict` and `stoker export`, for `benchmarks.inference`.

python benchmarks/plain_timm.py BUNDLE.safetensors predict ANSWERS.json IMAGE_OR_FOLDER
python benchmarks/plain_timm.py BUNDLE.safetensors export MODEL.onnx
"""

import json
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

BATCH = 32


def predict(model: torch.nn.Module, output: str, source: str) -> None:
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model) | {"crop_pct": 1})
    files, labels = sorted(Path(source).rglob("*.jpg")) or [Path(source)], []
    with torch.inference_mode():
        for start in range(0, len(files), BATCH):
            images = [transform(Image.open(file).convert("RGB")) for file in files[start : start + BATCH]]
            labels += model(torch.stack(images)).argmax(1).tolist()
    Path(output).write_text(json.dumps(dict(zip(map(str, files), labels, strict=True))))


def export(model: torch.nn.Module, output: str) -> None:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    images = torch.rand(10, *model.pretrained_cfg["input_size"])
    torch.onnx.export(model, (images[:2],), output, input_names=["images"], dynamic_shapes=({0: "batch"},))
    (theirs,) = onnxruntime.InferenceSession(output).run(None, {"images": images.numpy()})
    with torch.inference_mode():
        torch.testing.assert_close(torch.from_numpy(theirs), model(images), atol=1e-3, rtol=0)


if __name__ == "__main__":
    bundle, work, *arguments = sys.argv[1:]
    metadata = json.loads(safe_open(bundle, "pt").metadata()["stoker"])
    network = timm.create_model(metadata["network"]["name"], num_classes=len(metadata["classes"])).eval()
    network.load_state_dict(load_file(bundle))
    {"predict": predict, "export": export}[work](network, *arguments)
