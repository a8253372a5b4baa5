"""The job that imports a dataset."""

from typing import Any

from stoker.datasets.families import Progress, family_named
from stoker.datasets.importer import import_dataset
from stoker.runtime.run import Run
from stoker.spec.data import DataSpec
from stoker.worker.allocator import keep_freed_memory
from stoker.worker.startup import uncollected


def import_images(run: Run, request: dict[str, Any], progress: Progress) -> None:
    keep_freed_memory()
    datasets = run.attempt.run.home.datasets
    previous = datasets / request["previous"] if request["previous"] else None
    with uncollected():
        spec = DataSpec.parse(request["data"])
        # A job that an earlier release queued names none.
        family = family_named(request["family"]) if "family" in request else None
    import_dataset(spec, datasets / request["dataset"], previous=previous, progress=progress, family=family)
