"""Load what a spec names as `file.py:name`, in the process that will use it."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from stoker.runtime.errors import StokerError, did_you_mean


def load_object(reference: str, root: Path = Path()) -> Any:
    """`reference` is `path/file.py:name`, relative to `root`, or `package.module:name`."""
    source, _, name = reference.rpartition(":")
    root = root.absolute()
    sys.path.insert(0, str(root))
    module = _load_file(root / source, root) if source.endswith(".py") else importlib.import_module(source)
    if not hasattr(module, name):
        raise StokerError(
            f"{source} has nothing named {name!r}.{did_you_mean(name, vars(module)) or ' Check the name.'}"
        )
    return getattr(module, name)


def _load_file(path: Path, root: Path) -> ModuleType:
    if not path.is_file():
        raise StokerError(f"There is no file {path}. Check the path.")
    # As for a script, the file's neighbours can be imported. Within a package, so can its relatives.
    top = path.parent
    while (top / "__init__.py").exists() and top != root:
        top = top.parent
    sys.path.insert(0, str(top))
    name = ".".join(path.relative_to(top).with_suffix("").parts)
    if top != path.parent:
        return importlib.import_module(name)
    if name in sys.modules:
        name = f"stoker_user_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
