"""The trial of a `data` run on images. What it learns is up to the head of the dataset's task."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from stoker.datasets.packed import PackedDataset
from stoker.models.average import Averaged, FollowWeights
from stoker.models.budget import seconds_of
from stoker.models.calibration import metrics_for
from stoker.models.families import METADATA_FILE
from stoker.models.head import Head
from stoker.models.probe import Probe
from stoker.models.review import Review
from stoker.models.vision import origin, recipes
from stoker.models.vision.anatomy import layout_for
from stoker.models.vision.audition import Audition
from stoker.models.vision.augment import Augmenter, Changes
from stoker.models.vision.compiled import Compiled
from stoker.models.vision.features import CacheFeatures, FrozenBackbone
from stoker.models.vision.inputs import Normalize, full_precision, laid_out, to_unit
from stoker.models.vision.metadata import ModelMetadata
from stoker.models.vision.own_network import copy_code, digest_of_code
from stoker.models.vision.probe import TrialProbe
from stoker.models.vision.samples import HoldOnDevice, Samples
from stoker.runtime.checkpoints import CODE_FOLDER
from stoker.spec.augment import AugmentSpec
from stoker.spec.model import ModelSpec
from stoker.training.batches import to_device
from stoker.training.optimizers import can_fuse
from stoker.training.seeds import seed_all
from stoker.training.trial import Callback, Metric, Trial
from stoker.training.weights import frozen_names


class Batch(NamedTuple):
    # Stored pixels, images that were prepared in bulk, or cached features for the head.
    inputs: Tensor
    labels: Tensor
    changes: Changes = Changes()


class ImageTrial(Trial):
    def __init__(self) -> None:
        folder = self.run.attempt.run
        self.dataset = dataset = PackedDataset(folder.home.datasets / str(folder.learnt_from))
        self.head = Head.of(dataset.target)
        self.sets = {name: Samples(dataset.split(name)) for name in ("train", "val", "test")}
        self.work = recipes.Workload.of(dataset, self.device, self.compute_capability)
        self.work = replace(self.work, budget=seconds_of(self.spec))
        asked = self.spec.model or ModelSpec()
        if self.run.restored:
            self.origin = origin.resume(asked, dataset, folder, self.run.restored)
        else:
            self.origin = origin.begin(asked, dataset, self.work, folder)
        self._normalize = Normalize(self.origin.network).to(self.device)
        # Once the choice is recorded, the spec names its model: for the other ranks, and for every later attempt.
        if not asked.dump() and self.origin.spec.freeze is True and self.work.affords_audition:
            self._audition()
        if self.origin.report:
            self.run.notice(self.origin.report)
        # A user's own network may do anything.
        self.replayable = not self.origin.network.is_code
        self._forward: Callable[[Tensor], Tensor] = self.origin.model
        self._batch_norms = [each for each in self.origin.model.modules() if isinstance(each, _BatchNorm)]

    def defaults(self) -> Mapping[str, Any]:
        model = self.origin.spec
        for_images = recipes.recipe(self.spec, self.work, recipes.regime_of(model), self.origin.anatomy)
        return {"model": model.dump(), **for_images, **self.head.defaults(self.spec, self.dataset.counts)}

    def build_data(self) -> Any:
        return self.sets["train"], self.sets["val"] or None, self.sets["test"] or None

    def build_model(self) -> nn.Module:
        self._augmenter = Augmenter(self.spec.augment or AugmentSpec(), self.device)
        self._losses = self.head.loss(self.spec, self.dataset.counts, self.device)
        if self.work.on_gpu and not self.spec.deterministic:
            torch.backends.cudnn.benchmark = True
        self.stored_once = frozen_names(self.origin.model)
        return Averaged(self.origin.model) if self.spec.ema else self.origin.model

    def compile_model(self, model: Any) -> None:
        """A callback does it, which can go on without if it fails."""

    def warm_start(self, model: Any, folder: Path) -> None:
        """An earlier run decides the network too, so its weights were loaded with it."""

    def build_optimizers(self, model: nn.Module) -> Optimizer:
        trained = [each for each in model.parameters() if each.requires_grad]
        return self.make_optimizer(trained, fused=can_fuse(trained))

    def build_metrics(self) -> Mapping[str, Metric]:
        return metrics_for(self.head, self.device)

    def build_callbacks(self) -> Sequence[Callback]:
        micro_batch = math.ceil((self.spec.batch_size or 1) / (self.spec.accumulate or 1))
        metadata = ModelMetadata(self.dataset.target, self.dataset.preparation, self.origin.network, micro_batch)
        probe = TrialProbe(self, lambda pixels: self._inputs(to_unit(pixels.to(self.device))), micro_batch)
        callbacks: list[Callback] = [SaveMetadata(metadata, self.origin, probe)]
        if self.spec.ema:
            callbacks.append(FollowWeights(self.model, self.spec.ema))
        sets = [samples for samples in self.sets.values() if samples]
        if self._caches_features:
            network = self.model.average if self.spec.ema else self.model
            backbone = self._backbone(network, self._last_layer(training=False), self.strategy.autocast)
            callbacks.append(CacheFeatures(backbone, sets))
        return [*callbacks, *self._for_speed(sets)]

    def collate(self, samples: Any) -> Any:
        return samples

    def prepare_batch(self, batch: tuple[Tensor, Tensor], seeds: Tensor) -> Batch:
        stored, labels = batch
        if stored.is_floating_point() or not self.training:
            return Batch(stored, labels)
        return Batch(stored, labels, self._augmenter.draw(seeds, stored.shape[1]))

    def step(self, model: nn.Module, batch: Batch) -> Mapping[str, Any]:
        inputs, labels, changes = batch
        forward = self._forward if self.training else model
        if inputs.dim() == 2:
            forward = self._last_layer(training=self.training)
        elif inputs.is_floating_point():
            inputs = laid_out(inputs, layout_for(self.origin.network))
        else:
            with torch.autocast(self.device.type, enabled=False):
                inputs = self._inputs(self._augmenter.apply(to_unit(inputs), changes))
        if not self.training:
            with full_precision(self.device):
                outputs = forward(inputs)
            return {"loss": self._losses(outputs, labels, False).mean(), "preds": outputs, "target": labels}
        self._set_modes(len(labels))
        outputs = forward(inputs).float()
        losses = self._losses(outputs, labels, True)
        if changes.shares is not None:
            losses = torch.lerp(self._losses(outputs, labels.roll(1, 0), True), losses, changes.shares)
        return {"loss": losses.mean()}

    def _audition(self) -> None:
        """Features are computed as the run would compute them, so that it can keep them."""
        precision = self.spec.precision or self.defaults()["precision"]
        backbone = self._backbone(
            self.origin.model.to(self.device),
            self._last_layer(training=True),
            lambda: torch.autocast(self.device.type, getattr(torch, precision), enabled=precision != "float32"),
        )
        winner = Audition(self.run, self.dataset, self.work).winner(backbone, self.sets)
        if winner or self.spec.parallelism or not self._caches_features:
            for samples in self.sets.values():
                samples.features = None
        if winner:
            # The first weights are those that an attempt without the audition would draw.
            seed_all(self.run.seed, self.device)
            self.work = replace(self.work, is_hard=True)
            self.origin = origin.begin(winner, self.dataset, self.work, self.run.attempt.run)
            self._normalize = Normalize(self.origin.network).to(self.device)

    def _backbone(
        self, model: nn.Module, head: nn.Module, autocast: Callable[[], AbstractContextManager[Any]]
    ) -> FrozenBackbone:
        def to_inputs(pixels: Tensor) -> Tensor:
            return self._inputs(to_unit(pixels))

        code = digest_of_code(self.origin.code) if self.origin.code else None
        return FrozenBackbone(self.run, model, head, to_inputs, self.device, autocast, code)

    def _for_speed(self, sets: list[Samples]) -> list[Callback]:
        callbacks: list[Callback] = []
        if self._suits_bulk:
            self.sets["train"].prepare_in_bulk(self._augmented)
        # A forked loader cannot read the GPU.
        if not self.spec.loader_workers:
            callbacks.append(HoldOnDevice(sets, recipes.room_for_data(self.spec, self.device)))
        if self.spec.compile and self._caches_features:
            self.run.notice("Only the head trains, on kept features, so there is nothing to compile.")
        elif self.spec.compile:
            # The compiler makes graphs of its own.
            self.replayable = False
            micro_batches = (self.spec.accumulate or 1) * self.strategy.process_group.size
            size = math.ceil(min(self.spec.batch_size or 1, self.work.images) / micro_batches)
            # A graph's next replay would overwrite the gradients that an earlier micro-batch left.
            may_replay = self.work.on_gpu and micro_batches == 1
            graphs = may_replay and recipes.waits_for_launches(self.origin.anatomy, size)
            compiled = Compiled(self.origin.model, lambda: self._rehearse(size), graphs=graphs)
            self._forward = compiled.forward
            callbacks.append(compiled)
        return callbacks

    @property
    def _suits_bulk(self) -> bool:
        """Whether each image gets the same bits, whichever others are prepared with it. A GPU has its graphs."""
        augment = self.spec.augment or AugmentSpec()
        is_resized = self.origin.network.size != self.work.size
        return not (self.work.on_gpu or self._caches_features or is_resized or augment.mixup or augment.color)

    def _augmented(self, pixels: Tensor, seeds: Tensor) -> Tensor:
        changes = self._augmenter.draw(seeds, pixels.shape[1])
        images: Tensor = self._normalize(self._augmenter.apply(to_unit(pixels), changes))
        return images

    def _rehearse(self, size: int) -> Tensor:
        stored = to_device(next(self.sets["train"].in_order(size)), self.device)
        batch = self.prepare_batch(stored, torch.arange(size))
        with self.strategy.autocast():
            loss: Tensor = self.step(self.model, batch)["loss"]
        return loss

    def _inputs(self, images: Tensor) -> Tensor:
        return laid_out(self._normalize(images), layout_for(self.origin.network))

    def _set_modes(self, samples: int) -> None:
        # One image has no batch statistics, and an epoch's last batch may be one image.
        for batch_norm in self._batch_norms:
            batch_norm.training = samples > 1
        for module in self.origin.frozen:
            if module.training:
                module.training = False

    def _last_layer(self, *, training: bool) -> nn.Module:
        network = self.origin.model if training or not self.spec.ema else self.model.average
        return network.get_submodule(self.origin.anatomy.heads[0])

    @property
    def _caches_features(self) -> bool:
        return recipes.caches_features(self.spec, recipes.regime_of(self.origin.spec), self.origin.anatomy)


class SaveMetadata(Review):
    """With these files, a checkpoint predicts on its own."""

    def __init__(self, metadata: ModelMetadata, start: origin.Origin, probe: Probe) -> None:
        super().__init__(Head.of(metadata.target), probe, pretrained=start.spec.weights == "pretrained")
        self._metadata, self._code = metadata, start.code

    def on_checkpoint(self, trial: Trial, folder: Path) -> None:
        metadata = replace(self._metadata, calibration=self.calibration)
        (folder / METADATA_FILE).write_text(metadata.dumps(), encoding="utf-8")
        if self._code:
            copy_code(self._code, folder / CODE_FOLDER)
