"""What a run shows and leaves beside its curves."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path

import torch

from stoker.datasets.chats.dataset import ChatDataset
from stoker.datasets.chats.family import TASK
from stoker.datasets.chats.shapes import Chat
from stoker.models.generation.decoding import Answer, write
from stoker.models.generation.evaluation import Posed, figures, posed
from stoker.models.generation.examples import encode
from stoker.models.generation.metadata import Metadata
from stoker.models.generation.network import Network
from stoker.models.generation.preparation import discard_tokens
from stoker.models.held_out import write_held_out
from stoker.models.verdict import announce, with_verdict
from stoker.training.failures import is_out_of_memory
from stoker.training.trial import Callback, Trial

_SAMPLES, _SAMPLE_TOKENS, _SHOWN_CHARACTERS = 3, 96, 1000


class Reporter(Callback):
    """Answers the same few held-out prompts at each validation, and puts the test's score into words."""

    def __init__(self, dataset: ChatDataset, metadata: Metadata, tuned: Callable[[], Network]) -> None:
        self._dataset, self._metadata, self._tuned = dataset, metadata, tuned
        self._template = metadata.load_template()
        self._samples = list(self._posed(islice(dataset.contents("val"), _SAMPLES)).values())

    def on_checkpoint(self, trial: Trial, folder: Path) -> None:
        self._metadata.write(folder)

    def on_validation(self, trial: Trial, step: int, metrics: Mapping[str, float]) -> None:
        samples = [] if trial.run.rank else self._samples
        answers = self._answers(trial, samples, min(_SAMPLE_TOKENS, self._metadata.most_tokens))
        for number, (sample, answer) in enumerate(zip(samples, answers, strict=False), 1):
            asked, expected = sample.asked[-_SHOWN_CHARACTERS:], sample.expected[:_SHOWN_CHARACTERS]
            text = f"Prompt: {asked}\nAnswer: {answer.shown}\nExpected: {expected}"
            trial.run.log_text(f"sample {number}", text, step)
            print(f"Sample {number} at step {step:,}\n{text}\n", flush=True)

    def on_end(self, trial: Trial) -> None:
        """The metrics still hold the test's sums."""
        if tested := self._posed(self._dataset.contents("test")):
            loss, matching = float(trial.metrics["perplexity"].compute().log()), trial.metrics.get("exact_match")
            shown = figures(loss, float(matching.compute()) if matching else None)
            leaked = len(self._dataset.leaked("test"))
            warnings = [f"Train has {leaked:,} of the test's prompts too. `stoker evaluate` also scores without them."]
            report = {"split": "test", "images": len(tested), "warnings": warnings if leaked else []}
            announce(trial.run, with_verdict(report | {"blocks": [{"kind": "figures", "figures": shown}]}, "example"))
        if self._dataset.fold:
            paths, answers = (
                self._dataset.paths("test"),
                self._answers(trial, tested.values(), self._metadata.most_tokens),
            )
            rows = (
                {"path": paths[place], "text": each.asked, "task": TASK, "answer": answer.text, "truth": each.expected}
                for (place, each), answer in zip(tested.items(), answers, strict=False)
            )
            write_held_out(trial.run.attempt.run, {}, rows)
        discard_tokens(trial.run)

    def _posed(self, chats: Iterable[Chat]) -> dict[int, Posed]:
        """By place, those that have an answer."""
        listed = list(chats)
        pairs = enumerate(zip(listed, encode(self._template, listed, self._metadata.max_length), strict=True))
        return {place: posed(chat, result.turns[-1]) for place, (chat, result) in pairs if result.turns}

    def _answers(self, trial: Trial, asked: Iterable[Posed], most_tokens: int) -> list[Answer]:
        """There are none if memory does not allow it, which is no reason to fail a run."""
        try:
            with torch.no_grad():
                return write(self._tuned(), self._template, [each.prompt for each in asked], most_tokens)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            trial.run.notice("There is no GPU memory to spare for writing answers.")
            return []
