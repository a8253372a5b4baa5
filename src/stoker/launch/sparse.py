"""Giving back the disk space of a file's start, while every offset in it stays as it is."""

import ctypes
from pathlib import Path

_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_BLOCK = 4096
_fallocate = ctypes.CDLL(None).fallocate
_fallocate.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64]


def free_start(path: Path, length: int) -> None:
    """Up to `length` bytes then read as zeros. A file system that cannot do this keeps them."""
    if length >= _BLOCK:
        with path.open("r+b") as file:
            _fallocate(file.fileno(), _KEEP_SIZE | _PUNCH_HOLE, 0, length - length % _BLOCK)
