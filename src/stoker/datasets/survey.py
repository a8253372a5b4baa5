"""A quick look at a source, which decodes nothing: is it a dataset, and has it changed?"""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass

from stoker.datasets.classes import arrange
from stoker.datasets.entries import Shelf
from stoker.datasets.sources import locate
from stoker.datasets.walk import File
from stoker.spec.data import DataSpec

# Raise it when the files' layout changes, or when a source would give other pixels than before.
DATASET_FORMAT = 1


@dataclass(frozen=True)
class Survey:
    id: str
    """The same for as long as the source and the options are."""
    images: int | None
    """Unknown for an archive."""


def survey(spec: DataSpec) -> Survey:
    fingerprint = hashlib.blake2b(json.dumps([DATASET_FORMAT, spec.dump()], sort_keys=True).encode(), digest_size=8)
    source = locate(spec)
    if isinstance(source, File):
        fingerprint.update(source.stamp.encode())
        return Survey(fingerprint.hexdigest(), None)
    shelves: Counter[Shelf] = Counter()
    for file, shelf, group, _ in source.entries():
        shelves[shelf] += 1
        fingerprint.update(f"{file.path}\0{file.stamp}\0{shelf}\0{group}\0".encode(errors="surrogateescape"))
    arrangement = arrange(spec, source, shelves)
    # A labels file changes these and nothing above.
    fingerprint.update(json.dumps([arrangement.classes, list(arrangement.places.values())]).encode())
    return Survey(fingerprint.hexdigest(), shelves.total())
