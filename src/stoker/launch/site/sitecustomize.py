"""Runs as each Python of a command starts: it starts the modules beside it, and then the environment's own."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

# Each is started where its variable is set, and returns what it would do around the loading of some modules.
_PARTS = {
    "STOKER_GPUS": "stoker_gpu_guard",
    "STOKER_REPORTS": "stoker_capture",
    "STOKER_FORK": "stoker_fork",
    "STOKER_ORIGINALS": "stoker_audit",
    "OMP_NUM_THREADS": "stoker_openmp",
}


class _ImportWatch:
    def __init__(self, wrappers: "dict[str, Any]") -> None:
        self._wrappers = wrappers
        self._finding: set[str] = set()

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        if name not in self._wrappers or name in self._finding:
            return None
        from importlib.util import find_spec

        self._finding.add(name)
        try:
            spec: Any = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.origin and hasattr(spec.loader, "exec_module"):
            load, wrapper = spec.loader.exec_module, self._wrappers[name]
            # An archive has one loader for all its modules.
            spec.loader.exec_module = lambda module: wrapper(load, module) if module.__name__ == name else load(module)
        return spec  # type: ignore[no-any-return]


def _run_the_next() -> None:
    """The environment may have a sitecustomize of its own, which this one hides."""
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _wrappers = {}
    for _variable, _part in _PARTS.items():
        if _variable in os.environ:
            _wrappers.update(__import__(_part).start())
    sys.meta_path.insert(0, _ImportWatch(_wrappers))
    _run_the_next()
