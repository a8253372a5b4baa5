"""The job that imports a dataset."""

from typing import Any

from stoker.datasets.families import Progress
from stoker.datasets.importer import import_dataset
from stoker.runtime.run import Run
from stoker.spec.data import DataSpec
from stoker.worker.allocator import keep_freed_memory


def import_images(run: Run, request: dict[str, Any], progress: Progress) -> None:
    keep_freed_memory()
    datasets = run.attempt.run.home.datasets
    previous = datasets / request["previous"] if request["previous"] else None
    import_dataset(DataSpec.parse(request["data"]), datasets / request["dataset"], previous=previous, progress=progress)
