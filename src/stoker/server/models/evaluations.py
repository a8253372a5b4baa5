"""An evaluation is a job, unless its result exists: that of an earlier job, or the one that a run ended with."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

import stoker
from stoker.api.models import EvaluationRequest
from stoker.control import jobs
from stoker.control.control import Control
from stoker.datasets.families import survey
from stoker.datasets.sources.confinement import confined, require_allowed
from stoker.datasets.sources.walk import describe, is_image, walk
from stoker.runtime.checkpoints import Checkpoint
from stoker.runtime.errors import ConflictError, ForbiddenError, StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import Home, RunFolder
from stoker.server.models.source import ModelSource, find_model
from stoker.server.models.workload import repays_gpu
from stoker.server.people.person import Person
from stoker.spec.data import DataSpec
from stoker.spec.dense import DenseKeys
from stoker.store.find import find_dataset
from stoker.store.tables import JobRow, RunRow
from stoker.tasks.registry import DEFAULT_TASK

_LIST_KEYS = (*DataSpec.PATH_KEYS, "label_column", "encoding", "text_column", *DenseKeys.model_fields)
# By a checkpoint's folder, its files' stamps when they were last read.
_found_whole: dict[Path, tuple[str, ...] | None] = {}


def start(control: Control, person: Person, request: EvaluationRequest) -> JobRow:
    """The job, which has finished already if the result exists. Files are read before the edit, which must be short."""
    home = control.home
    with control.database() as session:
        model = find_model(home, session, person, request["model"])
        data = _data(person, request)
        source = data if data and data.is_source else None
        dataset = None if source else _imported(session, model, data)
        has_finished = bool(model.run) and session.get_one(RunRow, model.run).state == "finished"
    work = {
        "model": model.dump(),
        "dataset": model.learnt_from if dataset and dataset == model.dataset else dataset,
        "learnt_from": model.learnt_from,
        "data": data and data.dump(),
        "split": request.get("split"),
        "threshold": request.get("threshold"),
        "bounds": person.bounds(home),
    }
    key = _key(model, work, source)
    earlier = _earlier(control, model, key)
    final = _final(model, work) if not earlier and not source and dataset == model.dataset else None
    if not (earlier or final or source or dataset):
        raise StokerError("The images that this model was trained on are not here. Name some to evaluate it on.")
    if (earlier or final) and model.checkpoint:
        _require_whole(model.checkpoint)
    if has_finished and not (data or work["split"]) and work["threshold"] is None:
        work["is_final"] = True
    gpu = not (earlier or final) and repays_gpu(home, person, model, work)
    with control.edit() as edit:
        if job := earlier and edit.session.get(JobRow, earlier):
            # It is kept for as long again.
            job.ended = edit.now
            return job
        job = jobs.add(edit, "evaluate", work, user=person.name, run=model.run, dataset=dataset, gpu=gpu, result=final)
        job.key = key
    return job


def _data(person: Person, request: EvaluationRequest) -> DataSpec | None:
    if not request.get("data"):
        return None
    data = DataSpec.parse(request.get("data"))
    if person.role == "viewer":
        raise ForbiddenError("A viewer may see a model's results only on the images that it was trained with.")
    if idle := sorted(data.dump().keys() - {"path", *(_LIST_KEYS if data.is_source else ())}):
        raise StokerError(f"{idle[0]}: has no effect here, since images are prepared as the model's were. Remove it.")
    return data


def _imported(session: Session, model: ModelSource, data: DataSpec | None) -> str | None:
    if data is None:
        return model.dataset
    if (row := find_dataset(session, data.path)).job:
        raise ConflictError(f"{row.name} is still being imported. Evaluate on it when that has ended.")
    return row.id


def _final(model: ModelSource, work: dict[str, Any]) -> dict[str, Any] | None:
    """What the run ended with, if that is what is asked of its dataset."""
    file = RunFolder(model.path.parent).final_evaluation
    if not model.checkpoint or work["threshold"] is not None or not file.exists():
        return None
    kept = read_json(file)
    is_asked = kept["checkpoint"] == model.checkpoint.path.name and work["split"] in (None, kept["evaluation"]["split"])
    return kept["evaluation"] if is_asked else None


def _require_whole(checkpoint: Checkpoint) -> None:
    """Reading the weights takes far longer than the answer, so they are read again only once they have changed."""
    try:
        stamps = tuple(_stamp(str(checkpoint.path / name)) for name in checkpoint.digests)
    except OSError:
        stamps = None
    if stamps and _found_whole.get(checkpoint.path) == stamps:
        return
    # One that has just been pruned was whole.
    if checkpoint.damage() and checkpoint.path.exists():
        checkpoint.require_whole()
    _found_whole[checkpoint.path] = stamps


def _earlier(control: Control, model: ModelSource, key: str | None) -> str | None:
    with control.database() as session:
        alike = session.scalars(select(JobRow.id).where(JobRow.key == key, JobRow.state == "finished")) if key else ()
        return next((job for job in alike if _is_of(control.home, job, model)), None)


def _is_of(home: Home, job: str, model: ModelSource) -> bool:
    """A run that is training may have had a new best by the time that the job began."""
    file = home.job(job).result_file
    return file.exists() and read_json(file)["step"] == (model.checkpoint and model.checkpoint.mark.step)


def _key(model: ModelSource, work: dict[str, Any], source: DataSpec | None) -> str | None:
    """A digest of all that the result depends on. None where that cannot be told."""
    weights = model.checkpoint.digests if model.checkpoint else _stamp(str(model.path))
    asked = work | {"model": str(model.path), "data": source and source.dump()}
    digest = hashlib.sha256(json.dumps([stoker.__version__, weights, asked], sort_keys=True).encode())
    try:
        # Likely label errors join an evaluation once the run has found them.
        review = RunFolder(model.path.parent).review.glob("*") if model.checkpoint else ()
        digest.update(repr([(file.name, _stamp(str(file))) for file in sorted(review)]).encode())
        with confined(work["bounds"]):
            for stamp in _stamps(source, model.metadata.get("task", DEFAULT_TASK)) if source else ():
                digest.update(repr(stamp).encode())
    except (StokerError, OSError):
        return None
    return digest.hexdigest()


def _stamps(source: DataSpec, task: str) -> Iterator[object]:
    """Of every file and folder that is named or lies within, and of those that a table or an annotation names."""
    holds_only_images = True
    for path in filter(None, (getattr(source, key) for key in DataSpec.PATH_KEYS)):
        require_allowed(path)
        yield _stamp(path)
        holds_only_images &= Path(path).is_dir()
        # With these, a file that was there only while the job ran shows too.
        folders = set()
        for file in walk(path) if Path(path).is_dir() else ():
            yield file.path, file.stamp
            folders.add(file.location.rpartition("/")[0])
            holds_only_images &= is_image(file.path)
        yield from map(_stamp, sorted(folders))
    try:
        yield survey(source.model_copy(update={"task": task})).id
    except StokerError:
        # Nothing could be learnt from a folder with a single class, but it can be evaluated.
        if not holds_only_images or task != DEFAULT_TASK:
            raise


def _stamp(path: str) -> str:
    return describe(path, path, os.stat(path)).stamp  # noqa: PTH116
