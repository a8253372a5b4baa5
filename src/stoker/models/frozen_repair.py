"""Checkpoints share one file of frozen weights, so damage to it reaches them all. Pretrained ones can be had again."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from stoker.runtime.checkpoints import WEIGHTS, Checkpoint
from stoker.runtime.errors import StokerError
from stoker.runtime.files import sync


def repair_frozen(checkpoint: Checkpoint, pretrained: Callable[[Path], dict[str, Tensor]]) -> None:
    """Write a checkpoint's damaged file of frozen weights anew, if `pretrained` gives the very bytes that it had."""
    if not (name := checkpoint.damaged_frozen_file()):
        return
    # The checkpoint is then reported as damaged.
    with suppress(StokerError, OSError, SafetensorError, ValueError):
        with safe_open(checkpoint.path / WEIGHTS, "pt") as own:
            trained = set(own.keys())
        weights = pretrained(checkpoint.path)
        content = save({key: value.contiguous().clone() for key, value in weights.items() if key not in trained})
        if hashlib.sha256(content).hexdigest() == checkpoint.digests[name]:
            # In place, which mends every checkpoint of every run that links to it.
            (checkpoint.path / name).write_bytes(content)
            sync(checkpoint.path / name)
            print(f"stoker: {name} was damaged, and has been made again from the pretrained model.", file=sys.stderr)
