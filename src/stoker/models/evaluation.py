"""From a model's outputs on labelled inputs to an evaluation, whatever the inputs are."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.version import DatasetVersion
from stoker.models.head import Head, Tally
from stoker.models.verdict import with_verdict
from stoker.runtime.errors import StokerError


def evaluate_split(
    head: Head,
    dataset: DatasetVersion,
    split: str,
    batches: Iterable[tuple[Tensor, NDArray[Any]]],
    paths: Sequence[str],
) -> dict[str, Any]:
    """The evaluation of a whole split, for `stoker evaluate` and for the verdict at the end of a run.

    Args:
        head: With the model's calibration.
        dataset: The one that the split is of.
        split: Its name.
        batches: Outputs on the CPU and their stored labels, in the split's order.
        paths: What each input is called.
    """
    tally = head.tally()
    for outputs, truths in batches:
        tally.add(outputs, truths)
    return with_verdict(summarize(head, split, tally, paths), head.noun)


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
