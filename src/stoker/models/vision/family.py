"""The family of networks that give one row of outputs for an image."""

from base64 import b64decode
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stoker.datasets.earlier_runs import earlier_datasets
from stoker.datasets.families import Progress
from stoker.datasets.images.pixels import UnreadableImage
from stoker.datasets.packed import PackedDataset
from stoker.models.vision import networks, origin, prediction
from stoker.models.vision.evaluation import evaluate_dataset, evaluate_source
from stoker.models.vision.export import export_bundle, export_onnx
from stoker.models.vision.inspection import inspect_image
from stoker.models.vision.preview import preview_augmentation as preview_augmentation
from stoker.models.vision.recipes import Workload
from stoker.models.vision.saved import read_metadata
from stoker.models.vision.trained import Trained
from stoker.models.vision.trial import ImageTrial
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.runtime.run import Run
from stoker.spec.data import DataSpec
from stoker.spec.model import ModelSpec

_EXPORT_SAMPLES = 8

open_model = Trained.open


def trial_class(folder: RunFolder) -> type[ImageTrial]:
    return ImageTrial


def check(folder: RunFolder) -> dict[str, Any]:
    record = folder.read_record()
    dataset = PackedDataset(folder.home.datasets / str(record.dataset))
    asked = ModelSpec.parse(record.spec.get("model", {}))
    # It only settles `model: auto`. The batch is tried on the CPU.
    device = torch.device("cuda" if record.spec.get("resources", {}).get("gpus") else "cpu")
    return {"network": origin.begin(asked, dataset, Workload.of(dataset, device), folder).network.name}


def pretrained_weights(checkpoint: Path) -> dict[str, torch.Tensor]:
    metadata = read_metadata(checkpoint)
    return networks.build(metadata.network, 1, None, pretrained=True).state_dict() if metadata else {}


def evaluate(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    trained.head.threshold = request.get("threshold")
    own = request.get("learnt_from")
    other = []
    if own and own != request["dataset"]:
        other = [_dataset(run, {"dataset": own}), *earlier_datasets(trained.source, PackedDataset)]
    if request["dataset"]:
        report = evaluate_dataset(trained, _dataset(run, request), request["split"], progress, other)
    else:
        report = evaluate_source(
            trained, DataSpec.parse(request["data"]), request["split"], progress, run.output, other
        )
    return {"step": trained.step, "dataset": request["dataset"], **report}


def predict(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    if request.get("threshold") is not None:
        raise StokerError(f"threshold: has no effect on a prediction of {trained.metadata.target.task}. Remove it.")
    written = prediction.write_answers(lambda files: prediction.predict(trained, files), run, request, progress)
    return {"step": trained.step, **written}


def export(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    target, difference = run.output / request["file"], None
    if target.suffix == ".onnx":
        size, channels = trained.metadata.preparation.size, trained.metadata.preparation.channels
        samples = np.random.default_rng(0).integers(256, size=(2, size, size, channels), dtype=np.uint8)
        if request["dataset"]:
            images = _dataset(run, request).split("train").images
            samples = np.concatenate([images[:: max(1, len(images) // _EXPORT_SAMPLES)][:_EXPORT_SAMPLES], samples])
        difference = export_onnx(trained, target, samples)
    else:
        export_bundle(trained, target)
    return {"step": trained.step, "file": target.name, "bytes": target.stat().st_size, "difference": difference}


def answer(trained: Trained, question: dict[str, Any]) -> Any:
    name, content = question["image"]["name"], b64decode(question["image"]["content"])
    if question["kind"] == "predict":
        return next(prediction.predict(trained, [(name, content)]))
    try:
        pixels = trained.in_colour.prepare(content)
    except UnreadableImage as error:
        raise StokerError(f"{name} cannot be read as an image: {error}. Give another file.") from None
    return {"path": name, "step": trained.step, **inspect_image(trained, pixels, question["label"])}


def _dataset(run: Run, request: dict[str, Any]) -> PackedDataset:
    return PackedDataset(run.attempt.run.home.datasets / request["dataset"])
