"""A data run's automatic choices. They depend on the images' size and number, the device, and an audition."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import torch

from stoker.datasets.packed import PackedDataset
from stoker.models import budget
from stoker.models.head import Head
from stoker.models.precision import default_precision
from stoker.models.vision.anatomy import Anatomy
from stoker.spec.defaults import DATA_RUN_SCHEDULE, batch_size_for
from stoker.spec.model import ModelSpec
from stoker.spec.optimizer import DEFAULTS
from stoker.spec.run import Spec
from stoker.training import devices

BACKBONE = "vit_small_patch16_224.augreg_in21k"
SMALL_BACKBONE = "resnet18.a1_in1k"
# What is trained: every weight from random, every weight from a trained start, or only the last layer.
Regime = Literal["scratch", "tune", "head"]

# Multiplications for one image, best first.
_BACKBONE_COSTS = {BACKBONE: 4.6e9, SMALL_BACKBONE: 1.8e9}
_LEAST_BUDGET_FOR_AUDITION = 60
_MOST_VALIDATIONS = 10
# A batch grows with the GPUs only while it leaves this many.
_LEAST_STEPS_AN_EPOCH = 8
# The rest of a GPU is for the network.
_DATA_SHARE_OF_GPU = 1 / 8
# Rough guesses at a recent GPU, which only have to tell a run of seconds from one of many minutes.
_LAUNCH_SECONDS_A_LAYER = 250e-6
_MULTIPLICATIONS_A_SECOND = 25e12
_COMPILE_SECONDS, _COMPILE_SECONDS_A_LAYER = 20, 1
_SHARE_SAVED_BY_COMPILING = 1 / 4


@dataclass(frozen=True)
class Workload:
    size: int
    # In the training split.
    images: int
    device: torch.device
    # Of the stored pixels of all splits.
    nbytes: int = 0
    # Of the oldest GPU among the ranks.
    capability: tuple[int, int] | None = None
    measures: bool = False
    # Whether frozen features were found not to suffice.
    is_hard: bool = False
    # The spec's, in seconds.
    budget: float | None = None

    @classmethod
    def of(cls, dataset: PackedDataset, device: torch.device, capability: tuple[int, int] | None = None) -> Self:
        size, sizes = dataset.preparation.size, dataset.sizes
        nbytes = sum(sizes.values()) * size * size * dataset.preparation.channels
        return cls(size, sizes["train"], device, nbytes, capability, Head.of(dataset.target).measures)

    @property
    def on_gpu(self) -> bool:
        return devices.is_accelerator(self.device)

    @property
    def precision(self) -> str:
        """Near enough for an estimate."""
        return "bfloat16" if self.on_gpu or torch.cpu._is_avx512_bf16_supported() else "float32"

    @property
    def affords_audition(self) -> bool:
        return not self.budget or self.budget >= _LEAST_BUDGET_FOR_AUDITION


def choose_model(asked: ModelSpec, work: Workload) -> ModelSpec:
    """`model: auto`."""
    on_cpu = not work.on_gpu
    # Pretrained features need a photo's detail, and enlarging many small images costs a CPU more than it gains.
    is_small = work.size <= 32 or (work.size <= 64 and (work.measures or (work.images > 10_000 and on_cpu)))
    if asked.weights == "none" or (is_small and not asked.weights and not asked.freeze):
        return asked.model_copy(update={"name": "convnet" if work.size <= 64 else "resnet18", "weights": "none"})
    # One epoch of the whole backbone costs three times a whole frozen run, and few images would only spoil it.
    freeze = (on_cpu or work.images < 2000) if asked.freeze is None else asked.freeze
    for name, cost in _BACKBONE_COSTS.items():
        # Frozen features are computed once. Tuning is of no use in less than two epochs.
        needs = budget.forward_seconds(work.images * cost * (1.5 if freeze else 6), work.device, work.precision)
        if not work.budget or needs < work.budget or (name == SMALL_BACKBONE and (asked.weights or asked.freeze)):
            return asked.model_copy(update={"name": name, "weights": "pretrained", "freeze": freeze})
    return asked.model_copy(update={"name": "convnet", "weights": "none", "size": asked.size or min(work.size, 48)})


def challengers(work: Workload) -> list[ModelSpec]:
    """What is tried where frozen features do not suffice, cheapest first.

    Random weights learn a place or a plain shape soonest, and trained ones a fine detail.
    """
    size = min(max(work.size, 96), 224) if work.on_gpu else 96 if work.size <= 128 else 128
    return [
        ModelSpec(name="convnet", weights="none", freeze=False, size=min(work.size, 64)),
        ModelSpec(name=SMALL_BACKBONE, weights="pretrained", freeze=False, size=size),
        *([ModelSpec(name=BACKBONE, weights="pretrained", freeze=False)] if work.on_gpu else []),
    ]


def regime_of(model: ModelSpec) -> Regime:
    return "head" if model.freeze is True else "scratch" if model.weights == "none" else "tune"


def caches_features(spec: Spec, regime: Regime, anatomy: Anatomy) -> bool:
    """Whether each image goes through the backbone only once."""
    return regime == "head" and anatomy.ends_in_head and not (spec.augment and spec.augment.changes_images)


def recipe(spec: Spec, work: Workload, regime: Regime, anatomy: Anatomy) -> dict[str, Any]:
    batch_size = spec.batch_size or max(_batch_size(spec, work), spec.accumulate or 1)
    is_cached = caches_features(spec, regime, anatomy)
    epochs = _epochs(work, regime, batch_size, is_cached)
    per_epoch, precision = (
        math.ceil(work.images / batch_size),
        default_precision(spec, work.device, work.capability, anatomy.cost),
    )
    length: dict[str, Any] = {"epochs": epochs}
    if not is_cached:
        # On kept features, a step costs next to nothing and more of them gain nothing.
        a_step = budget.step_seconds(
            spec, anatomy.cost * batch_size, anatomy.depth, work.device, spec.precision or precision
        )
        length = budget.within_budget(spec, length, a_step, epochs * per_epoch)
    elif work.budget:
        length = {"steps": epochs * per_epoch}
    steps = spec.steps or (spec.epochs and spec.epochs * per_epoch) or length.get("steps", epochs * per_epoch)
    # Otherwise the data is on the GPU, or a batch is one read from a memory map that a worker would only copy again.
    must_load_ahead = work.on_gpu and not is_cached and work.nbytes > room_for_data(spec, work.device)
    may_compile = work.on_gpu and not (is_cached or spec.deterministic or spec.parallelism)
    chosen = {
        **length,
        "batch_size": batch_size,
        "optimizer": _optimizer(spec, work, regime, anatomy),
        "schedule": DATA_RUN_SCHEDULE,
        "augment": _augment(work, regime),
        "ema": 0.0,
        "precision": precision,
        "compile": may_compile and _repays_compiling(anatomy, batch_size, steps),
        "loader_workers": 2 if must_load_ahead else 0,
    }
    if is_cached and not spec.epochs and not spec.steps:
        # Each new best is a checkpoint, which takes longer than many epochs of the head.
        chosen["validate_every"] = f"{math.ceil(epochs / _MOST_VALIDATIONS)} epochs"
    return chosen


def room_for_data(spec: Spec, device: torch.device) -> int:
    """The bytes of a dataset that may stay on the device."""
    return int(devices.allowed_memory(device, spec.resources) * _DATA_SHARE_OF_GPU)


def waits_for_launches(anatomy: Anatomy, batch_size: int) -> bool:
    """Only then is a CUDA graph worth the memory that it keeps to itself."""
    launching, computing = _step_seconds(anatomy, batch_size)
    return launching > computing


def _step_seconds(anatomy: Anatomy, batch_size: int) -> tuple[float, float]:
    """The host's and the GPU's, which overlap. The backward pass costs twice the forward one."""
    return anatomy.depth * _LAUNCH_SECONDS_A_LAYER, 3 * anatomy.cost * batch_size / _MULTIPLICATIONS_A_SECOND


def _repays_compiling(anatomy: Anatomy, batch_size: int, steps: float) -> bool:
    saved = steps * max(_step_seconds(anatomy, batch_size)) * _SHARE_SAVED_BY_COMPILING
    return saved > _COMPILE_SECONDS + anatomy.depth * _COMPILE_SECONDS_A_LAYER


def _batch_size(spec: Spec, work: Workload) -> int:
    if work.is_hard and work.images < 1000:
        usual = 16
    elif work.images < 5000 or (work.size > 64 and not work.on_gpu):
        usual = 32
    else:
        usual = 128 if work.on_gpu and work.size <= 64 else 64
    return max(usual, min(batch_size_for(usual, spec), work.images // _LEAST_STEPS_AN_EPOCH))


def _epochs(work: Workload, regime: Regime, batch_size: int, is_cached: bool) -> int:
    """Enough for a number of updates, within limits."""
    on_gpu = work.on_gpu
    if is_cached:
        updates, least, most = 500, 10, 100
    elif work.is_hard:
        updates, least, most = (2000, 20, 200) if on_gpu else (400, 5, 100)
    elif regime == "scratch" and (on_gpu or work.size <= 64):
        updates, least, most = (5000, 30, 100) if on_gpu else (3000, 6, 30)
    else:
        updates, least, most = (1000, 10, 30) if on_gpu else (100, 3, 10)
    return min(max(round(updates / math.ceil(work.images / batch_size)), least), most)


def _optimizer(spec: Spec, work: Workload, regime: Regime, anatomy: Anatomy) -> dict[str, Any]:
    name = (spec.optimizer and spec.optimizer.name) or "adamw"
    # Batch normalization makes a network's result independent of its weights' scale, so it bears larger steps.
    scale = {"scratch": 3 if anatomy.has_batch_norm else 0.5, "tune": 0.5 if anatomy.has_batch_norm else 0.1, "head": 1}
    if work.is_hard and anatomy.has_batch_norm:
        # The features themselves have to change.
        scale["tune"] = 1.5
    if regime == "scratch" and name not in ("adam", "adamw"):
        return {"name": name}
    return {"name": name, "lr": round(DEFAULTS[name]["lr"] * scale[regime], 8)}


def _augment(work: Workload, regime: Regime) -> dict[str, Any]:
    """Never a mirror or a crop: a direction may be the answer, and the subject may be at the edge."""
    if regime == "head" or work.measures:
        return {}
    if work.size > 64:
        return {"shrink": 0.15}
    return {"shift": work.size // 16} if work.size >= 16 else {}
