"""A network's outputs as standardized numbers, so that a column's unit and size change nothing of its training."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from stoker.api.models import OutputView
from stoker.datasets.labels import Counts
from stoker.models import head
from stoker.runtime.errors import StokerError
from stoker.spec.run import Spec
from stoker.tasks.regression import scores
from stoker.tasks.regression.labels import Target
from stoker.tasks.regression.numbers import as_text
from stoker.training.trial import Metric


class Head(head.Head):
    gives = "values"
    measures = True
    problem_type = "regression"
    target: Target

    def loss(self, spec: Spec, counts: Counts, device: torch.device) -> head.Loss:
        mean, std = scores.scales(self.target).to(device)
        return lambda outputs, truths, _: (outputs - ((truths - mean) / std).float()).square().mean(1)

    def metrics(self, device: torch.device) -> Mapping[str, Metric]:
        return {name: _Figure(name, scores.scales(self.target).to(device)) for name in scores.FIGURES}

    def finish(self) -> nn.Module:
        limits = torch.finfo(torch.float32)
        for name, each in zip(self.target.names, self.target.spreads, strict=True):
            if each.std < limits.tiny or max(-each.min, each.max) > limits.max:
                raise StokerError(
                    f"'{name}' runs from {each.min:g} to {each.max:g}, which the float32 of an ONNX file cannot hold. "
                    "Train on it in another unit, or export to a .safetensors file."
                )
        return _InOwnUnits(scores.scales(self.target).float())

    def rescaling(self) -> tuple[Tensor, Tensor]:
        mean, std = scores.scales(self.target)
        return std, mean

    def tolerance(self) -> Any:
        mean, std = scores.scales(self.target).numpy()
        # float32 has only so many digits for a large value that varies little.
        return std + abs(mean) * 1e-3

    def answer(self, outputs: Tensor) -> dict[str, Any]:
        values = _InOwnUnits(scores.scales(self.target))(outputs).tolist()
        return {"values": dict(zip(self.target.names, values, strict=True))}

    def ranking(self, answer: Mapping[str, Any]) -> list[OutputView]:
        pairs = zip(answer["values"].items(), self.target.spreads, strict=True)
        return [{"name": name, "value": as_text(value, each.std), "share": None} for (name, value), each in pairs]

    def tally(self) -> head.Tally:
        return scores.Tally(self.target, self.noun)


class _InOwnUnits(nn.Module):
    def __init__(self, scales: Tensor) -> None:
        super().__init__()
        self.mean, self.std = (nn.Buffer(each.contiguous()) for each in scales)

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs * self.std + self.mean


class _Figure:
    """A metric: the mean over the columns."""

    summed = ("_totals",)

    def __init__(self, name: str, scales: Tensor) -> None:
        self._name, (self._mean, self._std) = name, scales
        self._totals = scales.new_zeros(5, len(self._mean))

    def reset(self) -> None:
        self._totals.zero_()

    def update(self, *batch: Tensor) -> None:
        outputs, truths = batch
        self._totals += scores.sums(outputs, (truths - self._mean) / self._std)

    def compute(self) -> float:
        return float(scores.figures(self._totals.cpu(), self._std.cpu())[self._name].mean())
