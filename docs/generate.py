"""`make docs`: writes the references of the spec, the commands, the settings and Python from the code."""

import doctest
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import griffe

from stoker.cli.main import app
from stoker.spec.base import Section
from stoker.spec.config import Config
from stoker.spec.optimizer import DEFAULTS
from stoker.spec.run import Spec

HERE = Path(__file__).parent
MARK = "<!-- From here on, `make docs` writes this page. -->\n"
# A docstring with this line is for Stoker's own use, as in Sphinx.
PRIVATE = ":meta private:"
SECTIONS = {
    "Your loop": ["init", "Run"],
    "Stoker's loop": ["Trial", "Callback", "fit", "Fitted"],
    "The server": ["Client"],
    "Errors": ["StokerError", "NotFoundError", "ConflictError", "ForbiddenError"],
    "Hardware": ["hardware.Monitor", "hardware.Window"],
    "Datasets": [
        "datasets.packed.PackedDataset",
        "datasets.packed.Split",
        "datasets.dense.packed.DenseDataset",
        "datasets.dense.packed.DenseSplit",
        "prepare_image",
        "prepare_tiles",
    ],
    "Ignite": ["integrations.ignite.setup_common_training_handlers", "integrations.ignite.GpuInfo"],
    "Lightning": ["integrations.lightning.StokerCallback", "integrations.lightning.StokerLogger"],
    "Keras": ["integrations.keras.StokerCallback"],
    "Transformers": ["integrations.transformers.attach"],
    "Avalanche": [f"integrations.avalanche.{name}" for name in ("resumable", "StokerLogger", "gpu_usage_metrics")],
    "Estimator": ["integrations.estimator.StokerHook"],
}


def key_rows(section: type[Section], prefix: str = "") -> Iterator[str]:
    texts = section.descriptions()
    for name, field in section.model_fields.items():
        options = [
            value for kind in get_args(field.annotation) if get_origin(kind) is Literal for value in get_args(kind)
        ]
        text = texts.get(name, "")
        if not all(str(value) in text for value in options):
            text += f" One of {', '.join(f'`{value}`' for value in options)}."
        yield f"| `{prefix}{name}` | {text} |"
        if not prefix and (inner := Spec.section(name)):
            yield from key_rows(inner, f"{name}.")


def spec_reference() -> Iterator[str]:
    yield from ("", "## Optimizers", "", "| `optimizer.name` | Its keys, with their defaults |", "|---|---|")
    for name, defaults in DEFAULTS.items():
        yield f"| `{name}` | {', '.join(f'{key} {value}' for key, value in defaults.items())} |"
    yield from ("", "## Keys", "", "| Key | Meaning |", "|---|---|", *key_rows(Spec))


def command_rows(command: Any, words: str) -> Iterator[str]:
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_rows(inner, f"{words} {name}".strip())
    if not hasattr(command, "commands"):
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = [
            each.metavar or (each.name.upper() if each.required else f"[{each.name.upper()}]") for each in arguments
        ]
        options = [
            each for each in command.params if each not in arguments and not each.hidden and each.opts != ["--json"]
        ]
        text = [" ".join(command.help.split()), *(f"`{each.opts[0]}`: {each.help}" for each in options)]
        yield "| `{}` | {} |".format(
            *(cell.replace("|", "\\|") for cell in (" ".join([words, *usage]), "<br>".join(text)))
        )


def command_reference() -> Iterator[str]:
    yield from ("", "| `stoker` | Does |", "|---|---|", *command_rows(app, ""))


@cache
def package() -> griffe.Module:
    """The source is read and not imported, so that no framework is needed."""
    return griffe.load("stoker", search_paths=[HERE.parent / "src"], docstring_parser="google", allow_inspection=False)


def find(name: str) -> griffe.Object:
    found = package()[name]
    return found.final_target if found.is_alias else found


def members(owner: griffe.Object) -> Iterator[griffe.Object]:
    """The public methods and properties of a class, its bases' first. A framework's hooks are the framework's."""
    if not owner.is_class:
        return
    has_hooks = owner.path.startswith("stoker.integrations.")
    for each in _in_reading_order(owner):
        for name, member in each.members.items():
            is_method = member.is_function or "property" in member.labels
            if is_method and name[0] != "_" and not _is_private(member) and (member.docstring or not has_hooks):
                yield member


def parameters(described: griffe.Object) -> list[griffe.Parameter]:
    """Those that a caller gives. Stoker makes the objects of a class whose docstring has no `Args`."""
    if described.is_class and "Args:" not in described.docstring.value:
        return []
    return [each for each in getattr(described, "parameters", ()) if each.name != "self"]


def python_reference() -> Iterator[str]:
    for title, names in SECTIONS.items():
        yield from ("", f"## {title}")
        for name in names:
            described = find(name)
            yield from ("", f"### `stoker.{name}`")
            if called := _call(described):
                yield from ("", f"`{described.name}{called}`")
            yield from _docstring(described)
            for member in members(described):
                yield from ("", f"#### `{described.name}.{member.name}{_call(member)}`", *_docstring(member))


def _in_reading_order(owner: griffe.Class) -> list[griffe.Class]:
    """Each base before what builds on it, but the one that all share comes last."""
    order: dict[str, griffe.Class] = {}
    for base in owner.resolved_bases:
        order |= {each.path: each for each in reversed([base, *base.mro()][:-1])}
    return [each for each in (owner, *order.values(), *owner.mro()[-1:]) if not _is_private(each)]


def _is_private(described: griffe.Object) -> bool:
    return bool(described.docstring) and PRIVATE in described.docstring.value


def _call(described: griffe.Object) -> str:
    listed = parameters(described)
    return f"({', '.join(_signature(listed))})" if listed or described.is_function else ""


def _docstring(described: griffe.Object) -> Iterator[str]:
    was_list = False
    for section in described.docstring.parse(warnings=False, returns_named_value=False, returns_multiple_items=False):
        lines = list(_section(section))
        is_list = lines[0].startswith("- ")
        yield from lines if is_list and was_list else ["", *lines]
        was_list = is_list


def _signature(listed: list[griffe.Parameter]) -> Iterator[str]:
    kinds = [each.kind.name for each in listed]
    for place, (each, kind) in enumerate(zip(listed, kinds, strict=True)):
        if kind == "keyword_only" and not {"keyword_only", "var_positional"} & set(kinds[:place]):
            yield "*"
        stars = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
        yield stars + each.name + ("" if stars or each.default is None else f"={each.default}")
        if kind == "positional_only" and kind not in kinds[place + 1 :]:
            yield "/"


def _section(section: griffe.DocstringSection) -> Iterator[str]:
    match section.kind.value:
        case "text":
            yield section.value
        case "parameters":
            yield from (f"- `{each.name}`: {_line(each.description)}" for each in section.value)
        case "attributes":
            yield from ("| Attribute | Meaning |", "|---|---|")
            yield from (f"| `{each.name}` | {_line(each.description)} |" for each in section.value)
        case "returns" | "yields" as kind:
            yield f"- **{kind.title()}:** {_line(section.value[0].description)}"
        case "raises":
            yield from (f"- **Raises `{each.annotation}`:** {_line(each.description)}" for each in section.value)
        case "admonition":
            statements = doctest.DocTestParser().get_examples(section.value.description)
            yield f"```python\n{''.join(each.source for each in statements)}```"
        case kind:
            raise ValueError(f"The reference cannot show a section of the kind {kind}.")


def _line(text: str) -> str:
    return " ".join(text.split())


def pages() -> dict[Path, str]:
    generated = {HERE / "spec.md": spec_reference(), HERE / "commands.md": command_reference()}
    generated[HERE / "python.md"] = python_reference()
    generated[HERE / "server.md"] = iter(["", "| Key | Meaning |", "|---|---|", *key_rows(Config)])
    return {
        path: path.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n" for path, lines in generated.items()
    }


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content)
