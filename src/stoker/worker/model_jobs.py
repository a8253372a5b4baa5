"""The jobs that try, evaluate, apply and export a data run's model."""

from pathlib import Path
from typing import Any

from stoker.datasets.families import Progress
from stoker.models.families import Family, family_of_model, family_of_run, input_of, require_export, require_input
from stoker.models.kernels import expect_many_shapes
from stoker.models.review import with_label_errors
from stoker.models.verdict import keep, with_unsearched
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.runtime.run import Run
from stoker.training.devices import choose_device, is_accelerator
from stoker.worker.allocator import keep_freed_memory
from stoker.worker.startup import uncollected
from stoker.worker.sure_failures import fails_anywhere


def check(run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """Only a `StokerError` fails the waiting run. Every other failure is left for the run to meet or not."""
    folder = run.attempt.run.home.run(request["run"])
    try:
        return family_of_run(folder).check(folder)
    except StokerError as error:
        if fails_anywhere(error, [folder.code, folder.warm_start]):
            raise
        return {"unsure": str(error)}


def evaluate(run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    family, model = _open(run, request)
    evaluation = family.evaluate(model, run, request, progress)
    if request.get("threshold") is not None and "threshold" not in evaluation:
        raise StokerError(f"threshold: has no effect on a model for {evaluation['task']}. Remove it.")
    if request.get("learnt_from", True) is None and not evaluation["leaked"]:
        # What the model learnt from is not here to be searched.
        evaluation["leaked"] = None
    source = Path(request["model"]["source"])
    # An exported model is a file or a folder of its own.
    if source.parent.parent != run.attempt.run.home.runs:
        return evaluation
    evaluation = with_unsearched(with_label_errors(evaluation, folder := RunFolder(source.parent)), folder)
    # A run that ended without one keeps this for when its dataset is gone.
    if request.get("is_final") and (best := Checkpoints(source).select()).mark.step == evaluation["step"]:
        keep(folder, best, evaluation)
    return evaluation


def predict(run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    family, model = _open(run, request)
    if request.get("texts"):
        require_input(family, "text")
    return family.predict(model, run, request, progress)


def export(run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    family, model = _open(run, request)
    # The release's jobs name no format.
    require_export(family, request.get("format", Path(request["file"]).suffix[1:]))
    # An exporter loads much of PyTorch, and makes a graph of objects.
    with uncollected():
        return family.export(model, run, request, progress)


def _open(run: Run, request: dict[str, Any]) -> tuple[Family, Any]:
    source, which = Path(request["model"]["source"]), request["model"]["which"]
    if not is_accelerator(device := choose_device(run)):
        keep_freed_memory()
    with uncollected():
        family = family_of_model(source, which)
        if input_of(family) == "text":
            expect_many_shapes()
        return family, family.open_model(source, which, device)
