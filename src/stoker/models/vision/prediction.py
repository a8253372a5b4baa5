"""Answers for image files, a batch at a time, so that memory does not grow with their number."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from stoker.datasets.families import Progress
from stoker.datasets.images.formats import ImageFile
from stoker.datasets.images.pixels import Preparation, UnreadableImage
from stoker.datasets.names import shown
from stoker.datasets.sources.walk import find_images
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run
from stoker.tasks.registry import part
from stoker.training import devices

Key = TypeVar("Key")
Score = TypeVar("Score")


def score_files(
    trained: Trained,
    files: Iterable[tuple[Key, ImageFile]],
    preparation: Preparation,
    score: Callable[[NDArray[np.uint8]], Iterable[Score]],
) -> Iterator[tuple[Key, Score | str]]:
    """For each file in order: its part of what `score` makes of a batch, or why it cannot be read."""

    def prepare(file: ImageFile) -> NDArray[np.uint8] | str:
        try:
            return preparation.prepare(file)
        except UnreadableImage as error:
            return str(error)

    waiting = iter(files)
    with ThreadPoolExecutor(torch.get_num_threads()) as decoders:
        batches = iter(lambda: list(islice(waiting, trained.batch_size)), [])
        started = ((batch, decoders.map(prepare, [file for _, file in batch])) for batch in batches)
        if devices.is_accelerator(trained.device):
            # The next batch is decoded while the GPU works. On a CPU, that would only stall the network's threads.
            started = (each for each, _ in pairwise(chain(started, [([], iter([]))])))
        for batch, decoding in started:
            prepared = list(decoding)
            readable = [pixels for pixels in prepared if not isinstance(pixels, str)]
            outputs = iter(score(np.stack(readable)) if readable else ())
            for (key, _), pixels in zip(batch, prepared, strict=True):
                yield key, pixels if isinstance(pixels, str) else next(outputs)


def predict(trained: Trained, files: Iterable[tuple[str, ImageFile]]) -> Iterator[dict[str, Any]]:
    """One unreadable file does not cost the others their answers: it gets an `error` instead."""
    task = trained.metadata.target.task
    for path, outcome in score_files(trained, files, trained.in_colour, trained.answers):
        if isinstance(outcome, str):
            yield {"path": path, "task": task, **part(task, "answers").NO_ANSWER, "error": outcome}
        else:
            yield {"path": path, "task": task, **outcome}


def write_answers(
    answers: Callable[[Iterable[tuple[str, ImageFile]]], Iterator[dict[str, Any]]],
    run: Run,
    request: dict[str, Any],
    progress: Progress,
) -> dict[str, Any]:
    """Writes one line of JSON for each image. Each input is a `path`, and the `name` that answers call it by."""
    inputs = [(Path(each["path"]), Path(each["name"])) for each in request["inputs"]]
    total = sum(1 for path, _ in inputs for _ in find_images(path))
    if not total:
        raise StokerError(f"There are no images in {inputs[0][1]}. Give image files, or folders that hold some.")
    unreadable = 0
    files = ((shown(str(name / file.relative_to(path))), file) for path, name in inputs for file in find_images(path))
    with (run.output / request["file"]).open("w", encoding="utf-8") as lines:
        for done, answer in enumerate(answers(files), 1):
            print(json.dumps(answer), file=lines)
            unreadable += "error" in answer
            progress(done, total)
    if unreadable == total:
        raise StokerError(f"No image could be read. {answer['path']}: {answer['error']}.")
    return {"file": request["file"], "images": total, "unreadable": unreadable}
