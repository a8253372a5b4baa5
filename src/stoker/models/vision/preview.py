"""What augmentation makes of a few training images, by the code that trains."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from stoker.datasets.packed import PackedDataset
from stoker.models.vision.augment import Augmenter
from stoker.models.vision.inputs import to_unit
from stoker.models.vision.pictures import picture
from stoker.spec.augment import AugmentSpec

_IMAGES = 3
_DRAWS = 5


def preview_augmentation(folder: Path, spec: AugmentSpec, seed: int) -> list[dict[str, Any]]:
    train, random = PackedDataset(folder).split("train"), np.random.default_rng(seed)
    originals = train.images[random.choice(len(train), min(_IMAGES, len(train)), replace=False)]
    augmenter, draws = Augmenter(spec, torch.device("cpu")), []
    for seeds in torch.from_numpy(random.integers(2**62, size=(_DRAWS, len(originals)))):
        images = augmenter.apply(to_unit(torch.from_numpy(originals)), augmenter.draw(seeds, originals.shape[1]))
        draws.append((images * 255).round().byte().permute(0, 2, 3, 1).numpy())
    return [
        {"original": picture(original), "changed": [picture(draw[place]) for draw in draws]}
        for place, original in enumerate(originals)
    ]
