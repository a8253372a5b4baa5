"""What a network makes of texts on its way to the outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from stoker.datasets.names import counted
from stoker.datasets.text.labelled import LabelledTexts
from stoker.models.probe import Inference, Probe
from stoker.models.text.network import Classifier
from stoker.models.text.samples import Samples, features_of

# `features_of` cuts them into what the device has room for.
AT_ONCE = 512


def inference(network: Classifier, features: Tensor) -> Inference:
    with torch.no_grad():
        outputs = network.output(features.to(network.output.weight.device)).cpu()
    return Inference(outputs, features, [normalize(features)])


def shown(texts: list[str]) -> str:
    """A text or a pair, as a gallery has it."""
    return "\n".join(text if len(text) <= 2000 else f"{text[:2000]}\N{HORIZONTAL ELLIPSIS}" for text in texts)


def with_texts(evaluation: dict[str, Any], texts: Sequence[list[str]], truncated: int, limit: int) -> dict[str, Any]:
    """Puts the texts into an evaluation's galleries, and says how many were cut to `limit` tokens."""
    galleries = (block["items"] for block in evaluation["blocks"] if block["kind"] == "gallery")
    for items in (*galleries, evaluation.get("mistakes", ())):
        for item in items:
            item["text"] = shown(texts[item["index"]])
    cut = f"Truncated {truncated:,} of {counted(len(texts), 'text')} to the first {limit:,} tokens."
    return evaluation | {"truncated": truncated, "warnings": [*evaluation["warnings"], *[cut] * bool(truncated)]}


class TextProbe(Probe):
    """`sets` holds the splits that are tokenized already."""

    dataset: LabelledTexts

    def __init__(
        self, dataset: LabelledTexts, network: Classifier, sets: Mapping[str, Samples], *, frozen: bool
    ) -> None:
        super().__init__(dataset, AT_ONCE, frozen=frozen)
        self._network, self._sets = network, sets

    def infer(self, split: str, positions: list[int]) -> Inference:
        samples = self._sets[split]
        if samples.features is not None:
            return inference(self._network, samples.features[positions])
        return inference(self._network, features_of(self._network, samples.tokens, positions))

    def truths(self, split: str) -> NDArray[Any]:
        return self._sets[split].labels.numpy()

    def paths(self, split: str) -> list[str]:
        return self.dataset.paths(split)

    def texts(self, split: str) -> list[str]:
        return list(map(shown, self.dataset.contents(split)))
