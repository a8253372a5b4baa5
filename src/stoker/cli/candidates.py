"""What may come next on a command line. It goes by arguments' metavars, so a new command completes by itself."""

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

import click

from stoker.client.glance import runs_and_sweeps

# Each word, with what it means.
Found = dict[str, str]

_SPACE = "search.space."
_LABEL_OPTIONS = {"--project": "project", "--tag": "tags", "--untag": "tags"}


def candidates(root: click.Command, before: Sequence[str], typed: str) -> Found | None:
    """None where files are meant. Some of those found may not begin with `typed`."""
    command, option = root, None
    path: list[str] = []
    words: list[str] = []
    for word in before:
        if word == "--":
            return None
        if option:
            option = None
        elif word.startswith("-"):
            option = next((each for each in _options(command) if word in each.opts and not each.is_flag), None)
        elif isinstance(command, click.Group) and word in command.commands:
            command, path = command.commands[word], [*path, word]
        else:
            words.append(word)
    if option and option.opts[0] in _LABEL_OPTIONS:
        return _labels(_LABEL_OPTIONS[option.opts[0]], typed)
    if option:
        return _choices(option) or (_keys(path, "", end="") if option.metavar == "KEY" else None)
    if typed.startswith("-"):
        return {name: each.help or "" for each in _options(command) for name in each.opts if name.startswith("--")}
    if isinstance(command, click.Group):
        return {name: each.get_short_help_str(70) for name, each in command.commands.items()}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    if not arguments or (len(words) >= len(arguments) and arguments[-1].nargs == 1):
        return {}
    argument = arguments[min(len(words), len(arguments) - 1)]
    usage = argument.metavar or argument.human_readable_name
    if "KEY=" in usage:
        is_source = usage.startswith("SOURCE") and not words and next(glob.iglob(f"{glob.escape(typed)}*"), None)  # noqa: PTH207
        is_command = "COMMAND" in usage and any("=" not in word for word in words)
        return None if is_source or is_command else _begun(_settings(path, typed), typed)
    return _begun(_runs(typed), typed) if re.search(r"\b(RUN|SWEEP)\b", usage) else _choices(argument) or None


def _options(command: click.Command) -> list[click.Option]:
    options = command.get_params(click.Context(command))
    return [each for each in options if isinstance(each, click.Option) and not each.hidden]


def _choices(parameter: click.Parameter) -> Found:
    return dict.fromkeys(map(str, parameter.type.choices), "") if isinstance(parameter.type, click.Choice) else {}


def _begun(found: Found, typed: str) -> Found | None:
    return found if any(word.startswith(typed) for word in found) else None


def _runs(typed: str) -> Found:
    """A name that several runs have means none of them, so those go by their ids."""
    listed = runs_and_sweeps(typed)
    uses, found = Counter(each["name"] for each in listed), {}
    for each in listed:
        if has_name := uses[each["name"]] == 1:
            found[each["name"]] = each["state"]
        if not has_name or (typed and not each["name"].startswith(typed)):
            found[each["id"]] = f"{each['name']}, {each['state']}" if each["name"].isprintable() else each["state"]
    return found


def _labels(key: str, typed: str) -> Found:
    """The projects or the tags that are in use."""
    used = (each["tags"] if key == "tags" else [each["project"]] for each in runs_and_sweeps(typed))
    return {label: "" for labels in used for label in labels if label}


def _settings(path: list[str], typed: str) -> Found:
    key, equals, value = typed.partition("=")
    if not equals:
        return _keys(path, typed)
    if key == "after" or (key == "model" and value.startswith("run:")):
        start = "after=" if key == "after" else "model=run:"
        return {start + word: meaning for word, meaning in _runs(typed.removeprefix(start)).items()}
    # A sweep's comma list goes on after its last comma.
    start = typed[: max(typed.rfind(","), len(key)) + 1]
    if key in ("project", "tags"):
        return {start + each: "" for each in _labels(key, typed.removeprefix(start))}
    return dict.fromkeys((start + each for each in _values(_types(path).get(key.removeprefix(_SPACE)))), "")


def _keys(path: list[str], typed: str, end: str = "=") -> Found:
    """A section shows as `optimizer.` until nothing else is left, which keeps the first list short."""
    prefix = _SPACE if typed.startswith(_SPACE) else ""
    keys = [prefix + key for key in _types(path) if (prefix + key).startswith(typed)]
    tops = {key.partition(".")[0] for key in keys}
    if end and len(tops) > 1:
        return dict.fromkeys(
            (f"{top}." if any(key.startswith(f"{top}.") for key in keys) else top + end for top in sorted(tops)), ""
        )
    return dict.fromkeys((key + end for key in keys), "")


def _types(path: list[str]) -> dict[str, Any]:
    """The type of each dotted key that the command takes."""
    from stoker.spec.config import Config
    from stoker.spec.limits import SHELL_KEYS
    from stoker.spec.run import Spec
    from stoker.spec.text import SHORT_FOR

    own = Config if path == ["config"] else Spec.section("data") if path[0] in ("data", "evaluate") else None
    if own:
        return {key: field.annotation for key, field in own.model_fields.items()}
    types: dict[str, Any] = {}
    for key, field in Spec.model_fields.items():
        if (path == ["shell"] and key not in SHELL_KEYS) or (path == ["run"] and not Spec.takes("command", key)):
            continue
        if section := Spec.section(key):
            types |= {f"{key}.{name}": inner.annotation for name, inner in section.model_fields.items()}
            if key in SHORT_FOR:
                types[key] = types[f"{key}.{SHORT_FOR[key]}"]
        else:
            types[key] = field.annotation
    return types


def _values(kind: Any) -> Iterator[str]:
    if kind is bool:
        yield from ("true", "false")
    for each in get_args(kind):
        yield from [str(each)] if get_origin(kind) is Literal else _values(each)
