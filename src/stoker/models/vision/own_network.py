"""A network that the user's own function builds."""

import hashlib
import inspect
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from torch import nn

from stoker.models.vision.metadata import Network
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder
from stoker.training.user_code import load_object, mistakes_located

_copies: list[TemporaryDirectory[str]] = []


def copy_code(source: Path, target: Path) -> None:
    for name in _files_of(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / name, target / name)


def digest_of_code(code: Path) -> str:
    digests = [(name, hashlib.sha256((code / name).read_bytes()).digest()) for name in _files_of(code)]
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def _files_of(code: Path) -> list[str]:
    """Of a run's own folder, only what was submitted: the rest is linked data and secrets, or what the run wrote."""
    if (record := RunFolder(code.parent).submission_file).exists():
        names = read_json(record)["copied"]
    else:
        names = [str(file.relative_to(code)) for file in code.rglob("*") if file.parent.name != "__pycache__"]
    return sorted(name for name in names if (code / name).is_file())


def _working_copy(code: Path) -> Path:
    """Only a run works in its own code. A checkpoint's may be pruned at any time, and must never be written to."""
    if code.resolve() == Path.cwd():
        return code
    # One process may load the networks of several runs, whose files have the same names.
    while _copies:
        with _copies.pop() as earlier:
            sys.path[:] = [entry for entry in sys.path if not entry.startswith(earlier)]
            for name, module in list(sys.modules.items()):
                if str(getattr(module, "__dict__", {}).get("__file__")).startswith(earlier):
                    del sys.modules[name]
    _copies.append(copy := TemporaryDirectory(prefix="stoker-code-", dir=Path(gettempdir()).resolve()))
    return Path(shutil.copytree(code, copy.name, symlinks=True, dirs_exist_ok=True))


def build_from_code(network: Network, classes: int, code: Path) -> nn.Module:
    offered = {"num_classes": classes, "channels": network.channels, "size": network.size}
    with chdir(_working_copy(code)):
        function = load_object(network.name)
        try:
            signature = inspect.signature(function)
            named = {key: value for key, value in offered.items() if key in signature.parameters}
            # Whatever its first argument is called, it is the number of classes.
            first = [classes] if next(iter(signature.parameters), "size") not in offered else []
            signature.bind(*first, **named)
        except TypeError as error:
            raise StokerError(
                f"model: {network.name} cannot be called ({error}). It may take num_classes, channels and size."
            ) from None
        # Layers are made on the CPU, where torch raises this for sizes that cannot be.
        with mistakes_located(RuntimeError):
            model = function(*first, **named)
    if not isinstance(model, nn.Module):
        raise StokerError(f"model: {network.name} should return a torch module, but returned {model!r:.60}.")
    return model
