"""A quick look at a source, which decodes nothing."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from stoker.datasets.walk import find_images
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec


@dataclass(frozen=True)
class Survey:
    id: str
    images: int | None


def listing(spec: DataSpec) -> list[tuple[Path, str | None, str]]:
    root = Path(spec.path)
    if not root.is_dir():
        raise StokerError(f"{root} does not exist. Give a folder with one folder of images for each class.")
    found: list[tuple[Path, str | None, str]] = []
    for path in find_images(root):
        parts = path.relative_to(root).parts
        if len(parts) > 2 and parts[0] in ("train", "val", "test"):
            found.append((path, parts[0], parts[1]))
        elif len(parts) > 1:
            found.append((path, None, parts[0]))
    if len({label for _, _, label in found}) < 2:
        raise StokerError(f"{root} holds fewer than two classes. Put each class's images in a folder of its own.")
    return found


def survey(spec: DataSpec) -> Survey:
    found = listing(spec)
    digest = hashlib.sha256(repr(spec.dump()).encode())
    for path, _, _ in found:
        status = path.stat()
        digest.update(repr((str(path), status.st_size, status.st_mtime_ns)).encode())
    return Survey(digest.hexdigest()[:16], len(found))
