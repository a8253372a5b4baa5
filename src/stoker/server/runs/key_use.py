"""Whether a key that the user set can reach the program. The code is parsed, never run."""

import ast
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from stoker.runtime import syntax
from stoker.runtime.errors import did_you_mean
from stoker.runtime.params import is_filled_in, leaf_keys
from stoker.spec.base import SpecError
from stoker.spec.command import arguments
from stoker.spec.run import Spec

# A program that imports anything else may leave the reading of its params to that, or to a program that it starts.
_NEVER_READ_PARAMS = {
    *(sys.stdlib_module_names - {"subprocess", "importlib", "runpy"}),
    *("stoker", "torch", "torchvision", "torchaudio", "torchmetrics", "timm", "safetensors", "einops", "numpy"),
    *("scipy", "pandas", "sklearn", "PIL", "cv2", "matplotlib", "tqdm", "yaml", "wandb", "tensorboard", "tiktoken"),
    *("transformers", "datasets", "peft", "accelerate", "lightning", "pytorch_lightning", "ignite", "keras"),
    *("tensorflow", "jax", "flax", "optax"),
}
# About a second's work, for which the submitter waits.
_MOST_PARSED_BYTES = 2**20


def require_received(spec: Spec, code: Path, swept: Collection[str] = ()) -> None:
    """Refuse a swept key that the code shows no sign of reading, and any other param that it surely does not read."""
    if spec.kind == "data":
        return
    program, values = _Program(spec, code), spec.dump()
    if spec.command and "seed" in swept and not (is_filled_in(values, "seed") or program.may_read_seed):
        taken = "seed" in (spec.params or {})
        advice = "Sweep params.seed instead" if taken else "Put {seed} in the command, or read run.seed"
        raise SpecError.at("search.space.seed", f"would have no effect, since the code never receives it. {advice}.")
    # What one of several programs passes over, another may read.
    has_one_program = not {"command", "trial", "setup"}.intersection(swept)
    for keys in leaf_keys(spec.params or {}):
        key, name = ".".join(("params", *keys)), ".".join(keys)
        if is_filled_in(values, key) or program.may_read(keys):
            continue
        is_swept = any(f"{key}.".startswith(f"{each}.") for each in swept)
        if is_swept or (has_one_program and program.is_all_known):
            item = "".join(f"[{each!r}]" for each in keys)
            read = f"self.params{item}" if spec.trial else f"run.params{item}, put {{{name}}} in the command,"
            raise SpecError.at(
                f"search.space.{key}" if is_swept else key,
                f"would have no effect, since the code never receives it. Read {read} or leave it out."
                + did_you_mean(name, map(".".join, program.reads)),
            )


class _Program:
    """The Python that a spec names, and the copied files that this may import. With none named, all of them."""

    def __init__(self, spec: Spec, code: Path) -> None:
        self._code, self._is_trial = code, bool(spec.trial)
        words = arguments(spec.command, {}) if spec.command else [(spec.trial or "").rpartition(":")[0]]
        self._words = words
        self._named = [code / word for word in words if word.endswith(".py") and _is_file(code / word)]
        self._inline = [words[at + 1] for at, word in enumerate(words[:-1]) if word == "-c" and "python" in words[0]]
        self._has_setup = bool(spec.setup)
        self._is_whole = True

    def may_read(self, keys: tuple[str, ...]) -> bool:
        return self._is_out_of_sight or any(read[: len(keys)] == keys[: len(read)] for read in self.reads)

    @property
    def may_read_seed(self) -> bool:
        """`random.seed(0)` and `args.seed` are not the run's, and neither is any in a program without Stoker."""
        called = {node.func for node in self._nodes if isinstance(node, ast.Call)}
        seeds = (node for node in self._nodes if isinstance(node, ast.Attribute) and node.attr == "seed")
        is_read = any(node not in called and ast.unparse(node.value) != "args" for node in seeds)
        fits = any(ast.unparse(node) in ("fit", "stoker.fit") for node in called)
        return self._is_out_of_sight or ("stoker" in self._imports and (is_read or fits))

    @cached_property
    def reads(self) -> set[tuple[str, ...]]:
        """For each use of `.params`, the constant keys that it picks in turn. With none, it takes the whole."""
        picks = {pick[0]: (node, pick[1]) for node in self._nodes if (pick := _pick(node))}
        found = set()
        for node in self._nodes:
            if isinstance(node, ast.Attribute) and node.attr == "params":
                keys = []
                while node in picks:
                    node, key = picks[node]
                    keys.append(key)
                found.add(tuple(keys))
        return found

    @cached_property
    def is_all_known(self) -> bool:
        own = {part for path in self._files for part in (path.stem, *path.relative_to(self._code).parts[:-1])}
        is_named = bool(self._named or self._inline) and not self._has_setup
        return is_named and self._imports <= _NEVER_READ_PARAMS | own and self._is_whole

    @cached_property
    def _is_out_of_sight(self) -> bool:
        """Whether the reading may happen out of sight: in unparsed code, a module run with -m, or a base class."""
        bases = [base for node in self._nodes if isinstance(node, ast.ClassDef) for base in node.bases]
        if not self._is_whole and any(b"stoker" in path.read_bytes() for path in self._files):
            return True
        if self._is_trial:
            return not any(ast.unparse(base) in ("Trial", "stoker.Trial") for base in bases)
        return "-m" in self._words and not self._nodes

    @cached_property
    def _imports(self) -> set[str]:
        return {name.partition(".")[0] for node in self._nodes for name in _modules(node)} - {""}

    @cached_property
    def _files(self) -> list[Path]:
        return [path for path in self._code.rglob("*.py") if path.is_file()]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(self._walk())

    def _walk(self) -> Iterator[ast.AST]:
        first = self._named or ([] if self._inline else self._files)
        sources = [*map(str.encode, self._inline), *(path.read_bytes() for path in first)]
        unread = {path: {path.stem, *path.relative_to(self._code).parts[:-1]} for path in {*self._files} - {*first}}
        room = _MOST_PARSED_BYTES
        while sources:
            nodes = []
            with suppress(SyntaxError, ValueError, RecursionError):
                if (room := room - len(source := sources.pop())) >= 0:
                    nodes = list(ast.walk(syntax.parse(source)))
            if not nodes:
                self._is_whole = False
                return
            yield from nodes
            imported = {part for node in nodes for name in _modules(node) for part in name.split(".")}
            for path in [path for path, names in unread.items() if names & imported]:
                del unread[path]
                sources.append(path.read_bytes())


def _is_file(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file()
    return False


def _modules(node: ast.AST) -> list[str]:
    """What a statement imports, or may: a name that is taken from a package can be a module too."""
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _pick(node: ast.AST) -> tuple[ast.AST, str] | None:
    """`values` and `key` of `values["key"]` or `values.get("key")`."""
    match node:
        case (
            ast.Subscript(value=values, slice=ast.Constant(value=key))
            | ast.Call(func=ast.Attribute(value=values, attr="get"), args=[ast.Constant(value=key), *_])
        ):
            return values, str(key)
    return None
