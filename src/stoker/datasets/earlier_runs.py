"""A run that starts from another's weights must not be scored on what those have learnt, so it moves such inputs."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.families import open_dataset
from stoker.datasets.names import SPLITS, counted
from stoker.datasets.overlap import matches
from stoker.datasets.units import draw_of, has_draw
from stoker.datasets.version import DatasetVersion
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.files import write_json
from stoker.runtime.first_weights import history_of
from stoker.runtime.folders import RunFolder
from stoker.runtime.folds import parse_fold_id
from stoker.spec.model import ModelSpec
from stoker.spec.run import Spec

Version = TypeVar("Version", bound=DatasetVersion)
# For each stored row, a place in SPLITS.
Sides = NDArray[np.int8]
_TRAIN, _VAL, _TEST, _UNSEEN = range(4)


def settle_splits(run: RunFolder) -> list[str]:
    """Choose the run's own splits, once, and return what its user should know of them."""
    own, history = str(run.read_record().dataset), history_of(run)
    splits = run.read_splits()
    if splits.get("dataset") == own and not _is_as_it_was(run, splits):
        raise StokerError("This run's dataset was deleted, and has come back with other splits. Start a new run.")
    # A rerun brings its parent's, which may be of another fold.
    if splits.get("dataset") != own:
        splits = _splits_for(run, history) if history else {"notes": _unknown(run), "warnings": []}
        splits |= {"dataset": own, "draw": draw_of(_version(run, own))}
        write_json(run.splits_file, splits)
    return [*splits["notes"], *splits["warnings"]]


def earlier_datasets(source: Path, kind: type[Version]) -> list[Version]:
    """Those of this kind that a model's first weights learnt from. `source` is its checkpoints, or an exported file."""
    run = RunFolder(source.parent)
    return [each for _, each in _opened(run, history_of(run) if source.is_dir() else []) if isinstance(each, kind)]


def _version(run: RunFolder, dataset: str) -> Path:
    return run.home.datasets / parse_fold_id(dataset)[0]


def _is_as_it_was(run: RunFolder, entry: dict[str, Any]) -> bool:
    return has_draw(_version(run, entry["dataset"]), entry.get("draw"))


def _unknown(run: RunFolder) -> list[str]:
    files = (Spec.parse(run.read_record().spec).model or ModelSpec()).weight_files
    note = "{} does not say what it has learnt from. If any of that is in val or test, the score is too good."
    return [note.format(Path(file).name) for file in files[-1:]]


def _opened(run: RunFolder, history: list[dict[str, Any]]) -> Iterator[tuple[str, DatasetVersion]]:
    """By its run, each dataset that is here. An exported file may name rows that it does not have."""
    for entry in (each for each in history if _is_as_it_was(run, each)):
        with suppress(NotFoundError, IndexError):
            dataset = open_dataset(run.home.datasets / entry["dataset"])
            dataset.move(entry["moved"])
            yield entry["run"], dataset


def _splits_for(run: RunFolder, history: list[dict[str, Any]]) -> dict[str, Any]:
    own = str(run.read_record().dataset)
    dataset = open_dataset(run.home.datasets / own)
    before, whole = dataset.sides(), open_dataset(dataset.folder)
    others = [each for each in history if each["dataset"] != own or each["moved"] or not _is_as_it_was(run, each)]
    seen, found = np.full(len(before), _UNSEEN, np.int8), dict(_opened(run, others))
    for earlier in found.values():
        theirs = earlier.sides()
        for sets in matches(open_dataset(earlier.folder), whole, run.output):
            seen = np.minimum(seen, _least(sets, np.concatenate([theirs, seen]))[len(theirs) :])
    units = np.concatenate([whole.units(split) for split in SPLITS])
    after = _sides_after(before, _least(units, seen), units, dataset)
    if dataset.fold and not (after == _TEST).any():
        raise StokerError(
            f"data.folds: the weights of run {history[-1]['run']} have learnt from every {dataset.input} of this fold, "
            f"so it cannot be scored. Start from weights that have not, or bring new {dataset.input}s."
        )
    changed = {split: np.flatnonzero((after == side) & (before != side)) for side, split in enumerate(SPLITS)}
    gone = [entry["run"] for entry in others if entry["run"] not in found]
    return {
        "moved": {split: rows.tolist() for split, rows in changed.items() if len(rows)},
        "notes": _notes(before, after, dataset.input, history[-1]["run"]),
        "warnings": [
            f"These weights were first trained in run {each}, whose dataset is deleted or on another server. If that "
            f"shared {dataset.input}s with this one, the score is too good."
            for each in gone
        ],
    }


def _sides_after(before: Sides, seen: Sides, units: NDArray[Any], dataset: DatasetVersion) -> Sides:
    """A split that Stoker drew is filled up again, with inputs that the earlier runs held out in the same way."""
    after: Sides = np.minimum(before, seen)
    if not (before == _VAL).any():
        after[after == _VAL] = _TRAIN
    is_spare, sizes = _least(units, -before) == _TRAIN, np.bincount(units)
    for side in (_VAL, _TEST) if not dataset.fold else ():
        lacking = (before == side).sum() - (after == side).sum()
        if lacking > 0 and dataset.shares.get(SPLITS[side]):
            # Rows are in the order of their classes.
            spare = np.random.default_rng(0).permutation(np.unique(units[is_spare & (seen == side)]))
            after[np.isin(units, spare[sizes[spare].cumsum() <= lacking])] = side
    return after


def _least(sets: NDArray[Any], values: Sides) -> Sides:
    """For each row, the least value in its set."""
    least = np.full(sets.max() + 1, _UNSEEN, np.int8)
    np.minimum.at(least, sets, values)
    return least.take(sets)


def _notes(before: Sides, after: Sides, noun: str, run: str) -> list[str]:
    if not (leaked := int((after < before).sum())):
        return []
    val, test = ((after == side).sum() for side in (_VAL, _TEST))
    return [
        f"Moved {counted(leaked, noun)} out of val and test, since the weights of run {run} have learnt from them, "
        f"from copies or from their group. Val now has {val:,} and test {test:,}."
    ]
