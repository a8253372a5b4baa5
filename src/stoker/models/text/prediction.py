"""Answers for many texts, a few at a time, so that memory does not grow with their number."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from stoker.datasets.families import Progress
from stoker.datasets.text.inputs import Asked, read_inputs
from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run


def write_answers(
    run: Run,
    request: dict[str, Any],
    progress: Progress,
    columns: Sequence[str],
    answer_batch: Callable[[list[Asked]], Iterable[dict[str, Any]]],
    *,
    read: Callable[[str, str, Sequence[str]], Iterable[Asked]] = read_inputs,
    at_once: int = 256,
) -> dict[str, Any]:
    """Do a prediction job: one line of JSON for each text.

    Args:
        run: The job.
        request: Its `texts`, and its `inputs`, which are files.
        progress: Hears the texts that are done.
        columns: Those of a table that the model reads.
        answer_batch: For each text, the answer's keys, `task` among them.
        read: Gives a file's texts.
        at_once: The most that `answer_batch` gets.

    Returns:
        The job's result, but for its `step`.
    """

    def asked() -> Iterator[Asked]:
        yield from (Asked((text,) if isinstance(text, str) else tuple(text)) for text in request.get("texts", ()))
        for each in request["inputs"]:
            yield from read(each["path"], each["name"], columns)

    # The first pass also finds a bad line before any time is spent.
    if not (total := sum(1 for _ in asked())):
        raise StokerError(f"There are no texts in {request['inputs'][0]['name']}. Give a table, or .txt files.")
    waiting, done = asked(), 0
    with (run.output / request["file"]).open("w", encoding="utf-8") as lines:
        while batch := list(islice(waiting, at_once)):
            for each, answer in zip(batch, answer_batch(batch), strict=True):
                print(json.dumps(each.keys | answer), file=lines)
            progress(done := done + len(batch), total)
    return {"file": request["file"], "images": total, "unreadable": 0}
