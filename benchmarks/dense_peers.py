"""Plain training loops for masks and boxes, and the bare step. All read Stoker's import, and are scored by its code.

The peers get Stoker's backbone, scale, mirrors and precision, and their images already in memory.
"""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stoker.datasets.dense.framing import PADDING
from stoker.datasets.dense.packed import DenseDataset, DenseSplit
from stoker.models.dense.crops import Crops, Cutter, collate
from stoker.models.dense.trained import Trained
from stoker.spec.augment import AugmentSpec
from stoker.tasks.detection.suppression import Found
from stoker.training import devices
from stoker.training.batches import to_device

_BACKBONE = "resnet18.tv_in1k"


class Contender:
    """What a finished run of Stoker's chose, for others to go by."""

    def __init__(self, home: Path, run: Any, device: str) -> None:
        self.spec, self.device = run["spec"], torch.device(device)
        self.dataset = DenseDataset(home / "datasets" / run["dataset"])
        self.trained = Trained.open(home / "runs" / run["id"] / "checkpoints", device=self.device)
        self.head, self.framing = self.trained.head, self.trained.metadata.framing
        self.size, self.augment = self.trained.metadata.network.size, AugmentSpec.parse(self.spec["augment"])

    def autocast(self) -> torch.autocast:
        precision = self.spec["precision"]
        return torch.autocast(self.device.type, getattr(torch, precision), precision != "float32", cache_enabled=False)

    def bare_rate(self, seconds: float) -> float:
        """Steps a second of Stoker's network and loss on one batch that is in place. On a GPU, as a CUDA graph."""
        crops = Crops(self.dataset.split("train"), self.head, self.framing, self.size, self.augment)
        count, cutter = self.spec["batch_size"], Cutter(self.augment, self.size, self.device)
        windows = to_device(collate(self.head, [crops[place] for place in range(count)]), self.device)
        batch, model = cutter.draw(windows, torch.arange(count)), self.trained.model
        inputs = self.trained.inputs(cutter.cut(batch))
        labels = self.head.move(batch.labels, batch.warps, self.size, model(inputs).shape[-1])
        optimizer = torch.optim.AdamW(model.train().requires_grad_().parameters(), 1e-5, fused=True)

        def passes() -> None:
            optimizer.zero_grad()
            with self.autocast():
                outputs = model(inputs)
            self.head.loss(outputs.float(), labels, self.size).backward()

        torch.backends.cudnn.benchmark = True
        for _ in range(3):
            passes()
        run = devices.capture(self.device, passes, None)[0].replay if devices.can_capture(self.device) else passes
        began, steps = time.perf_counter(), 0
        while time.perf_counter() - began < seconds:
            run()
            optimizer.step()
            steps += 1
        next(model.parameters()).sum().item()
        return steps / (time.perf_counter() - began)

    def peer_score(self, seconds: float) -> tuple[float, int]:
        """The headline on the test split after training for this long, and the number of steps."""
        torch.manual_seed(0)
        model, loss, find = (self._unet if self.dataset.has_masks else self._fcos)()
        model.to(self.device, memory_format=torch.channels_last).train()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        began, steps = time.perf_counter(), 0
        while (done := (time.perf_counter() - began) / seconds) < 1:
            optimizer.param_groups[0]["lr"] = 1e-3 * min(1, done / 0.05) * (1 + math.cos(math.pi * done)) / 2
            optimizer.zero_grad()
            loss().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            steps += 1
        model.eval()
        test = self.dataset.split("test")
        with torch.no_grad():
            comparisons = [self.head.compare(find(test, index), test, index) for index in range(len(test))]
        return self.head.figures(comparisons)[self.head.figure_names[0]], steps

    def _image(self, split: DenseSplit, index: int) -> Tensor:
        shape = split.shape(index)
        pixels = torch.tensor(split.image(index, level=self.framing.level_of(shape))).permute(2, 0, 1)[None] / 255
        scaled = functional.interpolate(pixels, self.framing.scaled(shape), mode="bilinear", antialias=True)
        return scaled[0].expand(3, -1, -1).to(self.device)

    def _mirrors(self) -> list[int]:
        axes = {"horizontal": [-1], "vertical": [-2], "both": [-1, -2], None: []}[self.augment.flip]
        return [axis for axis in axes if torch.rand(()) < 0.5]

    def _unet(self) -> tuple[nn.Module, Callable[[], Tensor], Callable[[DenseSplit, int], Any]]:
        import segmentation_models_pytorch as smp

        train, size, classes = self.dataset.split("train"), self.size, len(self.head.names)
        model = smp.Unet(f"tu-{_BACKBONE}", encoder_weights=True, classes=classes)
        dice, pairs = smp.losses.DiceLoss("multiclass", ignore_index=255), []
        for index in range(len(train)):
            image = self._image(train, index)
            mask = functional.interpolate(
                torch.tensor(train.mask(index))[None, None], image.shape[1:], mode="nearest-exact"
            )
            room = 0, max(0, size - image.shape[2]), 0, max(0, size - image.shape[1])
            pairs.append(
                (functional.pad(image, room, value=PADDING / 255), functional.pad(mask[0, 0], room, value=255))
            )
        areas = torch.tensor([float(mask.numel()) for _, mask in pairs])

        def crop(index: int) -> list[Tensor]:
            top, left = (int(torch.randint(side - size + 1, ())) for side in pairs[index][1].shape)
            axes = self._mirrors()
            return [each[..., top : top + size, left : left + size].flip(axes) for each in pairs[index]]

        def loss() -> Tensor:
            crops = map(crop, torch.multinomial(areas, self.spec["batch_size"], True).tolist())
            images, masks = (torch.stack(each).to(self.device) for each in zip(*crops, strict=True))
            with self.autocast():
                outputs = model(self.trained.inputs(images))
            outputs = outputs.float().contiguous()
            total: Tensor = functional.cross_entropy(outputs, masks.long(), ignore_index=255) + dice(
                outputs, masks.long()
            )
            return total

        def find(split: DenseSplit, index: int) -> Any:
            _, height, width = (image := self._image(split, index)).shape
            with self.autocast():
                outputs = model(functional.pad(self.trained.inputs(image[None]), (0, -width % 32, 0, -height % 32)))
            whole = functional.interpolate(outputs[..., :height, :width].float(), split.shape(index), mode="bilinear")
            return whole[0].max(0).indices.byte().cpu().numpy()

        return model, loss, find

    def _fcos(self) -> tuple[nn.Module, Callable[[], Tensor], Callable[[DenseSplit, int], Any]]:
        """With a narrow pyramid: at torchvision's 256 channels, it gets through a quarter of the steps."""
        import timm
        from torchvision.models.detection import FCOS
        from torchvision.models.detection.backbone_utils import BackboneWithFPN
        from torchvision.ops.feature_pyramid_network import LastLevelP6P7

        train, layers = self.dataset.split("train"), {f"layer{each + 2}": str(each) for each in range(3)}
        resnet = timm.create_model(_BACKBONE, pretrained=True)
        pyramid = BackboneWithFPN(resnet, layers, [128, 256, 512], 96, LastLevelP6P7(96, 96))
        model = FCOS(pyramid, len(self.head.names), score_thresh=0.05, _skip_resize=True)
        images = [self._image(train, index) for index in range(len(train))]

        def example(index: int) -> tuple[Tensor, dict[str, Tensor]]:
            image, (corners, classes, _), axes = images[index], train.boxes(index), self._mirrors()
            corners = corners * self.framing.scale_of(train.shape(index))
            for axis in axes:
                corners[:, [-1 - axis, 1 - axis]] = image.shape[axis] - corners[:, [1 - axis, -1 - axis]]
            labels = {"boxes": torch.tensor(corners), "labels": torch.tensor(classes)}
            return image.flip(axes), to_device(labels, self.device)

        def loss() -> Tensor:
            batch = map(example, torch.randint(len(train), (self.spec["batch_size"] // 2,)).tolist())
            with self.autocast():
                return torch.stack(list(model(*map(list, zip(*batch, strict=True))).values())).sum()

        def find(split: DenseSplit, index: int) -> Found:
            (found,) = model([image := self._image(split, index)])
            corners, scores, labels = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
            return Found(corners * np.tile(split.originals[index] / image.shape[1:], 2)[::-1], scores, labels)

        return model, loss, find
