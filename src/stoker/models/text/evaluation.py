"""Run a trained model over labelled texts: a split of a dataset, or any source that import reads."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.earlier_runs import earlier_datasets
from stoker.datasets.families import Progress, open_dataset
from stoker.datasets.labels import read_labels
from stoker.datasets.text.labelled import LabelledTexts
from stoker.datasets.text.source import digest, open_texts
from stoker.models.evaluation import choose_split, evaluate_outputs
from stoker.models.text.probe import AT_ONCE, with_texts
from stoker.models.text.trained import Trained
from stoker.models.verdict import with_verdict
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.folders import RunFolder
from stoker.runtime.folds import Fold
from stoker.spec.data import DataSpec


def evaluate_dataset(trained: Trained, folder: Path, split: str | None, progress: Progress) -> dict[str, Any]:
    dataset, target = open_dataset(folder), trained.metadata.target
    if dataset.target.task != target.task:
        raise StokerError(f"The model's task is {target.task}, and this dataset's is {dataset.target.task}.")
    if not isinstance(dataset, LabelledTexts):
        raise StokerError("The model takes texts, and this dataset holds images.")
    name = choose_split(split, [name for name, size in dataset.sizes.items() if size], "text")
    truths = target.translate(dataset.target, dataset.truths(name))
    texts, own = list(dataset.contents(name)), _learnt_from(trained)
    is_own = own and own.id == dataset.id
    leaked = dataset.leaked(name) if is_own else _repeated(texts, trained)
    return _evaluate(trained, name, texts, truths, dataset.paths(name), leaked, progress, dataset.fold)


def evaluate_source(trained: Trained, spec: DataSpec, split: str | None, progress: Progress) -> dict[str, Any]:
    """Nothing is imported."""
    target = trained.metadata.target
    source = open_texts(spec, trained.metadata.columns, target.names)
    entries = list(source.entries())
    labels = read_labels(spec, source, Counter(entry.shelf for entry in entries), target.task)
    name = choose_split(split, {place.split or "all" for place in labels.places.values()}, "text")
    chosen = {shelf: place.label for shelf, place in labels.places.items() if (place.split or "all") == name}
    entries = [entry for entry in entries if entry.shelf in chosen]
    skipped = [{"path": entry.file.path, "reason": entry.problem} for entry in entries if entry.problem]
    if not (entries := [entry for entry in entries if not entry.problem]):
        raise StokerError(f"No text in {spec.path} could be read. {skipped[0]['path']}: {skipped[0]['reason']}.")
    truths = target.translate(labels.target, labels.target.encode([chosen[entry.shelf] for entry in entries]))
    texts, paths = [json.loads(entry.file.location) for entry in entries], [entry.file.path for entry in entries]
    evaluation = _evaluate(trained, name, texts, truths, paths, _repeated(texts, trained), progress)
    return evaluation | {"skipped": skipped}


def _learnt_from(trained: Trained) -> LabelledTexts | None:
    """None for an exported model, and where the dataset has been removed."""
    with suppress(NotFoundError):
        if not trained.source.is_file():
            run = RunFolder(trained.source.parent)
            return LabelledTexts(run.home.datasets / str(run.learnt_from))
    return None


def _repeated(texts: Sequence[list[str]], trained: Trained) -> list[int]:
    """The places of those that the model has met before."""
    learnt = filter(None, [_learnt_from(trained), *earlier_datasets(trained.source, LabelledTexts)])
    seen = {digest(each) for dataset in learnt for split in ("train", "val") for each in dataset.contents(split)}
    return [place for place, each in enumerate(texts) if digest(each) in seen]


def _evaluate(
    trained: Trained,
    split: str,
    texts: Sequence[list[str]],
    truths: NDArray[Any],
    paths: list[str],
    leaked: list[int],
    progress: Progress,
    fold: Fold | None = None,
) -> dict[str, Any]:
    truncated = 0

    def batches() -> Iterator[tuple[Tensor, NDArray[Any]]]:
        nonlocal truncated
        for start in range(0, len(texts), AT_ONCE):
            tokens = trained.tokens(texts[start : start + AT_ONCE])
            yield trained.infer(tokens).outputs, truths[start : start + AT_ONCE]
            truncated += int(tokens.truncated.sum())
            progress(start + len(tokens), len(texts))

    evaluation = with_verdict(evaluate_outputs(trained.head, split, batches(), paths, leaked), "text", fold)
    return with_texts(evaluation, texts, truncated, trained.metadata.max_length)
