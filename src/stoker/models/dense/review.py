"""What a dense run makes of its validations and its test: figures, a threshold, sample overlays and a verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stoker.datasets.dense.packed import DenseDataset
from stoker.models.dense.evaluation import side_by_side, summarize, worst_images
from stoker.models.dense.head import DenseHead
from stoker.models.dense.metadata import DenseMetadata
from stoker.models.dense.trained import Finder
from stoker.models.families import METADATA_FILE
from stoker.models.held_out import write_held_out
from stoker.models.verdict import announce, announce_untested, keep, with_verdict
from stoker.models.vision.own_network import copy_code
from stoker.models.vision.saved import read_metadata
from stoker.runtime.checkpoints import CODE_FOLDER
from stoker.training.trial import Callback, Metric, Trial

_SAMPLES = 3


class Comparisons:
    """Those of the newest pass over a split, in its order. As a metric, it gives the task's headline."""

    def __init__(self, head: DenseHead) -> None:
        self._head = head
        self.reset()

    def reset(self) -> None:
        self.kept: list[Any] = []
        self.figures: dict[str, float] = {}

    def update(self, *given: Any) -> None:
        self.kept += given[0]

    def compute(self) -> float:
        self.figures = self._head.figures(self.kept)
        return self.figures[self._head.figure_names[0]]

    def metrics(self) -> Mapping[str, Metric]:
        first, *others = self._head.figure_names
        return {first: self, **{name: _Figure(self, name) for name in others}}


class _Figure:
    """Another figure of the same pass."""

    def __init__(self, comparisons: Comparisons, name: str) -> None:
        self.compute: Callable[[], float] = lambda: comparisons.figures[name]

    def reset(self) -> None:
        pass

    def update(self, *given: Any) -> None:
        pass


class Review(Callback):
    """With the files that it adds, a checkpoint predicts on its own."""

    def __init__(self, finder: Finder, dataset: DenseDataset, comparisons: Comparisons, code: Path | None) -> None:
        self._finder, self._head, self._dataset = finder, finder.head, dataset
        self._comparisons, self._code = comparisons, code

    def on_validation(self, trial: Trial, step: int, metrics: Mapping[str, float]) -> None:
        if not self._dataset.sizes.get("val"):
            return
        self._head.choose_threshold(self._comparisons.kept)
        split = self._dataset.split("val")
        for number, index in enumerate(range(0, len(split), -(-len(split) // _SAMPLES)) if not trial.run.rank else ()):
            trial.run.log_image(f"labels and answer/{number + 1}", side_by_side(self._finder, split, index), step)

    def on_checkpoint(self, trial: Trial, folder: Path) -> None:
        metadata = replace(self._finder.metadata, threshold=self._head.threshold)
        (folder / METADATA_FILE).write_text(metadata.dumps(), encoding="utf-8")
        if self._code:
            copy_code(self._code, folder / CODE_FOLDER)

    def on_end(self, trial: Trial) -> None:
        name = next((each for each in ("test", "val") if self._dataset.sizes.get(each)), None)
        if not name:
            announce_untested(trial.run, "image")
            return
        best = trial.run.checkpoints.select("best")
        # Otherwise the loop has tested the last weights, whose threshold the head has.
        if (is_whole := not best.damage()) and (stored := read_metadata(best.path)):
            self._head.threshold = DenseMetadata.of(stored).threshold
        split, fold = self._dataset.split(name), self._dataset.fold
        comparisons: Sequence[Any] = self._comparisons.kept
        if name == "val":
            comparisons = [self._finder.compare(split, index) for index in range(len(split))]
        evaluation = with_verdict(summarize(self._head, name, comparisons, self._dataset.leaked(name)), fold=fold)
        announce(trial.run, evaluation)
        if is_whole:
            blocks = [*evaluation["blocks"], worst_images(self._finder, split, comparisons, self._dataset.legend())]
            keep(trial.run.attempt.run, best, evaluation | {"blocks": blocks})
        if fold:
            answers = (
                {"path": path, "task": self._head.target.task, **self._head.answer(self._finder.find_in(split, index))}
                for index, path in enumerate(split.paths)
            )
            write_held_out(trial.run.attempt.run, evaluation, answers)

    def state_dict(self) -> Any:
        return self._head.threshold

    def load_state_dict(self, state: Any) -> None:
        self._head.threshold = state
