"""A text run's automatic choices. They depend on the texts' language, length and number, and on the device."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import torch

from stoker.datasets.text.labelled import LabelledTexts
from stoker.models import budget
from stoker.models.head import Head
from stoker.models.precision import default_precision
from stoker.models.text.languages import is_english
from stoker.models.text.network import WORD_EMBEDDINGS, Classifier
from stoker.models.text.tokens import Tokens
from stoker.spec.defaults import DATA_RUN_SCHEDULES, batch_size_for
from stoker.spec.optimizer import DEFAULTS
from stoker.spec.run import Spec
from stoker.tasks.registry import part
from stoker.training import devices

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
LARGE = "intfloat/e5-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The learning rate of the last layer, whose features are standardized.
OUTPUT_RATE = 0.01

_LANGUAGE_SAMPLE = 500
_BATCH_SIZE = 32
# Each entry of a smaller vocabulary is met in training.
_FEW_WORDS = 2000
_LABEL_SMOOTHING = 0.1
_MOST_VALIDATIONS = 4
# What two cores get through in a few minutes.
_CPU_MULTIPLICATIONS = {"bfloat16": 2.4e13, "float32": 1.4e13}
# A GPU needs less time for these than for launching their kernels.
_MULTIPLICATIONS_OF_A_LAUNCH = 1e11


def default_model(dataset: LabelledTexts, device: torch.device) -> str:
    every = max(1, dataset.sizes["train"] // _LANGUAGE_SAMPLE)
    if not is_english([text for texts in islice(dataset.contents("train"), 0, None, every) for text in texts]):
        return MULTILINGUAL
    return LARGE if devices.is_accelerator(device) else SMALL


def default_length(device: torch.device) -> int:
    return 512 if devices.is_accelerator(device) else 256


@dataclass(frozen=True)
class Workload:
    # Of the training split.
    texts: int
    tokens: int
    are_pairs: bool
    # The encoder's features for one token, its layers, and the multiplications of one token's way through them.
    width: int
    depth: int
    cost: int
    # In its vocabulary.
    words: int
    device: torch.device
    precision: str

    @classmethod
    def of(
        cls,
        spec: Spec,
        network: Classifier,
        tokens: Tokens,
        are_pairs: bool,
        device: torch.device,
        capability: tuple[int, int] | None,
    ) -> Self:
        modules = (each for each in network.modules() if not isinstance(each, torch.nn.Embedding))
        sizes = [size for each in modules if (size := sum(weight.numel() for weight in each.parameters(recurse=False)))]
        cost, width = sum(sizes), network.output.weight.shape[1]
        words = network.transformer.config.vocab_size
        precision = spec.precision or default_precision(spec, device, capability, cost)
        return cls(len(tokens), int(tokens.edges[-1]), are_pairs, width, len(sizes), cost, words, device, precision)

    @property
    def on_gpu(self) -> bool:
        return devices.is_accelerator(self.device)

    @property
    def seconds_a_pass(self) -> float:
        """Forward, over the training split."""
        return budget.forward_seconds(self.cost * self.tokens, self.device, self.precision)

    @property
    def affordable_epochs(self) -> float:
        if self.on_gpu:
            return math.inf
        return _CPU_MULTIPLICATIONS.get(self.precision, _CPU_MULTIPLICATIONS["float32"]) / (3 * self.cost * self.tokens)

    @property
    def encoder_rate(self) -> float:
        """Wider encoders bear less."""
        return min(1e-3, max(1e-5, float(f"{1.5e-4 * (384 / self.width) ** 2:.1e}")))

    def waits_for_launches(self, tokens: int) -> bool:
        return self.on_gpu and self.cost * tokens < _MULTIPLICATIONS_OF_A_LAUNCH


def default_freeze(spec: Spec, work: Workload) -> bool | list[str]:
    """Word embeddings are most of a small encoder, and of them only the training set's words would ever change."""
    if (spec.model and spec.model.weights == "none") or work.words < _FEW_WORDS:
        return False
    # Frozen, an encoder cannot tell how two texts bear on each other.
    is_open = not (spec.epochs or spec.steps or work.are_pairs or (spec.model and spec.model.name))
    # A pass to fit the last layer, and an epoch that costs three.
    is_short = seconds < 4 * work.seconds_a_pass if (seconds := budget.seconds_of(spec)) else work.affordable_epochs < 1
    return True if is_open and is_short else [WORD_EMBEDDINGS]


def recipe(spec: Spec, work: Workload, *, frozen: bool) -> dict[str, Any]:
    batch_size = spec.batch_size or max(_batch_size(spec, work), spec.accumulate or 1)
    epochs = 5 if frozen else _epochs(work, batch_size)
    name = (spec.optimizer and spec.optimizer.name) or "adamw"
    rate = OUTPUT_RATE if frozen else work.encoder_rate
    chosen: dict[str, Any] = {
        "epochs": epochs,
        "batch_size": batch_size,
        "optimizer": {"name": name, "lr": round(rate * DEFAULTS[name]["lr"] / DEFAULTS["adamw"]["lr"], 8)},
        "schedule": DATA_RUN_SCHEDULES["text"],
        "ema": 0.0,
        "precision": work.precision,
        "compile": False,
        "loader_workers": 0,
    }
    if not spec.epochs and not spec.steps and epochs > _MOST_VALIDATIONS:
        chosen["validate_every"] = f"{math.ceil(epochs / _MOST_VALIDATIONS)} epochs"
    steps = math.ceil(work.texts / batch_size)
    cost, depth = (0, 1) if frozen else (work.cost * work.tokens / steps, work.depth)
    a_step = budget.step_seconds(spec, cost, depth, work.device, work.precision)
    return budget.within_budget(spec, chosen, a_step, epochs * steps, work.seconds_a_pass)


def for_task(head: Head, spec: Spec, dataset: LabelledTexts, *, frozen: bool) -> dict[str, Any]:
    """The head's own defaults, but for those that tuning bears on."""
    chosen = head.defaults(spec, dataset.counts)
    if frozen:
        return chosen
    # A tuned encoder goes on getting more answers right while its loss, from being too sure, rises again.
    if "label_smoothing" in chosen:
        return chosen | {"label_smoothing": _LABEL_SMOOTHING}
    score = part(dataset.target.task, "settings").SCORE
    return chosen | ({"best": {"metric": f"val/{score}"}} if dataset.sizes["val"] else {})


def _batch_size(spec: Spec, work: Workload) -> int:
    usual = 16 if work.texts < 1000 or work.tokens > 128 * work.texts else _BATCH_SIZE
    return max(usual, min(batch_size_for(usual, spec), work.texts // 8))


def _epochs(work: Workload, batch_size: int) -> int:
    """Enough for a number of updates, within limits."""
    wanted = min(max(1500 / math.ceil(work.texts / batch_size), 3), 20)
    return max(1, round(min(wanted, work.affordable_epochs)))
