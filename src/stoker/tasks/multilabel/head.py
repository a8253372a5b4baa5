"""A network's outputs as the evidence for each label, each judged on its own."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from stoker.api.models import OutputView
from stoker.datasets.labels import Counts
from stoker.models import head
from stoker.spec.run import Spec
from stoker.tasks.multilabel import scores
from stoker.tasks.multilabel.labels import Target
from stoker.tasks.multilabel.thresholds import choose_thresholds, fit_scaling
from stoker.training.trial import Metric

_LEAST_SHOWN = 5


class Head(head.Head):
    gives = "probabilities"
    problem_type = "multi_label_classification"
    target: Target

    @property
    def thresholds(self) -> NDArray[np.float64]:
        """From which probability each label is given."""
        chosen = self.calibration.get("thresholds", 0.5) if self.threshold is None else self.threshold
        return np.broadcast_to(np.asarray(chosen, np.float64), len(self.target.names))

    def loss(self, spec: Spec, counts: Counts, device: torch.device) -> head.Loss:
        prior = self._prior().to(device)

        def losses(outputs: Tensor, labels: Tensor, _: bool) -> Tensor:
            # Summed, so that a step is about as large as a classifier's however many labels there are.
            return functional.binary_cross_entropy_with_logits(outputs + prior, labels.float(), reduction="none").sum(1)

        return losses

    def metrics(self, device: torch.device) -> Mapping[str, Metric]:
        return {name: _Score(self, figure) for name, figure in scores.FIGURES.items()}

    def calibrate(self, outputs: Tensor, truths: Tensor) -> head.Calibration:
        logits, prior, present = outputs.double().numpy(), self._prior().double().numpy(), truths.bool().numpy()
        scale, shifts = fit_scaling(logits, prior, present)
        thresholds = choose_thresholds(scale * logits + shifts, present)
        return {"scale": scale, "shifts": shifts.tolist(), "thresholds": thresholds}

    def finish(self) -> nn.Module:
        if not self.calibration:
            return _Probabilities(1.0, self._prior())
        return _Probabilities(self.calibration["scale"], torch.tensor(self.calibration["shifts"]))

    def export_entries(self) -> dict[str, str]:
        return {**super().export_entries(), "thresholds": json.dumps(self.thresholds.tolist())}

    def rescaling(self) -> tuple[Tensor, Tensor]:
        shifts = torch.tensor(self.calibration["shifts"]) if self.calibration else self._prior()
        return torch.full_like(shifts, self.calibration.get("scale", 1.0)), shifts

    def chances(self, outputs: Tensor) -> NDArray[np.float64]:
        """What `finish` gives, with all the digits that a ranking needs."""
        chances: NDArray[np.float64] = self.finish()(outputs.cpu().double()).numpy()
        return chances

    def answer(self, outputs: Tensor) -> dict[str, Any]:
        names, chances = self.target.names, self.chances(outputs)
        is_given = chances >= self.thresholds
        labels = [names[place] for place in np.argsort(-chances, kind="stable") if is_given[place]]
        return {"labels": labels, "probabilities": dict(zip(names, chances.tolist(), strict=True))}

    def ranking(self, answer: Mapping[str, Any]) -> list[OutputView]:
        given, chances = answer["labels"], answer["probabilities"]
        ranked = sorted(chances, key=lambda name: (name not in given, -chances[name]))
        return [
            {"name": name, "value": f"{'yes' if name in given else 'no'}, {chances[name]:.1%}", "share": chances[name]}
            for name in ranked[: max(_LEAST_SHOWN, len(given) + 1)]
        ]

    def tally(self) -> head.Tally:
        return scores.Tally(self.target, self.chances, self.thresholds, self.threshold, self.noun)

    def _prior(self) -> Tensor:
        """Each label's log odds in training. Outputs are added to these, so no steps go into learning what is rare."""
        positives = torch.tensor(self.target.positives["train"], dtype=torch.float32)
        return ((positives + 1) / (self.target.trained_on - positives + 1)).log()


class _Probabilities(nn.Module):
    def __init__(self, scale: float, shifts: Tensor) -> None:
        super().__init__()
        self.scale, self.shifts = scale, nn.Buffer(shifts)

    def forward(self, outputs: Tensor) -> Tensor:
        return (outputs * self.scale + self.shifts).sigmoid()


class _Score:
    """A metric. Its batches stay on the device until the end."""

    def __init__(self, head: Head, figure: scores.Score) -> None:
        self._head, self._figure = head, figure

    def reset(self) -> None:
        self._batches: list[tuple[Tensor, ...]] = []

    def update(self, *batch: Tensor) -> None:
        self._batches.append(batch)

    def compute(self) -> float | dict[str, float]:
        outputs, truths = (torch.cat(parts).cpu() for parts in zip(*self._batches, strict=True))
        value = self._figure(self._head.chances(outputs), truths.bool().numpy(), self._head.thresholds)
        return {} if value is None else value
