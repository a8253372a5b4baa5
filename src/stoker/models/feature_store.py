"""Frozen features on disk, so that other runs, folds and attempts need not compute them again."""

import fcntl
import hashlib
import math
import mmap
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil
import torch
from torch import Tensor

from stoker.datasets.folds import Rows
from stoker.runtime import disk
from stoker.runtime.errors import StokerError
from stoker.training import devices

MOST_BYTES = 16 * 2**30
# Of the disk's free space.
_MOST_SHARE = 0.2
# More are mapped from their file, so that they need not fit into memory.
_MOST_IN_MEMORY = 256 * 2**20
_CHECKSUM_BYTES = 32
_ROWS_AT_ONCE = 4096
_WAIT_SECONDS = 0.2

Shape = tuple[int, int]


class FeatureStore:
    """Tables of float32. Those used longest ago make room for new ones, and the folder may be deleted at any time.

    Args:
        folder: Where they are kept.
        while_waiting: Called again and again while another process computes the same features.
    """

    def __init__(self, folder: Path, while_waiting: Callable[[], object]) -> None:
        self._folder, self._while_waiting = folder, while_waiting

    def get(self, key: object, shape: Shape, fill: Callable[[Tensor], object]) -> Tensor:
        """Features that were kept, or else new ones, whether or not there is room to keep them.

        Args:
            key: Its `repr` must hold all that the features' bits depend on.
            shape: The number of inputs, and of features for each.
            fill: Computes them into the tensor that it is given.

        Returns:
            A tensor that must not be written to.

        Raises:
            StokerError: If neither the disk nor memory has room for them.
        """
        file = self._folder / f"{hashlib.sha256(repr((key, shape)).encode()).hexdigest()[:32]}.features"
        with ExitStack() as held:
            # A run also goes on where the folder is full or read-only.
            with suppress(OSError):
                held.enter_context(self._locked(file.with_suffix(".lock")))
            if (content := _read(file, shape)) is None and (content := self._create(file, shape)) is not None:
                fill(_table(content, shape))
                content[-_CHECKSUM_BYTES:] = _checksum(content)
            if content is None:
                fill(features := self._unkept(shape))
                return features
        features = _table(content, shape)
        return features.clone() if features.nbytes <= _MOST_IN_MEMORY else features

    def picked(self, tables: Sequence[Tensor], rows: Rows) -> Tensor:
        """Some rows of tables that are laid end to end, as a fold's are."""
        picked, start, wanted = self._unkept((len(rows), tables[0].shape[1])), 0, torch.from_numpy(rows).long()
        for table in tables:
            (places,) = torch.where((start <= wanted) & (wanted < start + len(table)))
            for some in places.split(_ROWS_AT_ONCE):
                picked[some] = table[wanted[some] - start]
            start += len(table)
        return picked

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        self._folder.mkdir(exist_ok=True)
        with path.open("w") as lock:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                self._while_waiting()
                time.sleep(_WAIT_SECONDS)
            yield
            # Those who wait have it open. One who comes later finds the features, or at worst computes them too.
            path.unlink(missing_ok=True)

    def _create(self, file: Path, shape: Shape) -> mmap.mmap | None:
        """None if it cannot be kept."""
        with suppress(OSError):
            # Never cut short in place, since another run may have it mapped.
            file.unlink(missing_ok=True)
            kept = sorted((each.stat().st_mtime, each.stat().st_size, each) for each in self._folder.glob("*.features"))
            used = sum(size for _, size, _ in kept)
            room = min(MOST_BYTES, _MOST_SHARE * (disk.free(self._folder) + used)) - _file_bytes(shape)
            if room < 0:
                return None
            for _, size, oldest in kept:
                if used > room:
                    oldest.unlink(missing_ok=True)
                    used -= size
            with file.open("xb+") as opened:
                return _allocate(opened, shape)
        return None

    def _unkept(self, shape: Shape) -> Tensor:
        """Room that lasts as long as the tensor does."""
        if (size := _file_bytes(shape)) <= _MOST_IN_MEMORY:
            return torch.empty(shape)
        # Checkpoints need room too.
        with suppress(OSError), tempfile.TemporaryFile(dir=self._folder) as nameless:
            if size < disk.free(self._folder) / 2:
                return _table(_allocate(nameless, shape), shape)
        if size > psutil.virtual_memory().available:
            raise StokerError(
                f"The frozen features take {size / 1e9:.1f} GB, which fit neither into memory nor into half of the "
                f"free space in {self._folder.parent}. Free some, or give model.freeze=false."
            )
        return torch.empty(shape)


def arithmetic(device: torch.device) -> tuple[object, ...]:
    """For a key: what the bits of a result depend on, beside the calculation itself."""
    threads = None if devices.is_accelerator(device) else torch.get_num_threads()
    return str(torch.__version__), devices.name(device), threads


def _file_bytes(shape: Shape) -> int:
    return torch.float32.itemsize * math.prod(shape) + _CHECKSUM_BYTES


def _allocate(file: IO[bytes], shape: Shape) -> mmap.mmap:
    # A write to a map that finds the disk full would end the process.
    os.posix_fallocate(file.fileno(), 0, _file_bytes(shape))
    return mmap.mmap(file.fileno(), 0)


def _read(file: Path, shape: Shape) -> mmap.mmap | None:
    """None also for a file that was left unfinished, which its checksum shows."""
    with suppress(OSError, ValueError), file.open("rb") as opened:
        content = mmap.mmap(opened.fileno(), _file_bytes(shape), access=mmap.ACCESS_READ)
        if content[-_CHECKSUM_BYTES:] == _checksum(content):
            with suppress(OSError):
                os.utime(file)
            return content
    return None


def _checksum(content: mmap.mmap) -> bytes:
    return hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest()


def _table(content: mmap.mmap, shape: Shape) -> Tensor:
    # PyTorch warns of a map that is read-only.
    with warnings.catch_warnings(action="ignore"):
        return torch.frombuffer(content, dtype=torch.float32, count=math.prod(shape)).view(shape)
