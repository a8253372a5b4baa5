"""Evaluations, predictions and inspections as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.cli.blocks import print_blocks
from stoker.cli.output import count, number, print_table, result, say
from stoker.tasks.registry import part

if TYPE_CHECKING:
    from stoker.api.models import Evaluation, Inspection, Prediction

_LISTED = 10
_ROWS_AT_ONCE = 1000
_TEXT_WIDTH = 60


def print_evaluation(evaluation: Evaluation) -> None:
    images = count(evaluation["images"], "image" if evaluation["split"] == "all" else f"{evaluation['split']} image")
    result(evaluation.get("verdict", f"{images}."), "bold")
    if evaluation["step"]:
        result(f"With the weights of step {evaluation['step']:,}.", "dim")
    for warning in evaluation["warnings"]:
        say(warning, "yellow")
    print_blocks(evaluation["blocks"])
    for each in evaluation["skipped"][:_LISTED]:
        say(f"Skipped {each['path']}: {each['reason']}", "yellow")
    if len(evaluation["skipped"]) > _LISTED:
        say("--json has the full list.", "dim")


def naming_unreadable(answers: Iterable[Prediction]) -> Iterator[Prediction]:
    unreadable = truncated = unfamiliar = 0
    for answer in answers:
        truncated += bool(answer.get("truncated"))
        unfamiliar += bool(answer.get("unfamiliar"))
        if "error" in answer and (unreadable := unreadable + 1) <= _LISTED:
            say(f"Cannot read {answer.get('path', 'a text')}: {answer['error']}", "yellow")
        yield answer
    if unreadable > _LISTED:
        say(f"{unreadable:,} files could not be read in all.", "yellow")
    if unfamiliar:
        say(
            f"Unfamiliar: {count(unfamiliar, 'input')} unlike the training set. Do not trust the answer there.",
            "yellow",
        )
    if truncated:
        say(f"Truncated {count(truncated, 'text')}: the model reads no more than it was trained to.", "yellow")


def print_predictions(answers: Iterator[Prediction]) -> None:
    while page := list(islice(answers, _ROWS_AT_ONCE)):
        shown: list[dict[str, str]] = [
            {} if "error" in each else part(each["task"], "answers").shown(each) for each in page
        ]
        columns = next((list(cells) for cells in shown if cells), [])
        if any(each.get("unfamiliar") for each in page):
            columns.append("")
            for each, cells in zip(page, shown, strict=True):
                cells[""] = "unfamiliar" if each.get("unfamiliar") else ""
        rows = ([_named(each), *map(cells.get, columns)] for each, cells in zip(page, shown, strict=True))
        print_table(["TEXT" if "text" in page[0] else "IMAGE", *map(str.upper, columns)], rows)


def _named(answer: Prediction) -> str:
    if "text" not in answer:
        return answer["path"]
    text = " ".join(" | ".join(filter(None, (answer["text"], answer.get("pair")))).split())
    return text if len(text) <= _TEXT_WIDTH else f"{text[: _TEXT_WIDTH - 1]}\N{HORIZONTAL ELLIPSIS}"


def print_inspection(inspection: Inspection, folder: Path) -> None:
    rows = (
        [
            layer["name"],
            layer["kind"],
            "x".join(map(str, layer["activations"]["shape"])),
            number(layer["activations"]["mean"]),
            number(layer["activations"]["std"]),
            f"{layer['activations']['zeros']:.1%}",
            f"{layer['parameters']:,}",
            number(layer["weights"]["std"] if layer["weights"] else None),
        ]
        for layer in inspection["layers"]
    )
    figures = ["MEAN", "STD", "ZEROS", "PARAMETERS", "WEIGHT STD"]
    if inspection["layers"]:
        print_table(["LAYER", "KIND", "OUTPUT", *figures], rows, right=figures)
    outputs = ", ".join(f"{each['name']} {each['value']}" for each in inspection["outputs"][:3])
    result(f"\n{inspection['path']}: {outputs}.", "bold")
    if inspection.get("unfamiliar"):
        say("It is unlike the training set. Do not trust the answer.", "yellow")
    if grad_cam := inspection["grad_cam"]:
        result(f"{grad_cam['picture']} shows what speaks for {grad_cam['label']}, at the layer {grad_cam['layer']}.")
    what = "Each layer's pictures and statistics are" if inspection["layers"] else "The drawn answer is"
    result(f"{what} in {folder}.")
