"""Weights that training leaves alone are one file on the disk, to which every checkpoint that has them is a hard link.

So each checkpoint is still whole by itself, and the file system frees the weights with the last one that holds them.
"""

import hashlib
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from stoker.runtime.files import try_lock
from stoker.runtime.folders import RunFolder
from stoker.training.weights import bytes_of, digest_of

# Less is not worth a second file.
LEAST_BYTES = 8 * 2**20
_MOST_WAIT_SECONDS = 10


class FrozenWeights:
    """Stores a run's frozen weights with each of its checkpoints.

    Args:
        run: The run's folder.
        names: Those of the weights that are expected not to change. If they do, they are only written again.
    """

    def __init__(self, run: RunFolder, names: Collection[str]) -> None:
        self._run, self._names = run, sorted(names)
        self._file_name: str | None = None

    def store(self, weights: Mapping[str, Tensor], checkpoint: Path) -> dict[str, Tensor]:
        """Put the frozen ones into a new checkpoint's folder, and return the others."""
        frozen = {name: weights[name] for name in self._names if name in weights}
        if sum(each.nbytes for each in frozen.values()) < LEAST_BYTES:
            return dict(weights)
        if not self._file_name:
            key = hashlib.sha256(repr([*frozen, digest_of(frozen.values())]).encode()).hexdigest()
            self._file_name = f"frozen-{key[:16]}.safetensors"
        file = checkpoint / self._file_name
        if not _link_equal(self._run.checkpoints.glob(f"*/{file.name}"), frozen, file):
            with self._turn():
                if not _link_equal(self._run.home.runs.glob(f"*/checkpoints/*/{file.name}"), frozen, file):
                    save_file(frozen, file)
        return {name: value for name, value in weights.items() if name not in frozen}

    def _turn(self) -> AbstractContextManager[Any]:
        """Runs that start together would each write a copy. That is still better than waiting for one that is stuck."""
        deadline = time.monotonic() + _MOST_WAIT_SECONDS
        while not (lock := try_lock(self._run.home.runs / ".frozen.lock")) and time.monotonic() < deadline:
            time.sleep(0.05)
        return lock or nullcontext()


def _link_equal(candidates: Iterator[Path], frozen: Mapping[str, Tensor], file: Path) -> bool:
    """A name is only a hint. The content is compared, so damage never spreads to a new checkpoint."""
    differing = set()
    # Other runs remove their checkpoints meanwhile.
    with suppress(OSError):
        for candidate in candidates:
            with suppress(OSError, RuntimeError, SafetensorError):
                if (inode := candidate.stat().st_ino) not in differing:
                    file.hardlink_to(candidate)
                    differing.add(inode)
                    if _are_equal(load_file(file), frozen):
                        return True
            file.unlink(missing_ok=True)
    return False


def _are_equal(these: Mapping[str, Tensor], those: Mapping[str, Tensor]) -> bool:
    return these.keys() == those.keys() and all(
        (this.shape, this.dtype) == (those[name].shape, those[name].dtype)
        and np.array_equal(bytes_of(this), bytes_of(those[name]))
        for name, this in these.items()
    )
