"""What a data run finds out beside its weights: a verdict, likely label errors, and what familiar inputs are like.

The last two are files in the run's `review/`, since they are made once and a checkpoint never changes.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

from stoker.datasets.names import SPLITS
from stoker.models import label_errors
from stoker.models.calibration import Calibrator, read_calibration
from stoker.models.evaluation import evaluate_split
from stoker.models.familiarity import FAMILIARITY_KEY, Familiarity
from stoker.models.head import Head
from stoker.models.held_out import write_held_out
from stoker.models.probe import Probe
from stoker.models.verdict import announce, announce_untested, keep, tested_checkpoint
from stoker.runtime.errors import NotFoundError
from stoker.runtime.files import read_json, write_json, write_text
from stoker.runtime.folders import RunFolder
from stoker.spec.run import Spec
from stoker.training.trial import Trial

_LABEL_ERRORS = "label-errors.json"
# How many training and validation inputs describe the familiar: of frozen features, of trained ones, and while a user
# waits for a prediction.
_FROZEN_SAMPLE, _TRAINED_SAMPLE, _QUICK_SAMPLE = (3000, 1000), (500, 300), (96, 64)
# Beyond these, the search for label errors would take gigabytes.
_MOST_INPUTS, _MOST_SCORES = 200_000, 2**26


class Review(Calibrator):
    """The callback that writes a model's metadata derives from this.

    Args:
        head: The trial's.
        probe: Of the network that is validated.
        pretrained: Whether the first weights already give useful features.
    """

    def __init__(self, head: Head, probe: Probe, *, pretrained: bool) -> None:
        super().__init__(head)
        self._probe = probe
        # Fine-tuning learns wrong labels by heart, so they are sought before it.
        self._checks_first = pretrained and not probe.frozen

    def on_start(self, trial: Trial) -> None:
        self._probe.on_batch = trial.run.should_stop
        if self._checks_first and not trial.run.rank and not trial.run.restored:
            modes = {module: module.training for module in trial.model.modules()}
            trial.model.eval()
            self._find_label_errors(trial)
            for module, mode in modes.items():
                module.training = mode

    def on_end(self, trial: Trial) -> None:
        trial.run.event("phase", name="review")
        chosen = tested_checkpoint(trial.run)
        evaluation = self._judge(trial, Head.of(self._head.target, read_calibration(chosen.path), self._head.noun))
        if familiarity := self._probe.familiarity(*(_FROZEN_SAMPLE if self._probe.frozen else _TRAINED_SAMPLE)):
            name = _familiarity_name(None if familiarity.frozen else chosen.mark.step)
            write_text(_new_file(trial, name), familiarity.dumps())
        if not self._checks_first:
            self._find_label_errors(trial)
        if evaluation:
            evaluation = self._probe.completed(evaluation) | {"dataset": self._probe.dataset.id}
            keep(trial.run.attempt.run, chosen, with_label_errors(evaluation, trial.run.attempt.run))

    def _judge(self, trial: Trial, head: Head) -> dict[str, Any] | None:
        probe = self._probe
        split = next(name for name in ("test", "val", "train") if probe.dataset.sizes.get(name))
        if split == "train":
            announce_untested(trial.run, head.noun)
            return None
        outputs = torch.cat([each.outputs for each in probe.batches(probe.infer, split)])
        if not outputs.isfinite().all():
            return None
        truths, paths, texts = probe.truths(split), probe.paths(split), probe.texts(split)
        announce(trial.run, evaluation := evaluate_split(head, probe.dataset, split, [(outputs, truths)], paths))
        if probe.dataset.fold:
            answers = (
                {"path": path, **({"text": texts[at]} if texts else {}), "truth": head.target.caption(truths[at])}
                | {"task": head.target.task, **head.answer(outputs[at])}
                for at, path in enumerate(paths)
            )
            write_held_out(trial.run.attempt.run, evaluation, answers)
        return evaluation

    def _find_label_errors(self, trial: Trial) -> None:
        probe, names = self._probe, self._head.target.names
        total = sum(probe.dataset.sizes.values())
        if not self._head.names_one_class or total > min(_MOST_INPUTS, _MOST_SCORES // len(names)):
            return
        splits = [name for name in SPLITS if probe.dataset.sizes.get(name)]
        parts = (part for split in splits for part in probe.batches(probe.features, split))
        features = torch.cat([part[:, : label_errors.MOST_FEATURES].clone() for part in parts])
        if not features.isfinite().all():
            return
        labels = torch.tensor(np.concatenate([probe.truths(split) for split in splits]), dtype=torch.int64)
        units = torch.from_numpy(np.concatenate([probe.dataset.units(split) for split in splits]))
        places = [(split, index) for split in splits for index in range(probe.dataset.sizes[split])]
        paths, texts = ({split: read(split) for split in splits} for read in (probe.paths, probe.texts))
        errors = []
        for suspect in label_errors.suspects(features, labels, units, len(names)):
            split, index = places[suspect.place]
            shown = {key: known[index] for key, known in (("path", paths[split]), ("text", texts[split])) if known}
            label = {"label": names[labels[suspect.place]], "label_probability": suspect.label_probability}
            other = {"suggested": names[suspect.answer], "probability": suspect.probability}
            errors.append({**shown, "split": split, "index": index, **label, **other})
        write_json(_new_file(trial, _LABEL_ERRORS), errors)


def with_label_errors(evaluation: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """Add what a run found, if it did and this evaluation is of its own dataset."""
    file = run.review / _LABEL_ERRORS
    if not file.exists() or evaluation["dataset"] != run.learnt_from:
        return evaluation
    errors = read_json(file)
    return {**evaluation, "label_errors": errors, "blocks": [*evaluation["blocks"], label_errors.gallery(errors)]}


def open_familiarity(source: Path, step: int | None, probe: Callable[[Path, bool], Probe]) -> Familiarity | None:
    """That of a trained model. A checkpoint that its run did not review gets one from a small sample, on the spot.

    Args:
        source: A run's folder of checkpoints, or an exported .safetensors file.
        step: The checkpoint's.
        probe: Makes one for the model, from a dataset's folder and whether the backbone was frozen.

    Returns:
        None if none is stored and the dataset is gone.
    """
    if source.is_file():
        with safe_open(source, "pt") as bundle:
            text = (bundle.metadata() or {}).get(FAMILIARITY_KEY)
        return Familiarity.loads(text) if text else None
    run = RunFolder(source.parent)
    for file in (run.review / _familiarity_name(each) for each in (step, None)):
        if file.exists():
            return Familiarity.loads(file.read_text(encoding="utf-8"))
    model = Spec.parse(read_json(run.settings_file)).model
    try:
        made = probe(run.home.datasets / str(run.learnt_from), bool(model and model.freeze is True))
    except NotFoundError:
        return None
    return made.familiarity(*_QUICK_SAMPLE)


def _familiarity_name(step: int | None) -> str:
    return "familiarity.json" if step is None else f"familiarity-step-{step}.json"


def _new_file(trial: Trial, name: str) -> Path:
    folder = trial.run.attempt.run.review
    folder.mkdir(exist_ok=True)
    return folder / name
