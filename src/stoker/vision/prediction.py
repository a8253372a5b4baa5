"""Answers for image files, a batch at a time, so that memory does not grow with their number."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stoker.datasets.formats import ImageFile
from stoker.datasets.pixels import UnreadableImage
from stoker.vision.trained import Trained

Key = TypeVar("Key")
_LARGEST_BATCH = 64


def score_files(trained: Trained, files: Iterable[tuple[Key, ImageFile]]) -> Iterator[tuple[Key, Tensor | str]]:
    """For each file in order: its logits, or why it cannot be read."""

    def prepare(file: ImageFile) -> NDArray[np.uint8] | str:
        try:
            return trained.card.preparation.prepare(file)
        except UnreadableImage as error:
            return str(error)

    waiting = iter(files)
    with ThreadPoolExecutor(torch.get_num_threads()) as decoders:
        while batch := list(islice(waiting, min(trained.card.batch_size, _LARGEST_BATCH))):
            prepared = list(decoders.map(prepare, [file for _, file in batch]))
            readable = [pixels for pixels in prepared if not isinstance(pixels, str)]
            logits = iter(trained.logits(np.stack(readable)) if readable else ())
            for (key, _), pixels in zip(batch, prepared, strict=True):
                yield key, pixels if isinstance(pixels, str) else next(logits)


def predict(trained: Trained, files: Iterable[tuple[str, ImageFile]]) -> Iterator[dict[str, Any]]:
    """One unreadable file does not cost the others their answers: it gets an `error` and no label."""
    for path, outcome in score_files(trained, files):
        if isinstance(outcome, str):
            yield {"path": path, "label": None, "probabilities": {}, "error": outcome}
        else:
            yield {"path": path, **verdict(trained.classes, outcome)}


def verdict(classes: list[str], logits: Tensor) -> dict[str, Any]:
    probabilities = logits.double().softmax(0).tolist()
    return {"label": classes[int(logits.argmax())], "probabilities": dict(zip(classes, probabilities, strict=True))}
