"""Specs as people type them: YAML files and dotted overrides."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from stoker.runtime.errors import StokerError
from stoker.spec.base import SpecError, require_within_limits
from stoker.spec.limits import MAX_SPEC_BYTES, MAX_SPEC_VALUES
from stoker.spec.run import Spec

SPEC_SUFFIXES = (".yaml", ".yml", ".json")
_TAKEN_AS_TYPED = {
    "name",
    "project",
    "command",
    "setup",
    "python",
    "trial",
    "after",
    "resume_args",
    "checkpoints",
    "data.path",
    "data.encoding",
    "data.group",
    "data.label_column",
    "data.text_column",
}
# Each of these replaces the others.
LENGTHS = {"epochs", "steps", "budget"}
# The key that a section's short form sets, as `optimizer=sgd` sets `optimizer.name`.
SHORT_FOR = {
    "data": "path",
    "model": "name",
    "optimizer": "name",
    "schedule": "name",
    "parallel": "strategy",
    "best": "metric",
}
_SPACE = "search.space."
_TAKE_A_LIST = {
    "resources.gpus",
    "schedule.at",
    "optimizer.betas",
    "data.channel",
    "data.intensity",
    "data.ignore",
    "model.weights",
}
# As in 0,01, 1,024 or 2,5e-4. Hardly any list of numbers is typed so.
_COMMA_IN_A_NUMBER = re.compile(r"(?<![\w.])(0|[1-9]\d*),0\d|^[1-9],\d+[eE]-\d+$")
# For each param, how its values were typed, by their JSON: `{"0.001": "1e-3"}`.
Spellings = dict[str, dict[str, str]]
# YAML would take it for the start of a comment.
_BARE_COLOUR = re.compile(r"""(?<![\w'"])#[0-9a-fA-F]{6}\b""")


class _DatesStayText(SafeConstructor):
    """`name: 2026-01-31` is a name, and params hold only what JSON can."""


_DatesStayText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _Quoting(SafeRepresenter):
    """ruamel would write `{a: :b}`, which it cannot read."""


_Quoting.add_representer(
    str, lambda self, text: self.represent_scalar("tag:yaml.org,2002:str", text, '"' if text[:1] in ":?" else None)
)


def _named_nodes(node: Node, key: str = "") -> Iterator[tuple[str, Node]]:
    """Each value under its dotted key. A sweep's choices count as values of the key that they are for."""
    if key.startswith(_SPACE) and isinstance(node, SequenceNode):
        for choice in node.value:
            yield from _named_nodes(choice, key.removeprefix(_SPACE))
        return
    yield key, node
    for name, inner in node.value if isinstance(node, MappingNode) else ():
        if isinstance(name, ScalarNode):
            yield from _named_nodes(inner, f"{key}.{name.value}" if key else name.value)


def _keep_words_as_typed(spec: Node) -> None:
    """In `command: [train, 1e-3, 007, {lr}]` and in `env`, YAML's numbers and mappings would be respelled."""

    def word(node: Node) -> Node:
        is_placeholder = isinstance(node, MappingNode) and len(node.value) == 1 and node.value[0][1].value == ""
        text = f"{{{node.value[0][0].value}}}" if is_placeholder else node.value
        return (
            ScalarNode("tag:yaml.org,2002:str", text, node.start_mark, node.end_mark) if isinstance(text, str) else node
        )

    for key, node in list(_named_nodes(spec)):
        if key in ("command", "setup", "resume_args", "tags") and isinstance(node, SequenceNode):
            node.value = list(map(word, node.value))
        elif key == "env" and isinstance(node, MappingNode):
            node.value = [(name, word(value)) for name, value in node.value]
        elif key.startswith("env.") and isinstance(node, ScalarNode) and not node.anchor:
            node.tag = "tag:yaml.org,2002:str"


class _Measuring(Composer):
    """A few lines of aliases can stand for billions of values, so the limits are held before any value is built."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._values = self._characters = self._level = 0
        self._sizes: dict[int, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        values, characters = self._values, self._characters
        is_alias = self.parser.check_event(AliasEvent)
        self._level += 1
        require_within_limits(values, characters, self._level)
        node = super().compose_node(parent, index)
        self._level -= 1
        if not self._level:
            _keep_words_as_typed(node)
        if is_alias:
            # One that is not whole yet holds itself.
            more = self._sizes.get(id(node), (MAX_SPEC_VALUES, 0))
        else:
            more = 1, len(node.value) if isinstance(node, ScalarNode) else 0
        self._values, self._characters = self._values + more[0], self._characters + more[1]
        self._sizes.setdefault(id(node), (self._values - values, self._characters - characters))
        require_within_limits(self._values, self._characters, self._level)
        return node


@dataclass(frozen=True)
class Choices:
    """The values of a comma list in an override."""

    values: list[Any]


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.Composer, yaml.Representer = _DatesStayText, _Measuring, _Quoting
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def to_yaml(values: Mapping[str, Any]) -> str:
    text, yaml = io.StringIO(), _yaml()
    # Only the innermost collections go on one line, and never the whole file.
    is_nested = any(isinstance(each, dict | list) for each in values.values())
    yaml.representer.default_flow_style = None if is_nested else False
    yaml.dump(dict(values), text)
    return text.getvalue()


def read_spec_file(path: Path, *, may_be_empty: bool = False) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_SPEC_BYTES:
            raise StokerError(
                f"{path} is larger than {MAX_SPEC_BYTES >> 20} MB, the limit for a spec. "
                "Keep bulky values in a file of their own."
            )
        return parse_spec_text(path.read_bytes(), path, may_be_empty=may_be_empty)
    except OSError as error:
        raise StokerError(f"Cannot read the spec {path}: {error.strerror}. Check the path.") from None


def parse_spec_text(text: str | bytes, path: Path | str, *, may_be_empty: bool = False) -> dict[str, Any]:
    """`path` is what messages call the text."""
    written = text if isinstance(text, str) else text.decode(errors="replace")
    if lost := re.search(rf"(?m)^[ \t]*ignore:[ \t]*(?:\[|\n\s*- )?({_BARE_COLOUR.pattern})", written):
        raise StokerError(f"{path}: YAML takes {lost[1]} for a comment. Put it in quotes, as in ignore: ['{lost[1]}'].")
    try:
        values = _yaml().load(text)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise StokerError(f"{where} is not valid YAML: {problem}. Save it as UTF-8, indented with spaces.") from None
    if values is None and may_be_empty:
        return {}
    if not isinstance(values, dict):
        raise StokerError(f"{path} should hold keys with values, such as `data: ./flowers`, but holds {values!r:.60}.")
    return values


def spellings(spec_text: str = "", overrides: Iterable[str] = ()) -> Spellings:
    found: Spellings = {}
    sources = [("", spec_text)]
    for key, _, text in (word.partition("=") for word in overrides):
        if not text:
            found[key] = {"null": ""}
        # As a list of choices, be they one or many.
        is_listed = key.startswith(_SPACE) and text.startswith("[")
        sources.append((_SPACE + key.removeprefix(_SPACE), text if is_listed else f"[{text}]"))
    for top, source in sources:
        with suppress(YAMLError, ValueError, TypeError):
            for key, node in _named_nodes(root, top) if (root := _yaml().compose(source)) else ():
                typed = source[node.start_mark.index : node.end_mark.index]
                # Not a block, an anchor or a tag.
                is_one_word = not re.search(r"\n|^- |^[&!*]|^[^{\[]*: ", typed)
                if (
                    key.partition(".")[0] in ("params", "seed")
                    and is_one_word
                    and not isinstance(value := _yaml().load(typed), str)
                ):
                    found.setdefault(key, {})[json.dumps(value)] = typed
    return found


def respelled(spec_text: str, spelled: Spellings) -> str:
    """What `to_yaml` wrote, with its numbers as they were typed."""
    for key, node in reversed(list(_named_nodes(_yaml().compose(spec_text))) if spelled else []):
        if isinstance(node, ScalarNode) and not node.style and (typed := spelled.get(key, {}).get(node.value)):
            spec_text = spec_text[: node.start_mark.index] + typed + spec_text[node.end_mark.index :]
    return spec_text


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """`["optimizer.lr=0.1"]` becomes `{"optimizer.lr": 0.1}`."""
    overrides = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not all(key.split(".")):
            raise StokerError(f"Expected a setting as key=value, such as epochs=5, but found {word!r}.")
        overrides[key] = parse_value(key, text)
    return overrides


def parse_choices(words: Iterable[str]) -> dict[str, list[Any]]:
    """For each key, the values of its comma list, or its one value."""
    return {key: each.values if isinstance(each, Choices) else [each] for key, each in parse_overrides(words).items()}


def parse_data_options(words: Iterable[str]) -> dict[str, Any]:
    """The settings of `data add`: a name, and keys of `data` with or without that prefix."""
    prefixed = (word if word.startswith(("name=", "data.")) or "=" not in word else f"data.{word}" for word in words)
    options = {key.removeprefix("data."): value for key, value in parse_overrides(prefixed).items()}
    for key, value in options.items():
        if isinstance(value, Choices):
            raise SpecError.at(key, f"expected one value, but found {value.values}.")
    return options


def decimal_comma(key: str, text: str) -> SpecError:
    """For a comma that may have been meant as part of a number."""
    advice = "Write one number with no comma, as in 0.01 or 1024, or several with a space after each comma."
    return SpecError.at(key, f"{text!r:.80} would be several values. {advice}")


def parse_value(key: str, text: str) -> Any:
    """The value of one override, or `Choices`."""
    is_word_list = key in ("tags", "resume_args") and text.startswith("[")
    if not is_word_list and (key in _TAKEN_AS_TYPED or key == "tags" or key.startswith(("env.", "metrics."))):
        return text
    quoted = _BARE_COLOUR.sub(r'"\g<0>"', text) if key == "data.ignore" else text
    try:
        if is_word_list:
            # Under its key, where words stay as typed.
            return _yaml().load(f"{key}: {text}")[key]
        is_comma_list = "," in text and len(values := _yaml().load(f"[{quoted}]")) > 1
        value = Choices(values) if is_comma_list else _yaml().load(quoted)
    except (YAMLError, ValueError, TypeError):
        raise SpecError.at(key, f"cannot read the value {text!r}. To mean it as text, put it in quotes.") from None
    if is_comma_list and _COMMA_IN_A_NUMBER.search(text):
        raise decimal_comma(key, text)
    if is_comma_list and key.startswith("search.space."):
        return value.values
    if is_comma_list and key in _TAKE_A_LIST:
        raise SpecError.at(key, f"takes a list, so write it as {key}=[{text}].")
    # YAML would drop a comment and read "a: b" as a mapping; on a command line both are plain text.
    is_plain_text = text[:1] not in "[{'\"" and ("#" in text or isinstance(value, dict))
    return text if is_plain_text else value


def apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Their order does not matter: a mapping replaces a section, keys are set in it, and a short form only names it."""
    result = deepcopy(dict(values))
    short = {key: value for key, value in overrides.items() if key in SHORT_FOR and _is_words(value)}
    for dotted in sorted((key for key in overrides if key not in short), key=lambda key: key.count(".")):
        for other in LENGTHS - overrides.keys() if dotted in LENGTHS else ():
            result.pop(other, None)
        _set(result, dotted, deepcopy(overrides[dotted]))
    for key, value in short.items():
        section = result[key] if isinstance(result.get(key), dict) else {}
        if key == "best" and "best.goal" not in overrides and section.get("metric") != value:
            # It was the other metric's.
            section.pop("goal", None)
        result[key] = {**section, SHORT_FOR[key]: value} if section.keys() - {SHORT_FOR[key]} else value
    return result


def _is_words(value: Any) -> bool:
    return all(isinstance(each, str) for each in (value.values if isinstance(value, Choices) else [value]))


def _set(values: dict[str, Any], dotted: str, value: Any) -> None:
    # The keys of a search's space are themselves dotted.
    *parents, leaf = dotted.split(".", 2 if dotted.startswith("search.space.") else -1)
    node = values
    for key in parents:
        child = node.get(key)
        if node is values and isinstance(child, str) and (section := Spec.section(key)):
            child = {SHORT_FOR[key]: child} if key in SHORT_FOR else section.expand(child)
        if not isinstance(child, dict | None):
            raise SpecError.at(dotted, f"{key} is {child!r}, which has no keys of its own.")
        node[key] = child or {}
        node = node[key]
    node[leaf] = value
