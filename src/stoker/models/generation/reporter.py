"""What a run shows and leaves beside its curves."""

import time
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path

import torch

from stoker.datasets.chats.dataset import ChatDataset
from stoker.datasets.chats.family import TASK
from stoker.datasets.chats.shapes import Chat
from stoker.models.generation.decoding import Answer, write
from stoker.models.generation.evaluation import Posed, evaluate, posed
from stoker.models.generation.examples import encode
from stoker.models.generation.network import Network
from stoker.models.generation.preparation import Prepared, discard_tokens
from stoker.models.generation.trained import Trained
from stoker.models.held_out import write_held_out
from stoker.models.verdict import announce, announce_untested, keep, tested_checkpoint
from stoker.runtime.checkpoints import Checkpoint
from stoker.runtime.run import Run
from stoker.training.failures import is_out_of_memory
from stoker.training.stepper import StopRequested
from stoker.training.trial import Callback, Trial

_SAMPLES, _SAMPLE_TOKENS, _SHOWN_CHARACTERS = 3, 96, 1000
_ANSWERS_AT_ONCE = 128


class Reporter(Callback):
    """Answers the same few held-out prompts at each validation, and tests the model at the end.

    Args:
        dataset: The run's.
        prepared: Its examples, and what a checkpoint needs.
        tuned: Gives the network that is being trained.
        reopen: Gives that network's memory to a checkpoint's model.
    """

    def __init__(
        self,
        dataset: ChatDataset,
        prepared: Prepared,
        tuned: Callable[[], Network],
        reopen: Callable[[Checkpoint], Trained],
    ) -> None:
        self._dataset, self._metadata, self._tuned, self._reopen = dataset, prepared.metadata, tuned, reopen
        self._scorable = {split: bool(examples) for split, examples in prepared.sets.items()}
        self._template = self._metadata.load_template()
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
        """The test is `stoker evaluate`'s, of the saved checkpoint, so the two cannot differ."""
        run = trial.run
        if split := next((name for name in ("test", "val") if self._scorable[name]), None):
            run.event("phase", name="test")
            began, chosen = time.time(), tested_checkpoint(run)
            try:
                self._test(run, self._reopen(chosen), chosen, split)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                run.notice(f"There is no GPU memory for the test. `stoker evaluate {run.id}` makes it on the CPU.")
            run.event("span", name="test", step=run.step, began=began)
        else:
            announce_untested(run, "example")
        discard_tokens(run)

    def _test(self, run: Run, trained: Trained, chosen: Checkpoint, split: str) -> None:
        def stop_if_asked() -> None:
            if run.should_stop():
                raise StopRequested

        def progress(done: int, total: int) -> None:
            """On a CPU, a large test split takes longer than a short training."""
            stop_if_asked()
            if 20 * done // total > 20 * (done - 1) // total:
                run.event("phase", name=f"test {done / total:.0%}")

        dataset = self._dataset
        chats, paths = list(dataset.contents(split)), dataset.paths(split)
        evaluation = evaluate(trained, chats, paths, split, set(dataset.leaked(split)), progress, dataset.fold)
        if dataset.fold:
            rows, waiting = [], iter(self._posed(chats).items())
            while some := list(islice(waiting, _ANSWERS_AT_ONCE)):
                stop_if_asked()
                for (place, each), answer in zip(some, trained.write([each.prompt for _, each in some]), strict=True):
                    asked = {"path": paths[place], "text": each.asked, "task": TASK}
                    rows.append(asked | {"answer": answer.text, "truth": each.expected})
            write_held_out(run.attempt.run, {}, rows)
        if split == "test":
            scores = {name: evaluation[name] for name in ("loss", "exact_match") if evaluation[name] is not None}
            scores["perplexity"] = float(torch.tensor(evaluation["loss"], dtype=torch.float64).exp())
            run.points({f"test/{name}": value for name, value in scores.items()}, run.step)
        announce(run, evaluation)
        keep(run.attempt.run, chosen, evaluation)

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
