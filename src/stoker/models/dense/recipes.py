"""A dense run's automatic choices. They depend on the sizes of the images and of their objects, and on the device."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from stoker.datasets.dense.framing import Framing
from stoker.datasets.dense.packed import DenseDataset
from stoker.models import budget
from stoker.models.dense.head import DenseHead
from stoker.models.precision import default_precision
from stoker.spec.defaults import DATA_RUN_SCHEDULE
from stoker.spec.optimizer import DEFAULTS
from stoker.spec.run import Spec
from stoker.training import devices

BACKBONE = "resnet18.tv_in1k"
# What a backbone halves an image by in all.
GRAIN = 32
# Each of these is for a CPU and for a GPU.
_CROP = {False: 192, True: 384}
_LARGEST_CROP = {False: 320, True: 640}
_LARGEST_TILE = {False: 512, True: 768}
_LEAST_STEPS = {False: 500, True: 1500}
# Without a budget, a run is planned to take no longer than this.
_SECONDS = {False: 420, True: 600}
_BATCH, _LARGE_BATCH = 8, 16
_EPOCHS = 60
_VALIDATIONS = 5
# Where the larger objects take this much of an image's side, the images are photos of them.
_PHOTO_SHARE = 0.3
# Photos of one size say nothing of larger ones, and an image this many times their size is taken for a scan.
_SCAN_FROM = 4
# A large region may be told by its texture, which a scan loses below this scale.
_LEAST_SCALE = 1 / 4
_LEAST_SIDE, _LEAST_MARGIN = 96, 32
_SHORT_BUDGET, _SMALL_CROP = 45, 128


@dataclass(frozen=True)
class Cost:
    """Of one crop's forward pass."""

    multiplications: float
    layers: int


def choose_maps(name: str, dataset: DenseDataset, device: torch.device) -> list[int] | None:
    """A ResNet's last stage has three quarters of its weights, and only large objects need its wide view."""
    if name == BACKBONE and not devices.is_accelerator(device) and not _shows_photos(dataset):
        return [0, 1, 2, 3]
    return None


def choose_framing(
    spec: Spec, dataset: DenseDataset, head: DenseHead, device: torch.device, size: int | None, *, one_size: bool
) -> tuple[Framing, int]:
    """The coarsest view in which small objects can still be learnt, and the side of a crop.

    Args:
        spec: The run's.
        dataset: Its dataset.
        head: Its task's.
        device: A GPU can afford more detail.
        size: The side of a crop, if that is settled.
        one_size: Whether the network takes only crops of that side.
    """
    on_gpu, shapes = devices.is_accelerator(device), dataset.split("train").shapes
    longer = float(np.median(shapes.max(1)))
    small, small_share = head.small_objects(dataset)
    crop = _CROP[on_gpu]
    if not on_gpu and (_is_hurried(spec) or _shows_regions(dataset)):
        crop = _SMALL_CROP
    # Tiny images are enlarged, since a backbone's first layers throw most of their pixels away.
    least_view = min(crop, max(_LEAST_SIDE, 2 * longer))
    asked: float | None = getattr(spec, "scale", None)
    needed = head.least_side / small_share
    # A large box has to be seen whole, which is worth some of the small ones' detail.
    if _shows_photos(dataset) and not asked and needed <= _LARGEST_CROP[on_gpu] * (1 if dataset.has_masks else 2):
        size = size or rounded_up(min(max(least_view, needed), _LARGEST_CROP[on_gpu]))
        longest = _SCAN_FROM * int(longer) if len(np.unique(shapes, axis=0)) == 1 else 0
        return Framing(size / longer, (size, size), size // 4, size, longest), size
    scale = asked or _scan_scale(head.least_side / small, least_view / longer, on_gpu)
    large = dataset.objects["sides"][2] * scale if not dataset.has_masks else 0
    size = size or rounded_up(min(max(crop, 1.5 * large), _LARGEST_CROP[on_gpu], longer * scale))
    framing = Framing(scale, (size, size), max(_LEAST_MARGIN, math.ceil(0.75 * large)))
    if one_size:
        return framing, size
    sides = np.quantile([framing.scaled(shape) for shape in shapes[:: -(-len(shapes) // 1000)].tolist()], 0.9, axis=0)
    height, width = (rounded_up(min(max(side, 2 * GRAIN), max(size, _LARGEST_TILE[on_gpu]))) for side in sides)
    return replace(framing, tile=(height, width)), size


def rounded_up(side: float) -> int:
    return GRAIN * math.ceil(side / GRAIN)


def recipe(
    spec: Spec,
    dataset: DenseDataset,
    device: torch.device,
    capability: tuple[int, int] | None,
    cost: Cost,
    crops: int,
    held_out: float,
) -> dict[str, Any]:
    """`crops` is the length of an epoch, and `held_out` how many crops' worth of pixels a validation goes through."""
    on_gpu = devices.is_accelerator(device)
    workers = (spec.parallelism and not spec.parallelism.is_elastic and spec.parallelism.workers) or 1
    is_large = on_gpu or (_shows_regions(dataset) and not _is_hurried(spec))
    batch_size = spec.batch_size or max(_LARGE_BATCH if is_large else _BATCH, 4 * workers, spec.accumulate or 1)
    precision = spec.precision or default_precision(spec, device, capability, cost.multiplications)
    per_epoch = math.ceil(crops / batch_size)
    usual = max(_LEAST_STEPS[on_gpu], _EPOCHS * per_epoch)
    a_step = budget.step_seconds(spec, cost.multiplications * batch_size, cost.layers, device, precision)
    length = {"steps": budget.steps_within(_SECONDS[on_gpu], a_step, usual)}
    planned = budget.within_budget(spec, length, a_step, usual)["steps"]
    steps = spec.steps or (math.ceil(spec.epochs * per_epoch) if spec.epochs else planned)
    a_validation = budget.forward_seconds(cost.multiplications * held_out, device, "float32")
    validations = min(max(1, int(0.1 * steps * a_step / max(a_validation, 1e-3))), _VALIDATIONS)
    name = (spec.optimizer and spec.optimizer.name) or "adamw"
    return {
        "steps": planned,
        "batch_size": batch_size,
        "optimizer": {"name": name, "lr": 2 * DEFAULTS[name]["lr"]},
        "schedule": DATA_RUN_SCHEDULE,
        "clip_grad_norm": 5.0,
        # It also steadies the batch statistics, which a few crops give only roughly.
        "ema": 0.99 if not spec.parallelism or spec.parallelism.strategy == "ddp" else 0.0,
        "precision": precision,
        "compile": False,
        "loader_workers": 4 if on_gpu else 0,
        "validate_every": f"{math.ceil(steps / validations)} steps",
    }


def augmentation(size: int, symmetries: dict[str, Any]) -> dict[str, Any]:
    return {**symmetries, "shift": size // 32, "crop": 0.7, "shrink": 0.2, "color": 0.2}


def backbone_rate(*, has_batch_norm: bool) -> float:
    """A trained backbone's share of the learning rate. Batch normalization bears larger steps."""
    return 0.25 if has_batch_norm else 0.04


def _shows_photos(dataset: DenseDataset) -> bool:
    return bool(dataset.objects["shares"][2] >= _PHOTO_SHARE)


def _shows_regions(dataset: DenseDataset) -> bool:
    """A scan's regions are learnt sooner from many small crops than from a few large ones."""
    return dataset.has_masks and not _shows_photos(dataset)


def _is_hurried(spec: Spec) -> bool:
    return (budget.seconds_of(spec) or math.inf) < _SHORT_BUDGET


def _scan_scale(needed: float, least: float, on_gpu: bool) -> float:
    """A power of two where it can be, since that is stored and needs no resampling."""
    wanted = max(needed, min(2 * needed, 1) if on_gpu else 0, _LEAST_SCALE)
    return float(max(min(2.0 ** round(math.log2(wanted)), 2), least))
