"""Which metric picks the best checkpoint, and when to give up."""

import re
from typing import Any, Literal

from pydantic import Field

from stoker.spec.base import Count, KeyProblem, Section

_LESS_IS_BETTER = {"loss", "error", "perplexity", "mae", "mse", "rmse", "nll", "wer", "cer", "fid"}
_MORE_IS_BETTER = {
    "accuracy",
    "acc",
    "f1",
    "auc",
    "auroc",
    "precision",
    "recall",
    "iou",
    "ap",
    "ap50",
    "dice",
    "bleu",
    "psnr",
    "top5",
    "r2",
}


def goal_of(metric: str) -> Literal["min", "max"] | None:
    """None where the name does not tell."""
    words = set(re.split(r"[^a-z0-9]+", metric.lower()))
    less, more = bool(words & _LESS_IS_BETTER), bool(words & _MORE_IS_BETTER)
    return None if less == more else "min" if less else "max"


class BestSpec(Section):
    metric: str | None = Field(default=None, min_length=1)
    """The metric that picks the best checkpoint."""
    goal: Literal["min", "max"] | None = None
    """Whether less or more is better. Known from the name for losses, errors, accuracies and the like."""
    patience: Count | None = None
    """Stop after this many validations without a new best."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        value = {"metric": value} if isinstance(value, str) else value
        if isinstance(value, dict) and isinstance(value.get("metric"), str) and value.get("goal") is None:
            if not (goal := goal_of(value["metric"])):
                raise KeyProblem("goal", f"say whether {value['metric']!r} should be low (min) or high (max)")
            return {**value, "goal": goal}
        return value
