"""A command line, turned into arguments with no shell."""

import json
import re
import shlex
import signal
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from stoker.runtime.errors import StokerError
from stoker.runtime.params import PLACEHOLDER
from stoker.spec.base import KeyProblem
from stoker.spec.extra_arguments import CHECKPOINT, RESUME_ARGS, with_resume_args

_SHELL_OPERATORS = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"}


def _check(value: Any) -> Any:
    if isinstance(value, list):
        return _check(shlex.join(map(str, value)))
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"expected a command line, but found {value!r}")
    try:
        words = shlex.split(value)
    except ValueError:
        raise ValueError(f"a quote is left open in {value!r}") from None
    if not words:
        raise ValueError("expected a command line, but it is empty")
    for operator in _SHELL_OPERATORS.intersection(words, value.split()):
        raise ValueError(
            f"no shell runs this line, so {operator!r} would be an argument. Use: bash -c {shlex.quote(value)}"
        )
    if re.match(r"\w+=", words[0]):
        raise ValueError(f"no shell runs this line, so {words[0]!r} sets nothing. Put the variable under env")
    return value


def _check_arguments(value: Any) -> Any:
    line = shlex.join(map(str, value)) if isinstance(value, list) else value
    if not isinstance(line, str) or not line.strip():
        raise ValueError(f"expected arguments, such as --resume, but found {value!r}")
    # The first may be a setting, as in Hydra's `ckpt_path=last.ckpt`.
    _check(f"program {line}")
    return line


def _as_signal(value: Any) -> Any:
    names = {each.value: each.name for each in signal.Signals}
    text = str(value).upper()
    return names.get(int(text), value) if text.isdecimal() else f"SIG{text.removeprefix('SIG')}"


def one_place(value: Any) -> Any:
    if isinstance(value, list) and len(value) != 1:
        raise ValueError(f"expected one file, folder or pattern, but found {value}. Name the folder that holds them")
    return value[0] if isinstance(value, list) else value


CommandLine = Annotated[str, BeforeValidator(_check)]
Arguments = Annotated[str, BeforeValidator(_check_arguments)]
StopSignal = Annotated[
    Literal["SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGXCPU", "SIGURG"],
    BeforeValidator(_as_signal),
]


def arguments(line: str, texts: Mapping[str, str]) -> list[str]:
    """Split first and fill after, so that a placeholder's text is always part of one argument."""
    return [filled_in(word, texts) for word in shlex.split(line)]


def filled_in(text: str, texts: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: texts.get(match[1], match[0]), text)


def require_resumable(command: str, resume_args: str | None, checkpoints: str | None) -> None:
    if RESUME_ARGS in command and not resume_args:
        raise KeyProblem("resume_args", f"the command has a place for them, {RESUME_ARGS}, but none are given")
    if CHECKPOINT in (resume_args or "") and not checkpoints:
        raise KeyProblem(
            "checkpoints", f"{CHECKPOINT} is the newest of these. Say where it saves, as in checkpoints=out"
        )
    try:
        with_resume_args(shlex.split(command), shlex.split(resume_args or ""))
    except StokerError as error:
        raise KeyProblem("resume_args", str(error)) from None


def placeholder_texts(spec: Mapping[str, Any], spellings: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """What each placeholder of a spec's lines stands for. A value is spelled as it was typed, where that is known."""

    def texts(key: str, value: Any) -> Iterator[tuple[str, str]]:
        plain = json.dumps(value)
        yield key, value if isinstance(value, str) else spellings.get(key, {}).get(plain, plain)
        for name, inner in value.items() if isinstance(value, dict) else ():
            yield from texts(f"{key}.{name}", inner)

    found = dict(
        pair for key in ("seed", "resources", "parallel", "params") if key in spec for pair in texts(key, spec[key])
    )
    dotted = {key: text for key, text in found.items() if "." in key or key == "seed"}
    return dotted | {key.removeprefix("params."): text for key, text in dotted.items() if key.startswith("params.")}
