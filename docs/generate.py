"""`make docs`: writes the references of the spec, the commands and the settings from the code."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from stoker.cli.main import app
from stoker.spec.base import Section
from stoker.spec.config import Config
from stoker.spec.optimizer import DEFAULTS
from stoker.spec.run import Spec

HERE = Path(__file__).parent
MARK = "<!-- From here on, `make docs` writes this page. -->\n"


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


def pages() -> dict[Path, str]:
    generated = {HERE / "spec.md": spec_reference(), HERE / "commands.md": command_reference()}
    generated[HERE / "server.md"] = iter(["", "| Key | Meaning |", "|---|---|", *key_rows(Config)])
    return {
        path: path.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n" for path, lines in generated.items()
    }


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content)
