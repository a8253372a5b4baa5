"""Load what a spec names as `file.py:name`, in the process that will use it."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from stoker.runtime.errors import StokerError, did_you_mean

# Trying again mends none of these.
_MISTAKES = (
    *(SyntaxError, NameError, AttributeError, ImportError, TypeError, ValueError),
    *(LookupError, ArithmeticError, AssertionError, NotImplementedError),
)
# The folders that code has been loaded from.
_roots: set[Path] = set()


def load_object(reference: str, root: Path = Path()) -> Any:
    """`reference` is `path/file.py:name`, relative to `root`, or `package.module:name`."""
    source, _, name = reference.rpartition(":")
    root = root.absolute()
    sys.path.insert(0, str(root))
    _roots.add(root)
    with mistakes_located():
        module = _load_file(root / source, root) if source.endswith(".py") else importlib.import_module(source)
    if not hasattr(module, name):
        raise StokerError(
            f"{source} has nothing named {name!r}.{did_you_mean(name, vars(module)) or ' Check the name.'}"
        )
    return getattr(module, name)


@contextmanager
def mistakes_located(*others: type[Exception]) -> Iterator[None]:
    """A mistake in the user's code leaves the block as a `StokerError` that names its line, and so is not retried.

    Args:
        others: More kinds of errors that count as mistakes here.
    """
    try:
        yield
    except Exception as error:
        if not isinstance(error, _MISTAKES + others) or not (place := place_of(error)):
            raise
        traceback.print_exc()
        said = error.msg if isinstance(error, SyntaxError) else str(error).strip()
        raise StokerError(f"{place}{type(error).__name__}: {said:.500}".rstrip(": ")) from error


def place_of(error: BaseException) -> str:
    """The last line of the user's that an error passed, as in `net.py, line 5: `. Empty if it passed none."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for name, line in reversed(places):
        for root in _roots:
            if Path(name).is_relative_to(root) and "site-packages" not in (inner := Path(name).relative_to(root)).parts:
                return f"{inner}, line {line}: "
    return ""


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
