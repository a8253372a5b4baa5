"""Frozen features on disk, so that other runs, folds and attempts need not compute them again."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

MOST_BYTES = 8 * 2**30
# Of the disk's free space.
_MOST_SHARE = 0.1
_WAIT_SECONDS = 0.2


class FeatureStore:
    """Those used longest ago make room for new ones. The folder may be deleted at any time.

    Args:
        folder: Where they are kept.
        while_waiting: Called again and again while another process computes the same features.
    """

    def __init__(self, folder: Path, while_waiting: Callable[[], object]) -> None:
        self._folder, self._while_waiting = folder, while_waiting

    def get(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        """`key` must hold all that the bits of `compute`'s result depend on."""
        file = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.features"
        with ExitStack() as held:
            # A run also goes on where the folder is full or read-only.
            with suppress(OSError):
                held.enter_context(self._locked(file.with_suffix(".lock")))
            if (features := _read(file)) is None:
                features = compute()
                with suppress(OSError):
                    self._write(file, features)
        return features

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

    def _write(self, file: Path, features: Tensor) -> None:
        kept = sorted((each.stat().st_mtime, each.stat().st_size, each) for each in self._folder.glob("*.features"))
        used = sum(size for _, size, _ in kept)
        room = min(MOST_BYTES, _MOST_SHARE * (shutil.disk_usage(self._folder).free + used)) - features.nbytes
        if room < 0:
            return
        for _, size, oldest in kept:
            if used > room:
                oldest.unlink(missing_ok=True)
                used -= size
        content = save({"features": features.contiguous()})
        with file.open("wb") as opened:
            opened.writelines([hashlib.sha256(content).digest(), content])


def _read(file: Path) -> Tensor | None:
    """None also for a file that a crash or a full disk cut short, which its checksum shows."""
    with suppress(OSError, SafetensorError), file.open("rb") as opened:
        checksum, content = opened.read(32), opened.read()
        if hashlib.sha256(content).digest() == checksum:
            os.utime(file)
            return load(content)["features"]
    return None


def digest_of(tensors: Iterator[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
