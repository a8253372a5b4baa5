"""A run's params: how defaults merge into them, and which of them the program has read."""

from __future__ import annotations

import hashlib
import json
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stoker.runtime.folders import RunFolder

# `${name}` is the shell's or OmegaConf's, and `{{name}}` a template's.
PLACEHOLDER = re.compile(r"(?<!\$)(?!(?<=\{)\{[^{}]+\}\})\{([^{}]+)\}")

Keys = tuple[str, ...]
# The run's seed is read as a param is. No param has this place.
SEED: Keys = ()


def merged(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` over `defaults`, at every depth. Only mappings merge: a list replaces a list."""
    result = dict(defaults)
    # A spec is JSON, in which the key 0 has become "0".
    names = {str(key): key for key in defaults}
    for name, value in given.items():
        key = names.get(name, name)
        are_mappings = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if are_mappings else value
    return result


def leaf_keys(values: Mapping[str, Any], above: Keys = ()) -> Iterator[Keys]:
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from leaf_keys(value, (*above, key))
        else:
            yield (*above, key)


def is_filled_in(spec: Mapping[str, Any], name: str) -> bool:
    """Whether the spec's command lines have a placeholder for this dotted name, or for a mapping that holds it."""
    found = PLACEHOLDER.findall(" ".join(str(spec.get(key, "")) for key in ("command", "setup", "resume_args")))
    params = spec.get("params", {})
    meant = (f"params.{each}" if each in params or each.partition(".")[0] in params else each for each in found)
    return any(f"{name}.".startswith(f"{each}.") for each in meant)


def unread(folder: RunFolder, *, with_seed: bool = False) -> list[str]:
    """The dotted names of what the user set for the program, and no process of any attempt has read."""
    spec = folder.read_record().spec
    names = {keys: ".".join(("params", *keys)) for keys in leaf_keys(spec.get("params", {}))}
    names |= {SEED: "seed"} if with_seed else {}
    return [name for keys, name in names.items() if not (is_filled_in(spec, name) or _receipt(folder, keys).exists())]


def note_read(folder: RunFolder, keys: Keys) -> None:
    with suppress(OSError):
        folder.params_read.mkdir(exist_ok=True)
        _receipt(folder, keys).touch()


def watched(folder: RunFolder, values: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `values` in which reading anything that is also in `given` is noted in the run's folder."""
    copy = _watch(folder, values, given, ())
    if "omegaconf" in sys.modules:
        # It takes no subclass of dict, so all that can be known is that the params were asked for.
        return _unwatched(copy)
    return copy


def _watch(folder: RunFolder, values: Mapping[str, Any], given: Mapping[str, Any], above: Keys) -> dict[str, Any]:
    copy, receipts = dict(values), {}
    for key, value in values.items():
        if (name := str(key)) in given:
            receipts[key] = [partial(note_read, folder, keys) for keys in leaf_keys({name: given[name]}, above)]
            if isinstance(value, dict) and isinstance(given[name], dict) and given[name]:
                copy[key] = _watch(folder, value, given[name], (*above, name))
    return _Watched(copy, receipts) if receipts else copy


def _unwatched(values: dict[str, Any]) -> dict[str, Any]:
    return {key: _unwatched(value) if isinstance(value, _Watched) else value for key, value in values.items()}


def _receipt(folder: RunFolder, keys: Keys) -> Path:
    """An empty file, since a loader's worker or a rank on another machine may be the only reader."""
    return folder.params_read / hashlib.sha256(json.dumps(keys).encode()).hexdigest()[:24]


class _CountsAsDict(type):
    """YAML writers and PyTorch look a value's exact type up in a table, and refuse one that is not there."""

    def __hash__(cls) -> int:
        return hash(dict)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is dict


class _Watched(dict[str, Any], metaclass=_CountsAsDict):
    """Taking it as a whole, as `**params` does, counts as reading all of it. Printing it does not."""

    def __init__(self, values: Any = (), receipts: Mapping[str, Sequence[Callable[[], None]]] | None = None) -> None:
        super().__init__(values)
        self._receipts = dict(receipts or {})

    def _note(self, *keys: Any) -> None:
        for key in keys:
            for note in self._receipts.pop(key, ()):
                note()

    def _note_all(self) -> None:
        self._note(*self._receipts)

    def __contains__(self, key: object) -> bool:
        if key in self._receipts and not isinstance(super().get(key), _Watched):
            self._note(key)
        return super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        self.__contains__(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.__contains__(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self.__contains__(key)
        return super().pop(key, *default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        self.__contains__(key)
        return super().setdefault(key, default)

    def __iter__(self) -> Iterator[str]:
        self._note_all()
        return super().__iter__()

    def keys(self) -> Any:
        self._note_all()
        return super().keys()

    def values(self) -> Any:
        self._note_all()
        return super().values()

    def items(self) -> Any:
        self._note_all()
        return super().items()

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A checkpoint that holds the params must load where Stoker is not installed, and with `weights_only`.
        return OrderedDict, (), None, None, iter(self.items())
