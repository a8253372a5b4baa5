"""Decodes batches of files on every core that the process may use."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple, TypeVar

import numpy as np

from stoker.datasets.images.intensity import STRAY_PIXELS, measure_range
from stoker.datasets.images.pictures import UnreadableImage
from stoker.datasets.images.pixels import Preparation

# Each image's id, and its file.
Batch = Sequence[tuple[int, str | bytes]]
T = TypeVar("T")
R = TypeVar("R")


class Decoded(NamedTuple):
    pixels: bytes
    digest: bytes
    grey: bool
    blank: bool
    low: float | None
    high: float | None
    has_marks: bool
    has_fourth_band: bool
    patient: str | None
    # The picture's height and width within its padding.
    sides: tuple[int, ...]


Outcomes = list[tuple[int, R | UnreadableImage]]


def decode_batches(
    decode: Callable[[T], R], batches: Iterator[Sequence[tuple[int, T]]], workers: int
) -> Generator[Outcomes[R], None, None]:
    """In order, and never more than a few batches ahead of the caller."""
    waiting: deque[Sequence[tuple[int, T]]] = deque()
    while True:
        try:
            with _pool(workers) as pool:
                futures: deque[Future[Outcomes[R]]] = deque()
                for batch in batches:
                    waiting.append(batch)
                    futures.append(pool.submit(_decode, decode, batch))
                    if len(futures) > 2 * workers:
                        yield futures.popleft().result()
                        waiting.popleft()
                while futures:
                    yield futures.popleft().result()
                    waiting.popleft()
            return
        except BrokenProcessPool:
            while waiting:
                yield _decode_apart(decode, waiting.popleft())


def _decode_apart(decode: Callable[[T], R], batch: Sequence[tuple[int, T]]) -> Outcomes[R]:
    """A decoder died. Halve the batch until the file that kills it stands alone."""
    try:
        with _pool(1) as pool:
            return pool.submit(_decode, decode, batch).result()
    except BrokenProcessPool:
        if len(batch) == 1:
            return [(batch[0][0], UnreadableImage("its decoder crashed or ran out of memory"))]
    half = len(batch) // 2
    return _decode_apart(decode, batch[:half]) + _decode_apart(decode, batch[half:])


def _pool(workers: int) -> ProcessPoolExecutor:
    # Forked workers start at once and do not import the caller's main module again. They only run decoders.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), initializer=_follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _decode(decode: Callable[[T], R], batch: Sequence[tuple[int, T]]) -> Outcomes[R]:
    outcomes: Outcomes[R] = []
    for image, content in batch:
        try:
            outcomes.append((image, decode(content)))
        except UnreadableImage as error:
            outcomes.append((image, error.with_traceback(None)))
    return outcomes


def decode_square(preparation: Preparation, content: str | bytes) -> Decoded:
    picture = preparation.read(content)
    square = preparation.padded(fitted := preparation.fitted(picture))
    pixels = square.tobytes()
    low, high = (None, None) if square.dtype == np.uint8 else measure_range(square)
    digest = hashlib.sha256(pixels).digest()[:16]
    blank = pixels.count(pixels[0]) == len(pixels) if low is None else low == high
    has_marks = low is not None and bool(np.isinf(square).mean() > STRAY_PIXELS)
    grey = square.shape[2] == 1
    return Decoded(
        pixels, digest, grey, blank, low, high, has_marks, picture.has_fourth_band, picture.patient, fitted.shape[:2]
    )
