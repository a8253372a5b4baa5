"""Work that is not training: each kind of job is one function from a request to a result."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from stoker.datasets.sources.confinement import confined
from stoker.runtime.files import write_json
from stoker.runtime.run import Run
from stoker.worker.startup import uncollected

if TYPE_CHECKING:
    from stoker.datasets.families import Progress

# Named, not imported: importing a dataset should not wait for torch to load.
_JOBS = {
    "import": "stoker.worker.import_job:import_images",
    "check": "stoker.worker.model_jobs:check",
    "evaluate": "stoker.worker.model_jobs:evaluate",
    "predict": "stoker.worker.model_jobs:predict",
    "export": "stoker.worker.model_jobs:export",
}
_PROGRESS_SECONDS = 0.1


def do_job(run: Run) -> None:
    module, _, name = _JOBS[run.record.spec["job"]].partition(":")
    with uncollected():
        work: Callable[[Run, dict[str, Any], Progress], Any] = getattr(import_module(module), name)
    reported = 0.0

    def progress(done: int, total: int) -> None:
        nonlocal reported
        if done == total or time.monotonic() - reported > _PROGRESS_SECONDS:
            reported = time.monotonic()
            run.event("progress", done=done, total=total)

    request = run.record.spec["request"]
    with confined(request.get("bounds")):
        write_json(run.attempt.run.result_file, work(run, request, progress))
