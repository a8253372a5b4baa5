"""A checkpoint's weights leave the server's disk as one file, though it keeps the frozen ones apart."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import SafetensorError, safe_open

from stoker.runtime.checkpoints import FROZEN_WEIGHTS, WEIGHTS

_PART_BYTES = 2**20

# A number of bytes, and then those. Fewer come if a file is cut short meanwhile.
Content = tuple[int, Iterator[bytes]]


def frozen_beside(file: Path) -> list[Path]:
    """The files with the rest of a checkpoint's `model.safetensors`. Empty for other files, or if one is damaged."""
    if file.name != WEIGHTS:
        return []
    frozen = [each for each in file.parent.glob(FROZEN_WEIGHTS) if not each.is_symlink()]
    return frozen if frozen and all(map(_is_sound, (file, *frozen))) else []


@contextmanager
def whole_content(file: Path) -> Iterator[Content]:
    """That of any file, joined with what is `frozen_beside` it."""
    with ExitStack() as stack:
        own, *frozen = (stack.enter_context(each.open("rb")) for each in (file, *frozen_beside(file)))
        size = os.fstat(own.fileno()).st_size
        yield _joined([*frozen, own]) if frozen else (size, _stretch(own, 0, size))


def _is_sound(file: Path) -> bool:
    try:
        with safe_open(file, "np"):
            return True
    except (OSError, SafetensorError):
        return False


def _joined(files: list[BinaryIO]) -> Content:
    """The library would hold all tensors in memory, and needs torch for bfloat16."""
    tensors: dict[str, tuple[dict[str, Any], BinaryIO, int, int]] = {}
    for file in files:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        entries.pop("__metadata__", None)
        for name, entry in entries.items():
            start, end = entry["data_offsets"]
            tensors[name] = entry, file, file.tell() + start, end - start
    # Wider types come first, which keeps every tensor aligned.
    ordered = sorted(tensors.items(), key=lambda each: -each[1][3] // (math.prod(each[1][0]["shape"]) or 1))
    entries, size = {}, 0
    for name, (entry, _, _, length) in ordered:
        entries[name] = entry | {"data_offsets": [size, size := size + length]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)

    def parts() -> Iterator[bytes]:
        yield len(header).to_bytes(8, "little") + header
        for _, (_, file, start, length) in ordered:
            yield from _stretch(file, start, length)

    return 8 + len(header) + size, parts()


def _stretch(file: BinaryIO, start: int, length: int) -> Iterator[bytes]:
    file.seek(start)
    while part := file.read(min(length, _PART_BYTES)):
        length -= len(part)
        yield part
