"""What augmentation makes of a few training crops, by the code that trains."""

from pathlib import Path
from typing import Any

import torch

from stoker.datasets.dense.packed import DenseDataset
from stoker.models.dense import recipes
from stoker.models.dense.crops import Crops, Cutter, collate
from stoker.models.dense.head import DenseHead
from stoker.models.vision.pictures import picture
from stoker.spec.augment import AugmentSpec
from stoker.spec.run import Spec
from stoker.training.devices import CPU

_IMAGES = 3
_DRAWS = 5


def preview_augmentation(folder: Path, spec: AugmentSpec, seed: int) -> list[dict[str, Any]]:
    dataset = DenseDataset(folder)
    head = DenseHead.of(dataset.target)
    framing, size = recipes.choose_framing(Spec.parse({"data": str(folder)}), dataset, head, CPU, None, one_size=True)
    crops = Crops(dataset.split("train"), head, framing, size, spec)
    torch.manual_seed(seed)
    windows = collate(head, [crops[place] for place in torch.randperm(len(crops))[:_IMAGES].tolist()])
    cutters = [Cutter(each, size, CPU) for each in (AugmentSpec(), *[spec] * _DRAWS)]
    draws = torch.stack([cutter.cut(cutter.draw(windows, torch.randint(2**62, (_IMAGES,)))) for cutter in cutters], 1)
    return [
        {"original": picture(original), "changed": list(map(picture, changed))}
        for original, *changed in (draws * 255).round().byte().permute(0, 1, 3, 4, 2).numpy()
    ]
