"""A trained text model, ready to answer."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from stoker.datasets.text.labelled import LabelledTexts
from stoker.models.familiarity import Familiarity
from stoker.models.head import Head
from stoker.models.kernels import quick_kernels
from stoker.models.probe import Inference
from stoker.models.review import open_familiarity
from stoker.models.text.origin import restore
from stoker.models.text.probe import TextProbe, inference
from stoker.models.text.samples import Samples, features_of
from stoker.models.text.saved import Saved
from stoker.models.text.tokens import Tokens
from stoker.models.trained import TrainedModel, Uninitialized, finite
from stoker.runtime.errors import StokerError


class Trained(TrainedModel):
    def __init__(self, saved: Saved, source: Path, step: int | None, device: torch.device) -> None:
        super().__init__(saved, source, step, device)
        with nullcontext() if saved.metadata.base.trust_remote_code else Uninitialized():
            origin = restore(saved)
        self.metadata, self.tokenizer = saved.metadata, origin.tokenizer
        self.head = Head.of(saved.metadata.target, saved.metadata.calibration, "text")
        self.network = origin.network.to(device).eval().requires_grad_(False)

    @staticmethod
    def read(path: Path, name: str, *, is_bundle: bool) -> Saved:
        return Saved.from_bundle(path, name) if is_bundle else Saved.from_checkpoint(path, name)

    @cached_property
    def familiarity(self) -> Familiarity | None:
        def probe(folder: Path, frozen: bool) -> TextProbe:
            dataset = LabelledTexts(folder)
            sets = {
                name: Samples(self.tokens(dataset.contents(name)), dataset.truths(name), self.network)
                for name in ("train", "val")
            }
            return TextProbe(dataset, self.network, sets, frozen=frozen)

        with quick_kernels(self.device):
            return open_familiarity(self.source, self.step, probe)

    def tokens(self, texts: Iterable[Sequence[str]]) -> Tokens:
        return Tokens.of(map(self._suited, texts), self.tokenizer, self.metadata.max_length)

    def infer(self, tokens: Tokens) -> Inference:
        with quick_kernels(self.device):
            found = inference(self.network, features_of(self.network, tokens))
        finite(found.outputs)
        return found

    def answers(self, texts: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
        """For each text or pair: the task's answer, and whether it was `truncated` or is `unfamiliar`."""
        outputs, _, views = self.infer(tokens := self.tokens(texts))
        marks = self.familiarity.unfamiliar(views) if self.familiarity else [None] * len(texts)
        return [
            {"task": self.head.target.task, **self.head.answer(row), "unfamiliar": mark, "truncated": truncated}
            for row, mark, truncated in zip(outputs, marks, tokens.truncated.tolist(), strict=True)
        ]

    def _suited(self, texts: Sequence[str]) -> Sequence[str]:
        if len(texts) < len(self.metadata.fields):
            first, second = self.metadata.fields
            raise StokerError(
                f"This model takes pairs: '{first}' and '{second}'. Give a --pair with each --text, or a table of both."
            )
        if len(texts) > len(self.metadata.fields):
            raise StokerError(
                "This model takes single texts, not pairs. Give one text, or name its column with text_column=NAME."
            )
        return texts
