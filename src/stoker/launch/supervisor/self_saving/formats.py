"""What a checkpoint's file says of itself. Nothing is unpickled."""

import json
import pickletools
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_LARGEST_PARSED = 32 * 2**20
_STEP_KEYS = ("global_step", "iter_num", "step", "iteration", "iter", "epoch")
# What `torch.save` wrote before it wrote zip files. Raw tensors follow its pickles.
_LEGACY_TORCH = b"\x80\x02\x8a\x0a"
_BOOKKEEPING = {"BINPUT", "LONG_BINPUT", "MEMOIZE", "FRAME"}


def has_its_end(path: Path) -> bool | None:
    """Whether a file was written to its end. None for a format that does not tell."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(8)
        if start.startswith(b"PK\x03\x04"):
            return zipfile.is_zipfile(file)
        if path.suffix == ".safetensors" and (length := int.from_bytes(start, "little")) < _LARGEST_PARSED:
            try:
                header = json.loads(file.read(length))
                ends = [each["data_offsets"][1] for name, each in header.items() if name != "__metadata__"]
            except (ValueError, LookupError, TypeError, AttributeError):
                return False
            return bool(size >= 8 + length + max(ends, default=0))
        if start[:1] == b"\x80" and start[1:2] in b"\x02\x03\x04\x05" and not start.startswith(_LEGACY_TORCH):
            file.seek(size - 1)
            return file.read() == b"."
        if (path.suffix == ".json" or start.startswith(b'{"')) and size < _LARGEST_PARSED:
            return _json_in(start + file.read()) is not None
    return None


def step_in(path: Path) -> int | None:
    """The step that a `torch.save`, a pickle or a JSON file holds under one of the usual keys."""
    found: dict[str, Any] = {}
    with suppress(OSError, ValueError, StopIteration, zipfile.BadZipFile), path.open("rb") as file:
        start = file.read(2)
        file.seek(0)
        if start == b"PK":
            archive = zipfile.ZipFile(file)
            with archive.open(next(name for name in archive.namelist() if name.endswith("/data.pkl"))) as pickled:
                found = dict(reversed(list(_whole_numbers(pickled))))
        elif path.stat().st_size < _LARGEST_PARSED and start[:1] == b"\x80":
            found = dict(reversed(list(_whole_numbers(file))))
        elif path.stat().st_size < _LARGEST_PARSED and start[:1] == b"{":
            found = _json_in(file.read()) or {}
    return next((found[key] for key in _STEP_KEYS if type(found.get(key)) is int and 0 <= found[key] < 2**53), None)


def _json_in(content: bytes) -> Any:
    """Of JSON lines, the last."""
    for text in (content, content.strip().rpartition(b"\n")[2]):
        with suppress(ValueError, RecursionError):
            return value if isinstance(value := json.loads(text), dict) else {}
        if not content.startswith(b'{"'):
            break
    return None


def _whole_numbers(pickled: IO[bytes]) -> Iterator[tuple[str, int]]:
    """Each that directly follows a text, as a dict's value does its key."""
    before = None
    for operation, value, _ in pickletools.genops(pickled):
        if operation.name not in _BOOKKEEPING:
            if isinstance(before, str) and operation.name.startswith(("BININT", "LONG")) and isinstance(value, int):
                yield before, value
            before = value
