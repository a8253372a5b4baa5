"""A waiting run's network is tried on the server's CPU. Which failures there would also be the run's own?"""

import re
import sys
from pathlib import Path

from stoker.runtime.errors import StokerError

# How torch and timm say that sizes do not fit.
_OF_SHAPES = re.compile(r"shape|size|dimension|channels|height|width|divisible", re.IGNORECASE)
_OF_DEVICES = re.compile(r"cuda|gpu|accelerator|triton|flash", re.IGNORECASE)


def fails_anywhere(error: StokerError, code: list[Path]) -> bool:
    """Whether an error in building or trying a network owes nothing to the device, the machine or the moment."""
    return isinstance(error.__cause__, SyntaxError) or (_is_of_the_network(error) and not _asks_for_its_device(code))


def _is_of_the_network(error: StokerError) -> bool:
    cause = error.__cause__
    if cause is None:
        return True
    is_of_shapes = isinstance(cause, RuntimeError | AssertionError | ValueError) and _OF_SHAPES.search(str(cause))
    return bool(is_of_shapes) and not _OF_DEVICES.search(str(cause))


def _asks_for_its_device(folders: list[Path]) -> bool:
    """Whether the user's code that was loaded might build another network on a GPU."""
    loaded = {Path(str(getattr(module, "__dict__", {}).get("__file__"))).name for module in list(sys.modules.values())}
    files = (file for folder in folders for file in folder.rglob("*.py") if file.name in loaded)
    return any(_OF_DEVICES.search(file.read_text(errors="replace")) for file in files)
