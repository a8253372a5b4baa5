"""The family of encoders that give one row of outputs for a text or a pair."""

from itertools import islice
from pathlib import Path
from typing import Any

import torch

from stoker.datasets.families import Progress
from stoker.datasets.text.labelled import LabelledTexts
from stoker.models.text import origin
from stoker.models.text.evaluation import evaluate_dataset, evaluate_source
from stoker.models.text.export import TOKENIZER_FILE, export_bundle, export_folder, export_onnx
from stoker.models.text.folders import zipped
from stoker.models.text.prediction import write_answers
from stoker.models.text.saved import EXPORTS as EXPORTS
from stoker.models.text.saved import Metadata
from stoker.models.text.trained import Trained
from stoker.models.text.trial import TextTrial
from stoker.runtime.checkpoints import METADATA_FILE
from stoker.runtime.folders import RunFolder
from stoker.runtime.run import Run
from stoker.spec.data import DataSpec
from stoker.spec.model import ModelSpec

INPUT = "text"
_EXPORT_SAMPLES = 6

open_model = Trained.open


def trial_class(folder: RunFolder) -> type[TextTrial]:
    return TextTrial


def check(folder: RunFolder) -> dict[str, Any]:
    record = folder.read_record()
    dataset, asked = (
        LabelledTexts(folder.home.datasets / str(record.dataset)),
        ModelSpec.parse(record.spec.get("model", {})),
    )
    # It only settles `model: auto`.
    device = torch.device("cuda" if record.spec.get("resources", {}).get("gpus") else "cpu")
    made = origin.begin(asked, dataset, device, folder)
    made.network.freeze(asked.freeze or False)
    return {"network": made.metadata.base.name}


def pretrained_weights(checkpoint: Path) -> dict[str, torch.Tensor]:
    metadata = Metadata.loads((checkpoint / METADATA_FILE).read_text(encoding="utf-8"), checkpoint.name)
    return origin.pretrained(metadata.base, metadata.target, with_weights=True).network.state_dict()


def evaluate(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    trained.head.threshold = request.get("threshold")
    if request["dataset"]:
        report = evaluate_dataset(
            trained, run.attempt.run.home.datasets / request["dataset"], request["split"], progress
        )
    else:
        report = evaluate_source(trained, DataSpec.parse(request["data"]), request["split"], progress)
    return {"step": trained.step, "dataset": request["dataset"], **report}


def predict(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    columns = trained.metadata.columns
    written = write_answers(
        run, request, progress, columns, lambda batch: trained.answers([each.texts for each in batch])
    )
    return {"step": trained.step, **written}


def export(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    target, made = run.output / request["file"], dict[str, Any](difference=None)
    if request["format"] == "onnx":
        samples = [
            [text] * len(trained.metadata.fields) for text in ("A few words.", "Many more words than those, " * 3)
        ]
        if request["dataset"]:
            dataset = LabelledTexts(run.attempt.run.home.datasets / request["dataset"])
            samples += islice(dataset.contents("train"), _EXPORT_SAMPLES)
        made = {"difference": export_onnx(trained, target, samples), "tokenizer": TOKENIZER_FILE}
    elif request["format"] == "folder":
        with zipped(target) as folder:
            export_folder(trained, folder)
    else:
        export_bundle(trained, target)
    return {"step": trained.step, "file": target.name, "bytes": target.stat().st_size, **made}


def answer(trained: Trained, question: dict[str, Any]) -> Any:
    asked = {key: question[key] for key in ("text", "pair") if question.get(key) is not None}
    (found,) = trained.answers([list(asked.values())])
    return {**asked, **found, "outputs": trained.head.ranking(found)}
