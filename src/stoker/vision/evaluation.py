"""Run a trained classifier over labelled images: a split of a packed dataset, or any source that import reads."""

import tempfile
from collections import Counter
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from stoker.datasets.names import SPLITS, shown, some
from stoker.datasets.packed import PackedDataset
from stoker.datasets.sources import open_source
from stoker.runtime.errors import StokerError, did_you_mean
from stoker.spec.data import DataSpec
from stoker.vision.prediction import score_files
from stoker.vision.report import Tally
from stoker.vision.trained import Trained

Progress = Callable[[int, int], None]
_FETCH_AT_ONCE = 64


def evaluate_dataset(trained: Trained, dataset: PackedDataset, split: str | None, progress: Progress) -> dict[str, Any]:
    """In the batches that validation used, so the scores are the same to the last bit."""
    if dataset.preparation != trained.card.preparation:
        ours, theirs = trained.card.preparation.dump(), dataset.preparation.dump()
        key = next(key for key in ours if ours[key] != theirs[key])
        raise StokerError(
            f"This dataset was imported with {key} {theirs[key]}, and the model takes {ours[key]}. "
            "Give the dataset's folder instead of its name, and its images will be prepared for the model."
        )
    name = _choose_split(split, [name for name in SPLITS if sum(dataset.counts[name].values())])
    images = dataset.split(name)
    places = _places(trained.classes, [label for label, count in dataset.counts[name].items() if count])
    truths = np.array([places.get(label, -1) for label in dataset.classes])[images.labels]
    tally, size = Tally(trained.classes), trained.card.batch_size
    for start in range(0, len(images), size):
        tally.add(trained.logits(images.images[start : start + size]), truths[start : start + size])
        progress(len(tally), len(images))
    return {"split": name, **tally.report(images.paths), "skipped": []}


def evaluate_source(
    trained: Trained, spec: DataSpec, split: str | None, progress: Progress, scratch: Path
) -> dict[str, Any]:
    """Nothing is imported: the files are prepared by the model's own rule, as `predict` prepares them."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        source = open_source(spec, Path(folder))
        entries = list(source.entries())
        shelves = source.place(Counter(entry.shelf for entry in entries))
        name = _choose_split(split, {place.split or "all" for place in shelves.values()})
        labels = {shelf: place.label for shelf, place in shelves.items() if (place.split or "all") == name}
        places = _places(trained.classes, labels.values())
        entries = [entry for entry in entries if entry.shelf in labels]
        skipped = [{"path": shown(entry.file.path), "reason": entry.problem} for entry in entries if entry.problem]
        entries = [entry for entry in entries if not entry.problem]
        groups = (entries[start : start + _FETCH_AT_ONCE] for start in range(0, len(entries), _FETCH_AT_ONCE))
        files = (
            pair
            for group in groups
            for pair in zip(group, source.fetch([entry.file.location for entry in group]), strict=True)
        )
        tally, paths = Tally(trained.classes), []
        for done, (entry, outcome) in enumerate(score_files(trained, files), 1):
            if isinstance(outcome, str):
                skipped.append({"path": shown(entry.file.path), "reason": outcome})
            else:
                tally.add(outcome[None], np.array([places[labels[entry.shelf]]]))
                paths.append(shown(entry.file.path))
            progress(done, len(entries))
    if not paths:
        raise StokerError(f"No image in {spec.path} could be read. {skipped[0]['path']}: {skipped[0]['reason']}.")
    return {"split": name, **tally.report(paths), "skipped": skipped}


def _choose_split(asked: str | None, present: Container[str]) -> str:
    choices = [name for name in ("test", "val", "all", "train") if name in present]
    if asked and asked not in choices:
        raise StokerError(f"There are no {asked} images to evaluate. These images have: {', '.join(choices)}.")
    return asked or choices[0]


def _places(classes: list[str], labels: Iterable[str]) -> dict[str, int]:
    """Classes are matched by name, so the images may hold only some of them, in any order."""
    places = {name: place for place, name in enumerate(classes)}
    if unknown := sorted(set(labels) - places.keys()):
        raise StokerError(
            f"The model does not know {some(unknown)}.{did_you_mean(unknown[0], classes)} It knows {some(classes)}. "
            "Rename or remove those images' class, or train on it with model=run:ID."
        )
    return places
