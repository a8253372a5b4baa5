"""The keys of a data run that only images take, or only texts."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from stoker.spec.base import SpecError

Input = Literal["image", "text"]

_KEYS: dict[Input, set[str]] = {
    "image": {
        *("augment", "model.size"),
        *("data.size", "data.resize", "data.page", "data.channel", "data.intensity", "data.root"),
    },
    "text": {"data.text_column", "model.revision", "model.trust_remote_code", "model.max_length"},
}

# Of the keys of its input, those that a family of datasets has no use for.
IDLE_KEYS = {"generation": ("ema", "compile", "model.freeze"), "dense": ("augment.mixup",)}


def input_of(key: str) -> Input | None:
    """None for a dotted key that both take."""
    return next((kind for kind, keys in _KEYS.items() if key in keys or key.partition(".")[0] in keys), None)


def dotted(values: Mapping[str, Any]) -> list[str]:
    """The keys that a spec's values set."""
    inner = {key: [f"{key}.{each}" for each in value] for key, value in values.items() if isinstance(value, dict)}
    return [each for key in values for each in inner.get(key, [key])]


def require_suited(keys: Iterable[str], given: Input) -> None:
    for key in keys:
        if (kind := input_of(key)) not in (None, given):
            raise SpecError.at(key, f"has no effect, since it is for {kind}s and the dataset holds {given}s.")
