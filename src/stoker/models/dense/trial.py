"""The trial of a `data` run on masks or boxes. It trains on crops, and validates on whole images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from stoker.datasets.dense.packed import DenseDataset
from stoker.datasets.names import SPLITS
from stoker.models.average import Averaged, FollowWeights
from stoker.models.dense import crops, origin, recipes
from stoker.models.dense.crops import Batch, Crops, Cutter, Windows
from stoker.models.dense.head import DenseHead
from stoker.models.dense.networks import outputs_of
from stoker.models.dense.review import Comparisons, Review
from stoker.models.dense.symmetry import symmetries
from stoker.models.dense.trained import Finder
from stoker.models.dense.unet import UNet
from stoker.spec.augment import AugmentSpec
from stoker.spec.model import ModelSpec
from stoker.training import devices
from stoker.training.batches import to_device
from stoker.training.optimizers import can_fuse
from stoker.training.seeds import seed_cpu
from stoker.training.trial import Callback, Metric, Trial
from stoker.training.weights import frozen_names

_CROPS_FOR_SYMMETRY = 48


class DenseTrial(Trial):
    def __init__(self) -> None:
        folder = self.run.attempt.run
        self.dataset = dataset = DenseDataset(folder.home.datasets / str(folder.learnt_from))
        self.splits = {name: dataset.split(name) for name in SPLITS if dataset.sizes.get(name)}
        self.head = DenseHead.of(dataset.target)
        if self.run.restored:
            self.origin = origin.resume(self.spec.model or ModelSpec(), self.head, folder, self.run.restored)
        else:
            self.origin = origin.begin(self.spec, dataset, self.head, self.device, folder)
        if self.origin.report:
            self.run.notice(self.origin.report)
        self.framing, self.size = self.origin.metadata.framing, self.origin.metadata.network.size
        self.finder = Finder(self.origin.model, self.origin.metadata, self.head, self.device)
        self._plain = Cutter(AugmentSpec(), self.size, self.device)
        self._comparisons = Comparisons(self.head)
        # A user's own network may do anything.
        self.replayable = not self.origin.metadata.network.is_code

    def defaults(self) -> Mapping[str, Any]:
        framing, val = self.framing, self.splits.get("val")
        view = f"fitted to {framing.side} pixels" if framing.side else f"seen at {framing.scale:.3g} of their size"
        self.run.notice(f"Images are {view}, and learnt from in crops of {self.size} pixels.")
        length = crops.epoch_length(self.splits["train"], framing, self.size)
        held_out = 1.5 * crops.crops_in(val, framing, self.size).sum() if val else 0
        chosen = recipes.recipe(
            self.spec, self.dataset, self.device, self.compute_capability, self.origin.cost, length, held_out
        )
        if self.spec.augment is None:
            chosen["augment"] = recipes.augmentation(self.size, self._symmetries())
        if val:
            chosen["best"] = {"metric": f"val/{self.head.figure_names[0]}", "goal": "max"}
        return {"model": self.origin.spec.dump(), **chosen}

    def build_data(self) -> Any:
        augments = {"train": self.spec.augment or AugmentSpec()}
        return tuple(
            Crops(self.splits[name], self.head, self.framing, self.size, augments.get(name))
            if name in self.splits
            else None
            for name in SPLITS
        )

    def build_model(self) -> nn.Module:
        self._cutter = Cutter(self.spec.augment or AugmentSpec(), self.size, self.device)
        if devices.is_accelerator(self.device) and not self.spec.deterministic:
            torch.backends.cudnn.benchmark = True
        self.replayable = self.replayable and not self.spec.compile
        self.stored_once = frozen_names(self.origin.model)
        self.finder.model = Averaged(self.origin.model) if self.spec.ema else self.origin.model
        return self.finder.model

    def warm_start(self, model: Any, folder: Path) -> None:
        """An earlier run decides the network too, so its weights were loaded with it."""

    def build_optimizers(self, model: nn.Module) -> Optimizer:
        network: Any = self.origin.model
        trained = [each for each in model.parameters() if each.requires_grad]
        groups: list[dict[str, Any]] = [{"params": trained}]
        if self._has_trained_backbone and (
            known := {each for each in network.backbone.parameters() if each.requires_grad}
        ):
            assert self.spec.optimizer and self.spec.optimizer.lr
            has_batch_norm = any(isinstance(each, _BatchNorm) for each in network.backbone.modules())
            rate = self.spec.optimizer.lr * recipes.backbone_rate(has_batch_norm=has_batch_norm)
            groups = [
                {"params": [each for each in trained if each not in known]},
                {"params": [each for each in trained if each in known], "lr": rate},
            ]
        return self.make_optimizer(groups, fused=can_fuse(trained))

    def build_metrics(self) -> Mapping[str, Metric]:
        return self._comparisons.metrics()

    def build_callbacks(self) -> Sequence[Callback]:
        review = Review(self.finder, self.dataset, self._comparisons, self.origin.code)
        return [review, FollowWeights(self.model, self.spec.ema)] if self.spec.ema else [review]

    def collate(self, samples: Any) -> Windows:
        return crops.collate(self.head, samples)

    def prepare_batch(self, batch: Windows, seeds: Tensor) -> Any:
        return self._cutter.draw(batch, seeds) if self.training else (self._plain.draw(batch, seeds), batch)

    def step(self, model: nn.Module, batch: Any) -> Mapping[str, Any]:
        if self.training:
            for module in self.origin.frozen:
                module.training = False
            return {"loss": self._loss(model, self._cutter, batch)}
        central, windows = batch
        loss, split = self._loss(model, self._plain, central), self.splits[windows.split]
        comparisons = [self.finder.compare(split, index) for index in windows.images.tolist()]
        return {"loss": loss, "preds": comparisons, "target": windows.images}

    def _loss(self, model: nn.Module, cutter: Cutter, batch: Batch) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            inputs = self.finder.inputs(cutter.cut(batch))
        outputs = outputs_of(model(inputs))
        with torch.autocast(self.device.type, enabled=False):
            labels = self.head.move(batch.labels, batch.warps, self.size, self.origin.cells)
            return self.head.loss(outputs, labels, self.size)

    @property
    def _has_trained_backbone(self) -> bool:
        return isinstance(self.origin.model, UNet) and self.origin.spec.weights != "none"

    @torch.no_grad()
    def _symmetries(self) -> dict[str, Any]:
        if not self._has_trained_backbone:
            return {}
        source = Crops(self.splits["train"], self.head, self.framing, self.size, AugmentSpec())
        places = np.linspace(0, len(source) - 1, min(_CROPS_FOR_SYMMETRY, source.covering), dtype=int)
        # The answer is the dataset's, so that the runs of a sweep agree on it.
        seed_cpu(0)
        windows = to_device(self.collate([source[place] for place in places.tolist()]), self.device)
        batch, cells = self._plain.draw(windows, torch.zeros(len(places), dtype=torch.int64)), self.size // 4
        regions = self.head.regions(self.head.move(batch.labels, batch.warps, self.size, cells), self.size, cells)
        backbone = self.origin.model.to(self.device).get_submodule("backbone").eval()
        inputs = self.finder.inputs(self._plain.cut(batch))
        found = symmetries(backbone, inputs, regions.cpu(), is_upright=bool(self.framing.side))
        backbone.train()
        return found
