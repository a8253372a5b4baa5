"""Whether an evaluation or a prediction has enough inputs to ask for a GPU."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from stoker.datasets.families import DEFAULT_FAMILY, open_dataset
from stoker.datasets.sources.confinement import confined, require_allowed
from stoker.datasets.sources.walk import may_be_image, walk
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.server.models.source import ModelSource
from stoker.server.people.person import Person

# By family. A CPU is done with fewer in about the time that a GPU takes to start.
_LARGE = {"vision": 100, "dense": 20, "text": 500, "generation": 8}
# A table or an archive is judged by its size.
_BYTES_A_ROW = 50
_TABLES = (".csv", ".tsv", ".jsonl", ".parquet")


def repays_gpu(home: Home, person: Person, model: ModelSource, work: dict[str, Any]) -> bool:
    """`work` is the job's request. Inputs are counted only until there are enough."""
    if person.role == "viewer":
        return False
    large = _LARGE.get(model.metadata.get("family", DEFAULT_FAMILY), 1)
    try:
        with confined(work["bounds"]):
            return any(total >= large for total in accumulate(_counts(home, work)))
    except (StokerError, OSError):
        # The job says what is wrong.
        return False


def _counts(home: Home, work: dict[str, Any]) -> Iterator[int]:
    yield len(work.get("texts", ()))
    paths = [each["path"] for each in work.get("inputs", ())]
    if work.get("dataset"):
        sizes = open_dataset(home.datasets / work["dataset"]).sizes
        yield sizes.get(work["split"], 0) if work["split"] else sizes["test"] or sizes["val"] or sizes["train"]
    elif work.get("data"):
        paths.append(work["data"]["path"])
    for path in paths:
        require_allowed(path)
        if path.startswith("s3://"):
            yield max(_LARGE.values())
        elif Path(path).is_dir():
            yield from (file.size // _BYTES_A_ROW if file.path.endswith(_TABLES) else 1 for file in walk(path))
        else:
            yield 1 if may_be_image(path) else Path(path).stat().st_size // _BYTES_A_ROW
