"""What a fold's run leaves for its cross-validation: its figures, and its answer for each held-out input."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from stoker.models.leaks import figures_of
from stoker.runtime.files import write_json, write_text
from stoker.runtime.folders import RunFolder


def write_held_out(run: RunFolder, evaluation: Mapping[str, Any], answers: Iterable[Mapping[str, Any]]) -> None:
    """`evaluation` is of the test split. Each answer is as `predict` gives it, with the label as `truth`."""
    run.review.mkdir(exist_ok=True)
    write_text(run.held_out_answers, "".join(f"{json.dumps(answer)}\n" for answer in answers))
    write_json(run.held_out_figures, figures_of(evaluation))
