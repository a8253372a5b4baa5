"""What was done, as a paragraph for a paper. It says only what the run's records hold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import stoker
from stoker.api.runs import RunDetail
from stoker.datasets.packed import PackedDataset
from stoker.datasets.version import DatasetVersion
from stoker.runtime.folds import parse_moved_id

_SPLITS = {"train": "training", "val": "validation", "test": "testing"}
_OPTIMIZERS = {"sgd": "SGD", "nesterov": "SGD with Nesterov momentum", "adamw": "AdamW", "rmsprop": "RMSprop"}
_STARTS = {"none": ", starting from random weights", "pretrained": ", starting from pretrained weights", "": ""}
_RESIZES = {"crop": "cropped", "half-crop": "partly cropped and padded", "pad": "padded", "squash": "scaled"}


def methods(run: RunDetail, dataset: DatasetVersion | None, evaluation: Mapping[str, Any]) -> str:
    """`dataset` is the one that the run trained on, unless that has been deleted."""
    data = _data(dataset) if dataset else ()
    return " ".join([*data, *_model(run["spec"]), *_training(run), *_scoring(run, evaluation)])


def _headline(evaluation: Mapping[str, Any]) -> str:
    """The verdict without its advice."""
    return f"{evaluation['verdict'].partition('. ')[0].removesuffix('.')}."


def _data(dataset: DatasetVersion) -> Iterator[str]:
    noun, sizes = f"{dataset.input}s", dataset.sizes
    parts = _listed([f"{sizes[split]:,} for {use}" for split, use in _SPLITS.items() if sizes.get(split)])
    yield f"The task was {dataset.target.task} ({dataset.target.summary}), on {sum(sizes.values()):,} {noun}: {parts}."
    if dataset.fold:
        yield f"This was fold {dataset.fold.number} of a {dataset.fold.total}-fold cross-validation."
    if parse_moved_id(dataset.id)[1]:
        yield f"The {noun} that its first weights had learnt from were moved out of validation and testing."
    units = [set(dataset.units(split).tolist()) for split in _SPLITS]
    if len(set().union(*units)) == sum(map(len, units)) < sum(sizes.values()):
        yield f"Copies, and the {noun} of one group, were kept within one split."
    if isinstance(dataset, PackedDataset):
        how = dataset.preparation
        yield f"Images were {_RESIZES[how.resize]} to {how.size} \N{MULTIPLICATION SIGN} {how.size} pixels."


def _model(spec: Mapping[str, Any]) -> Iterator[str]:
    model = spec.get("model")
    if not isinstance(model, dict) or "name" not in model:
        return
    start = _STARTS.get(str(model.get("weights", "")), ", starting from saved weights")
    revision = f" (revision {model['revision']})" if model.get("revision") else ""
    yield f"The network was {model['name']}{revision}{start}."
    if (rank := spec.get("lora")) is not None:
        yield f"It was tuned with LoRA of rank {rank}." if rank else "All its weights were tuned."
    if model.get("max_length"):
        yield f"It read at most {model['max_length']:,} tokens of a text."
    if model.get("freeze") is True:
        yield "Its backbone was frozen."
    elif model.get("freeze"):
        yield f"The layers {_listed(model['freeze'])} were frozen."


def _training(run: RunDetail) -> Iterator[str]:
    spec, optimizer, schedule = run["spec"], run["spec"].get("optimizer", {}), run["spec"].get("schedule", {})
    epochs = f" ({run['step'] / run['steps_per_epoch']:.3g} epochs)" if run["steps_per_epoch"] else ""
    devices = sorted({attempt["device"] for attempt in run["history"] if attempt["device"]})
    where = f" on {_listed(devices)}" if devices else ""
    yield (
        f"Training took {run['step']:,} steps{epochs} with a batch size of {spec.get('batch_size')} and the seed "
        f"{spec.get('seed')}, in {spec.get('precision', 'float32')}{where}."
    )
    if {"name", "lr"} <= optimizer.keys():
        name = _OPTIMIZERS.get(optimizer["name"], optimizer["name"].capitalize())
        decay = f", a weight decay of {optimizer['weight_decay']:g}" if optimizer.get("weight_decay") else ""
        climb = schedule.get("warmup")
        warmup = f" after {climb if isinstance(climb, str) else f'{climb:g}%'} of warm-up" if climb else ""
        floor = f" down to {schedule['min_lr']:g}" if schedule.get("min_lr") else ""
        yield (
            f"The optimizer was {name}, with a learning rate of {optimizer['lr']:g}{decay} "
            f"and the {schedule.get('name', 'fixed')} schedule{floor}{warmup}."
        )
    if changes := [f"{name} ({value})" for name, value in spec.get("augment", {}).items() if value]:
        yield f"Training inputs were augmented by {_listed(changes).replace(' (True)', '')}."


def _scoring(run: RunDetail, evaluation: Mapping[str, Any]) -> Iterator[str]:
    is_best = any(each["best"] and each["step"] == evaluation["step"] for each in run["checkpoints"])
    metric = run["spec"].get("best", {}).get("metric")
    chosen = f", which had the best {metric}," if is_best and metric else ""
    yield f"The weights of step {evaluation['step']:,}{chosen} were scored on the {evaluation['split']} split."
    if evaluation.get("temperature", 1) != 1:
        temperature = evaluation["temperature"]
        yield f"Probabilities were calibrated on the validation split, by a temperature of {temperature:.3g}."
    if "verdict" in evaluation:
        yield _headline(evaluation)
    yield f"All of this was done with Stoker {stoker.__version__}."


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
