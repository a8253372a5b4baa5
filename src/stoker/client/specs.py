"""From what a user typed to a spec whose paths are absolute, or marked as the server's."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stoker.client.connection import ON_SERVER
from stoker.spec.data import DataSpec
from stoker.spec.model import BUNDLE_SUFFIX, RUN_PREFIX, WEIGHT_WORDS
from stoker.spec.text import SPEC_SUFFIXES, Choices, apply_overrides, read_spec_file

_UPWARDS = re.compile(r"""(?<![\w./])\.\./[^\s'"=,:;|&<>()\[\]{}*]+""")
DATA_KEYS = {"data", *(f"data.{key}" for key in DataSpec.PATH_KEYS)}


@dataclass(frozen=True)
class LocalSpec:
    values: dict[str, Any]
    # The folder to copy. None for a run that has no code.
    code_root: Path | None
    # Of the spec's file, if it has one.
    text: str


def _is_spec_file(word: str) -> bool:
    return word.lower().endswith(SPEC_SUFFIXES) and not Path(word).is_dir()


def read_spec(source: str | Path | Mapping[str, Any] | None, overrides: Mapping[str, Any]) -> LocalSpec:
    """`source` is a spec, a spec file, `file.py:Class`, or images. Paths in a file are relative to that file."""
    here = base = Path.cwd()
    text = ""
    if source is None or isinstance(source, Mapping):
        values = dict(source or {})
    elif _is_spec_file(str(source)):
        path = Path(source).expanduser()
        values, base = read_spec_file(path), path.resolve().parent
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    else:
        values = {"trial" if ".py:" in str(source) or str(source).endswith(".py") else "data": str(source)}
    typed = {key: absolute_paths(key, value, here) for key, value in overrides.items()}
    values = apply_overrides(absolute_paths("", values, base), typed)
    if "command" in overrides or "trial" in overrides:
        base = here
    files = _code_files(values)
    if not (files or values.get("command") or values.get("trial")):
        return LocalSpec(values, None, text)
    if not all(file.is_relative_to(base) for file in files):
        base = Path(os.path.commonpath([file.parent for file in files]))
    # What was typed in one folder is read by a program that starts in another.
    moved = {key: _seen_from(base, key, value) for key, value in overrides.items() if key.split(".")[0] == "params"}
    return LocalSpec(_within(base, apply_overrides(values, moved) if base != here else values), base, text)


def paths_above(root: Path, values: Mapping[str, Any]) -> list[Path]:
    """What a spec's command lines and params name by `../`, if it exists and is no folder of `root`'s."""
    paths: set[Path] = set()

    def note(key: str, text: str) -> str:
        if key.split(".")[0] in ("command", "setup", "params", "env"):
            paths.update(Path(_absolute(found, root)) for found in _UPWARDS.findall(text))
            # A path with a space in it is a whole word.
            with suppress(ValueError):
                words = (word.rpartition("=")[2] for word in (text, *shlex.split(text)))
                paths.update(Path(_absolute(word, root)) for word in words if word.startswith("../"))
        return text

    map_text("", values, note)
    outside = {path for path in paths if not (root.is_relative_to(path) or path.is_relative_to(root))}
    found = set(filter(os.path.exists, outside))
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _seen_from(root: Path, key: str, value: Any) -> Any:
    def convert(key: str, text: str) -> str:
        is_path = text.startswith(("./", "../")) or ("/" in text and text[0] != "/" and os.path.lexists(text))
        return os.path.relpath(text, root) if is_path else text

    return map_text(key, value, convert)


def absolute_paths(key: str, value: Any, base: Path) -> Any:
    if key == "share" and isinstance(value, Choices):
        value = value.values

    def convert(key: str, text: str) -> Any:
        if key == "parallel.config":
            return read_spec_file(Path(_absolute(text, base)))
        if text.startswith(ON_SERVER):
            return text
        if _is_code(key, text):
            file, _, name = text.rpartition(":")
            return f"{_absolute(file, base)}:{name}"
        if key in ("data", "data.path"):
            # What is neither there nor written like a path is a dataset's name.
            is_path = os.path.lexists(_absolute(text, base)) or "/" in text or text.startswith((".", "~"))
            return _absolute(text, base) if is_path and text and not text.startswith("s3://") else text
        is_file = (key in DATA_KEYS and not text.startswith("s3://")) or (key == "python" and "/" in text)
        if key == "share" and text:
            # The project is known by its real path, whichever way to it was typed.
            path = Path(_absolute(text, base))
            return str(path if path.is_relative_to(base) else path.parent.resolve() / path.name)
        return _absolute(text, base) if is_file or is_weights(key, text) or is_model_folder(key, text, base) else text

    return map_text(key, value, convert)


def is_weights(key: str, text: str) -> bool:
    if key == "model.weights":
        return text not in WEIGHT_WORDS and not text.startswith(RUN_PREFIX)
    return key in ("model", "model.name") and text.endswith(BUNDLE_SUFFIX)


def is_model_folder(key: str, text: str, base: Path = Path()) -> bool:
    """A name on the hub has a slash too, so this is what is written like a path or holds a model."""
    if key not in ("model", "model.name") or is_weights(key, text) or ".py:" in text:
        return False
    is_path = text.removeprefix(ON_SERVER).startswith(("/", "./", "../", "~"))
    return is_path or os.path.lexists(base / text / "config.json")


def _absolute(text: str, base: Path) -> str:
    # Links stay as they are: a virtual environment's python is one.
    return os.path.normpath(base / Path(text).expanduser())


def _is_code(key: str, text: str) -> bool:
    return key in ("trial", "model", "model.name") and ".py:" in text


def _code_files(values: Mapping[str, Any]) -> list[Path]:
    files = []

    def note(key: str, text: str) -> str:
        if _is_code(key, text):
            files.append(Path(text.rpartition(":")[0]))
        return text

    map_text("", values, note)
    return files


def _within(root: Path, values: Any) -> Any:
    """The run works in a copy of `root`, so its code is named relative to that."""

    def argument(word: str) -> str:
        if word.endswith((".py", ".sh")) and Path(word).is_absolute() and Path(word).is_relative_to(root):
            return f"./{Path(word).relative_to(root)}"
        return word

    def convert(key: str, text: str) -> str:
        if _is_code(key, text):
            return str(Path(text).relative_to(root))
        if key in ("command", "setup"):
            try:
                words = shlex.split(text)
            except ValueError:
                return text
            return text if (moved := list(map(argument, words))) == words else shlex.join(moved)
        return text

    return map_text("", values, convert)


def map_text(key: str, value: Any, convert: Callable[[str, str], Any]) -> Any:
    """Apply `convert(dotted key, text)` to all text in a spec, in a sweep's choices too."""
    key = key.removeprefix("search.space.")
    if isinstance(value, Mapping):
        return {name: map_text(f"{key}.{name}" if key else str(name), item, convert) for name, item in value.items()}
    if isinstance(value, Choices):
        return Choices(map_text(key, value.values, convert))
    if isinstance(value, list | tuple) and key in ("command", "setup"):
        value = shlex.join(map(str, value))
    if isinstance(value, list | tuple):
        return [map_text(key, item, convert) for item in value]
    return convert(key, os.fspath(value)) if isinstance(value, str | Path) else value
