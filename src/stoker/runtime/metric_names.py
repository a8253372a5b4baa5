"""What the many spellings of a metric's name have in common."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache

SPLITS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validating", "validate", "dev"), "val"),
    **dict.fromkeys(("eval", "evaluation", "evaluating", "evaluate"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SHORT = {"acc": "accuracy", "ppl": "perplexity", "lr": "learning rate"}


@lru_cache(maxsize=8192)
def meaning(name: str) -> str:
    """The same for `val/loss`, `eval_loss` and `Loss/valid`. A name with no split is about training."""
    words = re.findall(r"[^\W_]+", name.lower())
    split = next((SPLITS[word] for word in words if word in SPLITS), "train")
    return " ".join([split, *(_SHORT.get(word, word) for word in words if word not in SPLITS)])


def as_spelled(name: str, names: Collection[str]) -> str:
    """The one of `names` that means the same, or else `name` itself."""
    return name if name in names else next((each for each in names if meaning(each) == meaning(name)), name)
