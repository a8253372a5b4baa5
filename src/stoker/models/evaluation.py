"""From a model's outputs on labelled inputs to an evaluation, whatever the inputs are."""

from collections.abc import Container, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.version import DatasetVersion
from stoker.models.head import Head, Tally
from stoker.models.leaks import with_leaks
from stoker.models.verdict import with_verdict
from stoker.runtime.errors import StokerError


def evaluate_split(
    head: Head,
    dataset: DatasetVersion,
    split: str,
    batches: Iterable[tuple[Tensor, NDArray[Any]]],
    paths: Sequence[str],
    leaked: Sequence[int] | None = None,
) -> dict[str, Any]:
    """The evaluation of a whole split, for `stoker evaluate` and for the verdict at the end of a run.

    Args:
        head: With the model's calibration.
        dataset: The one that the split is of.
        split: Its name.
        batches: Outputs on the CPU and their stored labels, in the split's order.
        paths: What each input is called.
        leaked: The places of those that are not new to the model. By default, those that the dataset knows of.
    """
    evaluation = evaluate_outputs(head, split, batches, paths, dataset.leaked(split) if leaked is None else leaked)
    return with_verdict(evaluation, head.noun, dataset.fold)


def evaluate_outputs(
    head: Head, split: str, batches: Iterable[tuple[Tensor, NDArray[Any]]], paths: Sequence[str], leaked: Sequence[int]
) -> dict[str, Any]:
    """As `evaluate_split`, for inputs from anywhere. It lacks only its verdict."""
    whole, rest, done = head.tally(), head.tally(), 0
    is_new = ~np.isin(np.arange(len(paths)), leaked)
    for outputs, truths in batches:
        whole.add(outputs, truths)
        if leaked and (these := is_new[done : done + len(truths)]).any():
            rest.add(outputs[torch.from_numpy(these)], truths[these])
        done += len(truths)
    others = list(compress(paths, is_new)) if leaked else []
    fair = summarize(head, split, rest, others) if others else None
    return with_leaks(summarize(head, split, whole, paths), len(leaked), fair, head.noun)


def summarize(head: Head, split: str, tally: Tally, paths: Sequence[str]) -> dict[str, Any]:
    """An evaluation that lacks only its verdict."""
    known = {"task": head.target.task, "split": split, "images": len(paths), "skipped": [], "warnings": []}
    return {**known, **tally.report(paths)}


def choose_split(asked: str | None, present: Container[str], noun: str = "image") -> str:
    """The one that was asked for, or else the one that says most of new inputs."""
    choices = [name for name in ("test", "val", "all", "train") if name in present]
    if asked and asked not in choices:
        raise StokerError(f"There are no {asked} {noun}s to evaluate. These {noun}s have: {', '.join(choices)}.")
    return asked or choices[0]
