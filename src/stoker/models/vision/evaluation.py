"""Run a trained model over labelled images: a split of a packed dataset, or any source that import reads."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.families import Progress
from stoker.datasets.images.masks import MASK, find_masks
from stoker.datasets.labels import read_labels
from stoker.datasets.names import shown
from stoker.datasets.packed import PackedDataset
from stoker.datasets.sources.kinds import open_source
from stoker.models.evaluation import choose_split, evaluate_outputs, evaluate_split
from stoker.models.verdict import with_verdict
from stoker.models.vision.leaks import seen_before
from stoker.models.vision.prediction import score_files
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

_FETCH_AT_ONCE = 64


def evaluate_dataset(
    trained: Trained,
    dataset: PackedDataset,
    split: str | None,
    progress: Progress,
    learnt_from: Sequence[PackedDataset] = (),
) -> dict[str, Any]:
    """`learnt_from` holds the model's own datasets, if this is another. They are searched for its images."""
    target = trained.metadata.target
    if dataset.target.task != target.task:
        raise StokerError(f"The model's task is {target.task}, and this dataset's is {dataset.target.task}.")
    if dataset.preparation != trained.metadata.preparation:
        ours, theirs = trained.metadata.preparation.dump(), dataset.preparation.dump()
        key = next(key for key in ours if ours[key] != theirs[key])
        raise StokerError(
            f"This dataset was imported with {key} {theirs[key]}, and the model takes {ours[key]}. "
            "Give the dataset's folder instead of its name, and its images will be prepared for the model."
        )
    images = dataset.split(choose_split(split, [name for name, size in dataset.sizes.items() if size]))
    truths = target.translate(dataset.target, images.labels)
    size = trained.batch_size

    def batches() -> Iterator[tuple[Tensor, NDArray[Any]]]:
        for start in range(0, len(images), size):
            yield trained.outputs(images.images[start : start + size]), truths[start : start + size]
            progress(min(start + size, len(images)), len(images))

    leaked = seen_before(learnt_from, images.images, len(images)) if learnt_from else None
    return evaluate_split(trained.head, dataset, images.name, batches(), images.paths, leaked)


def evaluate_source(
    trained: Trained,
    spec: DataSpec,
    split: str | None,
    progress: Progress,
    scratch: Path,
    learnt_from: Sequence[PackedDataset] = (),
) -> dict[str, Any]:
    """Nothing is imported: the files are prepared by the model's own rule, as `predict` prepares them."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder, tempfile.TemporaryFile(dir=scratch) as prepared:
        target = trained.metadata.target
        source = open_source(spec, Path(folder), target.names)
        entries = list(source.entries())
        labels = read_labels(spec, source, Counter(entry.shelf for entry in entries), target.task)
        name = choose_split(split, {place.split or "all" for place in labels.places.values()})
        chosen = {shelf: place.label for shelf, place in labels.places.items() if (place.split or "all") == name}
        encoded = target.translate(labels.target, labels.target.encode(list(chosen.values())))
        truths = dict(zip(chosen, encoded, strict=True))
        entries = [entry for entry in entries if entry.shelf in chosen]
        listed = [(at, shown(one.file.path), one.file.location) for at, one in enumerate(entries) if not one.problem]
        for at in find_masks(listed, source.fetch):
            entries[at] = entries[at]._replace(problem=MASK)
        skipped = [{"path": shown(entry.file.path), "reason": entry.problem} for entry in entries if entry.problem]
        entries = [entry for entry in entries if not entry.problem]
        groups = (entries[start : start + _FETCH_AT_ONCE] for start in range(0, len(entries), _FETCH_AT_ONCE))
        files = (
            pair
            for group in groups
            for pair in zip(group, source.fetch([entry.file.location for entry in group]), strict=True)
        )

        def outputs(pixels: NDArray[np.uint8]) -> Tensor:
            if learnt_from:
                prepared.write(pixels.tobytes())
            return trained.outputs(pixels)

        batches, paths = [], []
        for done, (entry, outcome) in enumerate(score_files(trained, files, trained.metadata.preparation, outputs), 1):
            if isinstance(outcome, str):
                skipped.append({"path": shown(entry.file.path), "reason": outcome})
            else:
                batches.append((outcome[None], truths[entry.shelf][None]))
                paths.append(shown(entry.file.path))
            progress(done, len(entries))
        prepared.seek(0)
        size, channels = trained.metadata.preparation.size, trained.metadata.preparation.channels
        images = (np.frombuffer(prepared.read(size * size * channels), np.uint8).reshape(size, size, -1) for _ in paths)
        leaked = seen_before(learnt_from, images, len(paths), scratch) if learnt_from else []
    if not paths:
        raise StokerError(f"No image in {spec.path} could be read. {skipped[0]['path']}: {skipped[0]['reason']}.")
    return with_verdict({**evaluate_outputs(trained.head, name, batches, paths, leaked), "skipped": skipped})
