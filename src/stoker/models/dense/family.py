"""The family of networks that give a mask or boxes for an image."""

import tempfile
from base64 import b64decode
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from stoker.datasets.dense.copies import seen_before
from stoker.datasets.dense.family import read_labelled
from stoker.datasets.dense.labels import DenseTarget
from stoker.datasets.dense.packed import DenseDataset
from stoker.datasets.earlier_runs import earlier_datasets
from stoker.datasets.families import Progress, open_dataset
from stoker.models.dense import networks, origin, prediction
from stoker.models.dense.evaluation import summarize, worst_images
from stoker.models.dense.export import export_bundle, export_onnx
from stoker.models.dense.head import DenseHead
from stoker.models.dense.metadata import DenseMetadata
from stoker.models.dense.preview import preview_augmentation as preview_augmentation
from stoker.models.dense.trained import Trained
from stoker.models.dense.trial import DenseTrial
from stoker.models.evaluation import choose_split
from stoker.models.verdict import with_verdict
from stoker.models.vision.prediction import write_answers
from stoker.models.vision.saved import read_metadata
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.runtime.run import Run
from stoker.spec.data import DataSpec
from stoker.spec.run import Spec

_EXPORT_SAMPLES = 3

open_model = Trained.open


def trial_class(folder: RunFolder) -> type[DenseTrial]:
    return DenseTrial


def check(folder: RunFolder) -> dict[str, Any]:
    record = folder.read_record()
    dataset = DenseDataset(folder.home.datasets / str(record.dataset))
    # It only settles the automatic choices. The batch is tried on the CPU.
    device = torch.device("cuda" if record.spec.get("resources", {}).get("gpus") else "cpu")
    start = origin.begin(Spec.parse(record.spec), dataset, DenseHead.of(dataset.target), device, folder)
    return {"network": start.metadata.network.name}


def pretrained_weights(checkpoint: Path) -> dict[str, torch.Tensor]:
    if not (stored := read_metadata(checkpoint)) or stored.network.is_code:
        return {}
    metadata = DenseMetadata.of(stored)
    return networks.build(metadata.network, metadata.maps, DenseHead.of(metadata.target), None, True).state_dict()


def evaluate(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    _set_threshold(trained, request)
    metadata = trained.metadata
    with tempfile.TemporaryDirectory(dir=run.output) as scratch:
        if request["dataset"]:
            dataset = _imported(trained, run.attempt.run.home.datasets / request["dataset"])
            name = choose_split(request["split"], [each for each, size in dataset.sizes.items() if size])
        else:
            spec, target = DataSpec.parse(request["data"]), cast(DenseTarget, metadata.target)
            dataset = read_labelled(spec, target, metadata.scaling, Path(scratch), progress, request["split"])
            name = next(each for each, size in dataset.sizes.items() if size)
        split, comparisons = dataset.split(name), []
        for index in range(len(split)):
            comparisons.append(trained.compare(split, index))
            progress(index + 1, len(split))
        if (own := request.get("learnt_from")) and own != request["dataset"]:
            learnt = DenseDataset(run.attempt.run.home.datasets / own), *earlier_datasets(trained.source, DenseDataset)
            leaked = seen_before(learnt, split, Path(scratch))
        else:
            leaked = dataset.leaked(name) if request["dataset"] else []
        report = summarize(
            trained.head, name if dataset.manifest.get("has_splits", True) else "all", comparisons, leaked
        )
        report["blocks"].append(worst_images(trained, split, comparisons, dataset.legend()))
        report["skipped"] = [] if request["dataset"] else dataset.skipped
    return {"step": trained.step, "dataset": request["dataset"], **with_verdict(report, fold=dataset.fold)}


def predict(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    _set_threshold(trained, request)
    in_full = bool(request.get("drawings"))
    written = write_answers(
        lambda files: (prediction.predict(trained, *each, in_full=in_full) for each in files), run, request, progress
    )
    return {"step": trained.step, **written}


def export(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    target, difference = run.output / request["file"], None
    if target.suffix == ".onnx":
        framing = trained.metadata.framing
        shape = *framing.tile, trained.metadata.scaling.channels
        tiles = [np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)]
        if request["dataset"]:
            train = DenseDataset(run.attempt.run.home.datasets / request["dataset"]).split("train")
            for index in range(min(len(train), _EXPORT_SAMPLES)):
                pixels = train.image(index, level=framing.level_of(train.shape(index)))
                tiles += [tile.pixels for tile in islice(framing.tiles(pixels, train.shape(index)), 1)]
        difference = export_onnx(trained, target, np.stack(tiles))
    else:
        export_bundle(trained, target)
    return {"step": trained.step, "file": target.name, "bytes": target.stat().st_size, "difference": difference}


def answer(trained: Trained, question: dict[str, Any]) -> Any:
    name, content = question["image"]["name"], b64decode(question["image"]["content"])
    return (prediction.predict if question["kind"] == "predict" else prediction.inspect)(trained, name, content)


def _set_threshold(trained: Trained, request: dict[str, Any]) -> None:
    if request.get("threshold") is not None:
        if trained.head.threshold is None:
            raise StokerError(f"threshold: has no effect on a model for {trained.head.target.task}. Remove it.")
        trained.head.threshold = request["threshold"]


def _imported(trained: Trained, folder: Path) -> DenseDataset:
    dataset, ours = open_dataset(folder), trained.metadata
    if not isinstance(dataset, DenseDataset) or dataset.target.task != ours.target.task:
        raise StokerError(f"The model's task is {ours.target.task}, and this dataset's is {dataset.target.task}.")
    if dataset.preparation != ours.scaling or dataset.classes != ours.target.names:
        raise StokerError(
            "This dataset has other classes than the model, or its images were read in another way. "
            "Give the dataset's folder instead of its name, and it will be read for the model."
        )
    return dataset
