"""Whether a swept param can reach the program. The code is parsed, never run."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stoker.spec.base import SpecError
from stoker.spec.command import arguments
from stoker.spec.run import Spec


def require_received(spec: Spec, name: str, code: Path) -> None:
    if any(f"{{{name}}}" in (line or "") for line in (spec.command, spec.setup)):
        return
    words = arguments(spec.command, {}) if spec.command else [(spec.trial or "").rpartition(":")[0]]
    trees = list(_program(words, code))
    if any(_may_read(tree, name) for tree in trees):
        return
    # The reading may happen in installed code: a module run with -m, or a trial's base class.
    if ("-m" in words and not trees) or (spec.trial and not any(map(_subclasses_trial, trees))):
        return
    reads = f"self.params[{name!r}]" if spec.trial else f"run.params[{name!r}], or put {{{name}}} in the command"
    raise SpecError.at(
        f"search.space.params.{name}", f"would have no effect, since the code never receives it. Read {reads}."
    )


def _program(words: list[str], code: Path) -> Iterator[ast.AST]:
    """The Python that a command line names, and the copied files that this may import."""
    unread = set(code.rglob("*.py"))
    named = [code / word for word in words if word.endswith(".py") and (code / word).is_file()]
    inline = [words[at + 1].encode() for at, word in enumerate(words[:-1]) if word == "-c" and "python" in words[0]]
    sources = inline + [path.read_bytes() for path in named or ([] if inline else unread)]
    while sources:
        with suppress(SyntaxError, ValueError, RecursionError):
            yield (tree := ast.parse(sources.pop()))
            imported = {part for node in ast.walk(tree) for part in _imported(node)}
            found = {path for path in unread if imported & {path.stem, *path.relative_to(code).parts[:-1]}}
            unread -= found
            sources += [path.read_bytes() for path in found]


def _imported(node: ast.AST) -> list[str]:
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    return ".".join([getattr(node, "module", None) or "", *(alias.name for alias in node.names)]).split(".")


def _may_read(tree: ast.AST, name: str) -> bool:
    """True unless every use of `.params` picks another name out of it."""
    uses, keys = 0, []
    for node in ast.walk(tree):
        uses += _is_params(node)
        if isinstance(node, ast.Subscript) and _is_params(node.value):
            keys.append(node.slice)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and _is_params(node.func.value):
            keys += node.args[:1] if node.func.attr == "get" else []
    return uses > sum(isinstance(key, ast.Constant) and key.value != name for key in keys)


def _is_params(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "params"


def _subclasses_trial(tree: ast.AST) -> bool:
    classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    return any(ast.unparse(base) in ("Trial", "stoker.Trial") for each in classes for base in each.bases)
