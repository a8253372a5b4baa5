"""Trials as a user would write them, which the benchmarks submit."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import stoker

# As in Fashion-MNIST.
SAMPLES = 60_000


class Arrays(torch.utils.data.Dataset[Any]):
    def __init__(self) -> None:
        self.images = np.random.randint(256, size=(SAMPLES, 1, 28, 28), dtype=np.uint8)
        self.labels = np.random.randint(10, size=SAMPLES)

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return torch.from_numpy(self.images[index]) / 255, int(self.labels[index])


class Mine(stoker.Trial):
    def build_model(self) -> nn.Module:
        if self.params["model"] == "perceptron":
            return nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
        features = nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Flatten()
        return nn.Sequential(*features, nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10))

    def build_data(self) -> Any:
        if self.params["data"] == "arrays":
            return Arrays(), None
        if self.params["data"] == "tensors":
            return torch.utils.data.TensorDataset(torch.rand(SAMPLES, 1, 28, 28), torch.randint(10, [SAMPLES])), None
        from torchvision import datasets, transforms

        shift, flip = transforms.RandomCrop(28, padding=2), transforms.RandomHorizontalFlip()
        changes = transforms.Compose([transforms.Grayscale(), shift, flip, transforms.ToTensor()])
        return datasets.ImageFolder(self.params["data"], changes), None

    def step(self, model: nn.Module, batch: Any) -> dict[str, Tensor]:
        images, labels = batch
        return {"loss": functional.cross_entropy(model(images), labels)}
