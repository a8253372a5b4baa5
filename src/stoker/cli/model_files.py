"""Predictions and inspections as files."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from stoker.client.answer_files import write_csv
from stoker.client.earlier_output import PREDICTIONS, require_no_input, require_replaceable
from stoker.runtime.errors import StokerError

if TYPE_CHECKING:
    from stoker.api.models import GradCam, Inspection, Prediction, TensorView

_INSPECTION = "inspection.json"
_PICTURE = re.compile(r"(input|grad-cam|\d+-.*-(activations|weights))\.png")


def prediction_writer(target: Path, inputs: Sequence[str], *, force: bool) -> Callable[[Iterable[Prediction]], int]:
    """Refuses a bad target before any work is done. The function that it returns gives the number of rows."""
    write = {".csv": write_csv, ".json": _write_json}.get(target.suffix.lower())
    if not write or target.is_dir():
        raise StokerError(
            f"--output: expected a file name that ends in .csv or .json, or a folder's, but found {target}."
        )
    require_no_input(target, inputs)
    require_replaceable(target, PREDICTIONS, force=force)
    with _scratch_beside(target):
        pass

    def write_whole(answers: Iterable[Prediction]) -> int:
        with _scratch_beside(target) as scratch:
            with (scratch / "file").open("w", encoding="utf-8", newline="") as file:
                rows = write(answers, file)
            (scratch / "file").replace(target)
        return rows

    return write_whole


def print_json_list(answers: Iterable[Prediction]) -> None:
    _write_json(answers, sys.stdout)


def _write_json(answers: Iterable[Prediction], file: TextIO) -> int:
    rows = 0
    for rows, answer in enumerate(answers, 1):
        file.write(("[" if rows == 1 else ",\n") + json.dumps(answer))
    file.write("]\n")
    return rows


def may_hold_inspection(folder: Path) -> bool:
    """Writing one removes the folder's pictures, so they must all be an earlier inspection's."""
    if not folder.is_dir():
        return not os.path.lexists(folder)
    pictures = list(folder.glob("*.png"))
    return not pictures or ((folder / _INSPECTION).exists() and all(_PICTURE.fullmatch(each.name) for each in pictures))


def write_inspection(inspection: Inspection, folder: Path) -> None:
    """Replaces an earlier one there. Each `picture` in `inspection` becomes the path of its file."""
    holders: dict[str, Inspection | GradCam | TensorView | None] = {
        "input": inspection,
        "grad-cam": inspection["grad_cam"],
    }
    for number, layer in enumerate(inspection["layers"], 1):
        stem = f"{number:03d}-" + re.sub(r"[^\w.]", "_", layer["name"])[:100]
        holders |= {f"{stem}-activations": layer["activations"], f"{stem}-weights": layer["weights"]}
    with _scratch_beside(folder / _INSPECTION) as scratch:
        for name, holder in holders.items():
            if holder:
                (scratch / f"{name}.png").write_bytes(b64decode(holder["picture"]))
                holder["picture"] = str(folder / f"{name}.png")
        (scratch / _INSPECTION).write_text(json.dumps(inspection, indent=2))
        for earlier in folder.glob("*.png"):
            earlier.unlink()
        for path in list(scratch.iterdir()):
            path.replace(folder / path.name)


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".stoker-") as scratch:
            yield Path(scratch)
    except OSError as error:
        raise StokerError(f"Could not write {target}: {error.strerror}. Name another place with --output.") from None
