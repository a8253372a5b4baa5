"""A trained text model, ready to answer."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from stoker.datasets.text.labelled import LabelledTexts
from stoker.models.familiarity import Familiarity
from stoker.models.families import read_chosen
from stoker.models.head import Head
from stoker.models.probe import Inference
from stoker.models.review import open_familiarity
from stoker.models.text.origin import restore
from stoker.models.text.probe import TextProbe, inference
from stoker.models.text.samples import Samples, features_of
from stoker.models.text.saved import Saved
from stoker.models.text.tokens import Tokens
from stoker.runtime.errors import StokerError
from stoker.training.devices import CPU


class Trained:
    def __init__(self, saved: Saved, source: Path, step: int | None = None, device: torch.device = CPU) -> None:
        origin = restore(saved)
        self.metadata, self.tokenizer, self.source, self.step = saved.metadata, origin.tokenizer, source, step
        self.head = Head.of(saved.metadata.target, saved.metadata.calibration, "text")
        self.network = origin.network.to(device).eval().requires_grad_(False)

    @classmethod
    def open(cls, source: Path, which: str = "best", device: torch.device = CPU) -> Self:
        """`source` is a run's folder of checkpoints, or an exported bundle."""
        if source.is_file():
            return cls(Saved.from_bundle(source, source.name), source, device=device)
        name = f"Run {source.parent.name}"
        return read_chosen(
            source, which, lambda at, step: cls(Saved.from_checkpoint(at, name), source, step, device), verify=True
        )

    @cached_property
    def familiarity(self) -> Familiarity | None:
        def probe(folder: Path, frozen: bool) -> TextProbe:
            dataset = LabelledTexts(folder)
            sets = {
                name: Samples(self.tokens(dataset.contents(name)), dataset.truths(name), self.network)
                for name in ("train", "val")
            }
            return TextProbe(dataset, self.network, sets, frozen=frozen)

        return open_familiarity(self.source, self.step, probe)

    def tokens(self, texts: Iterable[Sequence[str]]) -> Tokens:
        return Tokens.of(map(self._suited, texts), self.tokenizer, self.metadata.max_length)

    def infer(self, tokens: Tokens) -> Inference:
        found = inference(self.network, features_of(self.network, tokens))
        if not found.outputs.isfinite().all():
            raise StokerError(
                "The model's scores are NaN or infinite. Use an earlier checkpoint, or train with a lower rate."
            )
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
