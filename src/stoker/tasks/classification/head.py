"""A network's outputs as the scores of classes."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from stoker.api.models import OutputView
from stoker.datasets.labels import Counts
from stoker.models import head
from stoker.models.temperature import fit_temperature
from stoker.spec.run import Spec
from stoker.tasks.classification import scores
from stoker.tasks.classification.settings import RunKeys
from stoker.training.trial import Metric

_UNBALANCED = 1.5
# With fewer validation images, accuracy moves in steps too coarse to tell checkpoints apart.
_ENOUGH_FOR_ACCURACY = 1000


class Head(head.Head):
    gives = "probabilities"
    names_one_class = True
    problem_type = "single_label_classification"

    @property
    def temperature(self) -> float:
        return float(self.calibration.get("temperature", 1))

    def defaults(self, spec: Spec, counts: Counts) -> dict[str, Any]:
        present = [count for count in counts["train"].values() if count]
        is_unbalanced = max(present) >= _UNBALANCED * min(present)
        weights = cast(RunKeys, spec).class_weights or ("balanced" if is_unbalanced else "none")
        chosen: dict[str, Any] = {"label_smoothing": 0.0, "class_weights": weights}
        if sum(counts["val"].values()) >= _ENOUGH_FOR_ACCURACY:
            chosen["best"] = {"metric": "val/balanced_accuracy" if weights == "balanced" else "val/accuracy"}
        return chosen

    def loss(self, spec: Spec, counts: Counts, device: torch.device) -> head.Loss:
        keys, sizes = cast(RunKeys, spec), [counts["train"].get(name, 0) for name in self.target.names]
        weights = _balancing(sizes).to(device) if keys.class_weights == "balanced" else None

        def losses(logits: Tensor, labels: Tensor, training: bool) -> Tensor:
            smoothing = (keys.label_smoothing or 0.0) if training else 0.0
            each = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
            # Weighting each sample, and not the batch's mean, gives the same update however the batch is cut.
            return each if weights is None else each * weights[labels]

        return losses

    def metrics(self, device: torch.device) -> Mapping[str, Metric]:
        wanted = (scores.accuracy, scores.balanced_accuracy)
        return {score.__name__: ClassScore(score, len(self.target.names), device) for score in wanted}

    def calibrate(self, outputs: Tensor, truths: Tensor) -> head.Calibration:
        return {"temperature": fit_temperature(outputs, truths)}

    def finish(self) -> nn.Module:
        return _Probabilities(self.temperature)

    def rescaling(self) -> tuple[Tensor, Tensor]:
        scale, shift = super().rescaling()
        return scale / self.temperature, shift

    def answer(self, outputs: Tensor) -> dict[str, Any]:
        names, chances = self.target.names, self.finish()(outputs.double()).tolist()
        return {"label": names[int(outputs.argmax())], "probabilities": dict(zip(names, chances, strict=True))}

    def ranking(self, answer: Mapping[str, Any]) -> list[OutputView]:
        ranked = sorted(answer["probabilities"].items(), key=lambda pair: -pair[1])
        return [{"name": name, "value": f"{chance:.1%}", "share": chance} for name, chance in ranked[:5]]

    def tally(self) -> head.Tally:
        return scores.Tally(self.target.names, self.temperature, self.threshold, self.noun)


class _Probabilities(nn.Module):
    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, logits: Tensor) -> Tensor:
        return (logits / self.temperature).softmax(-1)


class ClassScore:
    """A metric whose counts stay on the device. torchmetrics has these too, but takes seconds to import."""

    # Ranks add these up, and so need not exchange their predictions.
    summed = ("_hits", "_seen")

    def __init__(self, score: Callable[[Tensor, Tensor], float], classes: int, device: torch.device) -> None:
        self._score = score
        self._hits, self._seen = torch.zeros(2, classes, dtype=torch.int64, device=device)

    def reset(self) -> None:
        self._hits.zero_()
        self._seen.zero_()

    def update(self, *batch: Tensor) -> None:
        scores, labels = batch
        self._hits.index_add_(0, labels, (scores.argmax(1) == labels).long())
        self._seen.index_add_(0, labels, torch.ones_like(labels))

    def compute(self) -> float:
        return self._score(self._hits.cpu(), self._seen.cpu())


def _balancing(counts: list[int]) -> Tensor:
    """Each class weighs the same in all, and the mean training sample weighs 1."""
    present = sum(count > 0 for count in counts)
    return torch.tensor([sum(counts) / (present * count) if count else 1.0 for count in counts])
