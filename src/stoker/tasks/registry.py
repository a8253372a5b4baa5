"""The tasks, by their folders' names. This is the only way from the rest of Stoker to one of them."""

from importlib import import_module
from typing import Any, Literal

from stoker.runtime.errors import StokerError

TASKS = (
    "classification",
    "multilabel",
    "regression",
    "segmentation",
    "detection",
    "generation",
)
# That of a dataset, a run or a model file that names none.
DEFAULT_TASK = "classification"


def part(task: str, module: Literal["settings", "labels", "answers", "head"]) -> Any:
    """One of a task's modules. Each is loaded on its own, since only `head` may load torch."""
    if task not in TASKS:
        raise StokerError(f"This version of Stoker does not know the task {task!r}. Upgrade it.")
    return import_module(f"stoker.tasks.{task}.{module}")
