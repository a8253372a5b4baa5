"""Predictions as files on the client's machine: a table, masks, drawn images and COCO JSON."""

from __future__ import annotations

import csv
import json
import os
import re
import tempfile
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from stoker.client.earlier_output import PREDICTIONS, is_replaceable, require_no_input
from stoker.runtime.cells import as_text
from stoker.runtime.errors import ConflictError, StokerError
from stoker.tasks.registry import part

if TYPE_CHECKING:
    from stoker.api.models import Prediction

_TABLE, _COCO = "predictions.csv", "coco.json"
# For each image that an answer may carry, where it goes.
_FOLDERS = {"mask.png": "masks", "drawn.jpg": "drawn"}


def names_folder(path: Path) -> bool:
    """A version, as in `model-1.2`, is no suffix."""
    return not re.fullmatch(r"\.[A-Za-z]\w*", path.suffix)


class AnswerFolder:
    """Refuses a bad `folder` before any work is done. Without one, only masks are written, to a temporary one."""

    def __init__(self, folder: str | Path | None, inputs: Sequence[str | Path]) -> None:
        self._folder = None if folder is None else Path(folder).expanduser()
        self._is_asked_for = folder is not None
        tops = [each if Path(each).is_dir() else Path(each).parent for each in inputs]
        self._top = os.path.commonpath([os.path.abspath(each) for each in tops] or [""])  # noqa: PTH100
        self._taken: set[str] = set()
        if self._folder:
            _prepare(self._folder, inputs)

    def written(self, answers: Iterable[Prediction]) -> Iterator[Prediction]:
        """The answers, with the paths of their files in place of the files."""
        try:
            if self._is_asked_for:
                yield from self._with_tables(map(self._unpacked, answers))
            else:
                yield from map(self._unpacked, answers)
        except OSError as error:
            raise StokerError(f"Could not write into {self._folder}: {error}. Name another folder.") from None

    def _unpacked(self, answer: Any) -> Any:
        if not (files := answer.pop("files", None)):
            return answer
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="stoker-answers-"))
        stem = self._stem(answer["path"])
        for name, content in files.items():
            key, _, suffix = name.partition(".")
            file = self._folder.absolute() / _FOLDERS[name] / f"{stem}.{suffix}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b64decode(content))
            answer[key] = str(file)
        return answer

    def _stem(self, path: str) -> str:
        """As below the inputs' common folder. Of `a.jpg` and `a.png`, the second becomes `a-2`."""
        parts = [each for each in Path(os.path.relpath(path, self._top)).with_suffix("").parts if each != ".."]
        stem = plain = "/".join(parts)
        number = 1
        while stem.casefold() in self._taken:
            stem = f"{plain}-{(number := number + 1)}"
        self._taken.add(stem.casefold())
        return stem

    def _with_tables(self, answers: Iterator[Any]) -> Iterator[Prediction]:
        """Answers and annotations wait in files, so that memory does not grow with them."""
        assert self._folder
        # It marks the folder as a prediction's, even if this one is cut short.
        (self._folder / _TABLE).touch()
        images: list[dict[str, Any]] = []
        with tempfile.TemporaryFile("w+") as rows, tempfile.TemporaryFile("w+") as annotations:
            names, count = [], 0
            for answer in answers:
                if coco := answer.pop("coco", None):
                    names, size = coco["categories"], {key: answer[key] for key in ("width", "height")}
                    images.append({"id": len(images) + 1, "file_name": answer["path"], **size})
                    for each in coco["annotations"]:
                        count += 1
                        annotations.write(
                            ",\n" * (count > 1) + json.dumps({"id": count, "image_id": len(images), **each})
                        )
                print(json.dumps(answer), file=rows)
                yield answer
            rows.seek(0)
            with (self._folder / _TABLE).open("w", encoding="utf-8", newline="") as table:
                write_csv(map(json.loads, rows), table)
            if images:
                categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
                opening = json.dumps({"info": {}, "categories": categories, "images": images})[:-1]
                annotations.seek(0)
                with (self._folder / _COCO).open("w", encoding="utf-8") as file:
                    file.writelines(chain([opening, ', "annotations": [\n'], annotations, ["]}\n"]))


def _prepare(folder: Path, inputs: Sequence[str | Path]) -> None:
    """A dataset's folder has `masks` too, and those must never be written over."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        require_no_input(table := folder / _TABLE, inputs)
        others = [name for name in (_TABLE, *_FOLDERS.values(), _COCO) if os.path.lexists(folder / name)]
        if others and not (table.exists() and is_replaceable(table, PREDICTIONS)):
            raise ConflictError(f"{folder / others[0]} is not from an earlier prediction. Name another folder.")
    except OSError as error:
        raise StokerError(f"Could not write into {folder}: {error.strerror}. Name another folder.") from None


def write_csv(answers: Iterable[Prediction], file: TextIO) -> int:
    """Returns the number of rows."""
    # The first answer that is no error gives the columns.
    answers, ahead = iter(answers), []
    for answer in answers:
        ahead.append(answer)
        if "error" not in answer:
            break
    in_full = part(ahead[-1]["task"], "answers").in_full
    columns = [name for name, _ in in_full(ahead[-1])]
    named = [key for key in ("path", "text", "pair") if key == "path" or key in ahead[-1]]
    table, rows = csv.writer(file), 0
    last = ["error", *(["unfamiliar"] if "unfamiliar" in ahead[-1] else [])]
    table.writerow(map(as_text, [*named, *columns, *last]))
    for answer in chain(ahead, answers):
        values = [""] * len(columns) if "error" in answer else [value for _, value in in_full(answer)]
        cells = (*(answer.get(key, "") for key in named), *values, *map(answer.get, last))
        table.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
        rows += 1
    return rows
