"""The half of a model that belongs to its task: what a network's outputs mean, and how they are learnt and judged."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.api.models import OutputView
from stoker.datasets.labels import Counts, Target
from stoker.spec.run import Spec
from stoker.tasks.registry import part
from stoker.training.trial import Metric

# From outputs, stored labels and whether this is training, to each sample's loss.
Loss = Callable[[Tensor, Tensor, bool], Tensor]
# What `Head.calibrate` fitted, as plain JSON.
Calibration = dict[str, Any]


class Tally(Protocol):
    """Takes a split's outputs a batch at a time, in memory that grows only with the outputs."""

    def add(self, outputs: Tensor, truths: NDArray[Any]) -> None: ...

    def report(self, paths: Sequence[str]) -> dict[str, Any]:
        """The task's figures, the `blocks` that show them, and any `warnings` (see `models/verdict.py`)."""


class Head(ABC):
    """A network has one output for each of the target's names, whatever its input is."""

    # What `finish` gives. It names the output of an ONNX file.
    gives: ClassVar[str]
    # Whether the answer may depend on a size, a place or an angle, which augmentation changes and pretraining ignores.
    measures: ClassVar[bool] = False
    # Whether a stored label is the place of one name. A run then looks for wrong labels.
    names_one_class: ClassVar[bool] = False
    # What Transformers calls the task, in an exported model's config.
    problem_type: ClassVar[str]
    target: Target

    @staticmethod
    def of(target: Target, calibration: Calibration | None = None, noun: str = "image") -> "Head":
        head: Head = part(target.task, "head").Head(target)
        head.calibration, head.noun = calibration or {}, noun
        return head

    def __init__(self, target: Target) -> None:
        self.target = target
        # What a tally calls one input.
        self.noun = "image"
        # Empty while training, and for a model that had no validation data.
        self.calibration: Calibration = {}
        # The probability that a user asked to be shown results at. A tally that heeds it reports it as `threshold`.
        self.threshold: float | None = None

    def defaults(self, spec: Spec, counts: Counts) -> dict[str, Any]:
        """Keys of the spec that suit this task. They win over those that suit the input."""
        return {}

    @abstractmethod
    def loss(self, spec: Spec, counts: Counts, device: torch.device) -> Loss: ...

    @abstractmethod
    def metrics(self, device: torch.device) -> Mapping[str, Metric]: ...

    def calibrate(self, outputs: Tensor, truths: Tensor) -> Calibration:
        """Fit what turns outputs into answers, such as a temperature or thresholds. It is stored with the model.

        Args:
            outputs: The validation split's, finite and on the CPU. There may be a single row.
            truths: Their stored labels.

        Returns:
            What `finish`, `answer` and `tally` will find in `calibration`.
        """
        return {}

    @abstractmethod
    def finish(self) -> nn.Module:
        """From outputs to what a user is given, as the last layer of an export."""

    def export_entries(self) -> dict[str, str]:
        """What an exported file says of its outputs, beside Stoker's own metadata."""
        return {self.target.noun: json.dumps(self.target.names)}

    def rescaling(self) -> tuple[Tensor, Tensor]:
        """For each output, the factor and then the shift that `finish` applies before any softmax or sigmoid."""
        return torch.ones(len(self.target.names)), torch.zeros(len(self.target.names))

    def tolerance(self) -> Any:
        """The unit in which two runtimes' results are compared: one number, or one for each output."""
        return 1.0

    @abstractmethod
    def answer(self, outputs: Tensor) -> dict[str, Any]:
        """A prediction's keys, from one input's outputs."""

    @abstractmethod
    def ranking(self, answer: Mapping[str, Any]) -> list[OutputView]:
        """What an inspection shows of an answer. Grad-CAM explains the first."""

    @abstractmethod
    def tally(self) -> Tally: ...
