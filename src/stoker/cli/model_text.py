"""Evaluations, predictions and inspections as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.cli.output import DASH, count, number, out, plain, result, say, table

if TYPE_CHECKING:
    from stoker.api.models import Evaluation, Inspection, Prediction

_LISTED = 10
_CLASSES_LISTED = 30
_WIDEST_MATRIX = 16
_ROWS_AT_ONCE = 1000


def percent(share: float | None) -> str:
    return DASH if share is None else f"{share:.1%}"


def print_evaluation(evaluation: Evaluation) -> None:
    classes, (low, high) = evaluation["classes"], evaluation["accuracy_interval"]
    images = count(evaluation["images"], "image" if evaluation["split"] == "all" else f"{evaluation['split']} image")
    result(images + (f", with the weights of step {evaluation['step']:,}" if evaluation["step"] else ""), "bold")
    if evaluation["split"] in ("all", "train"):
        say("Any of these images that the model was trained on make it look better than it is.", "dim")
    figures = [
        ("Accuracy", percent(evaluation["accuracy"]), f"95% interval: {percent(low)} to {percent(high)}"),
        ("Balanced accuracy", percent(evaluation["balanced_accuracy"]), "the mean recall of the classes"),
        ("Majority baseline", percent(evaluation["majority_baseline"]), "from always naming the largest class"),
    ]
    if len(classes) > 5:
        figures.insert(1, ("Top-5 accuracy", percent(evaluation["top5_accuracy"]), ""))
    out.print(table(["", "", ""], figures))
    _print_classes(evaluation)
    _print_confusion(evaluation)
    if evaluation["mistakes"]:
        result("\nThe most confident mistakes", "bold")
        rows = (
            [each["path"], each["truth"], each["label"], percent(each["probability"])]
            for each in evaluation["mistakes"][:_LISTED]
        )
        out.print(table(["IMAGE", "TRUTH", "ANSWER", "PROBABILITY"], rows, right=["PROBABILITY"]))
    for each in evaluation["skipped"][:_LISTED]:
        say(f"Skipped {each['path']}: {each['reason']}", "yellow")
    if len(evaluation["skipped"]) > _LISTED or len(classes) > _WIDEST_MATRIX:
        say("--json has the full lists.", "dim")


def _print_classes(evaluation: Evaluation) -> None:
    reports = list(evaluation["per_class"].items())
    if len(reports) > _CLASSES_LISTED:
        result(f"\nThe {_CLASSES_LISTED} classes with the lowest recall", "bold")
        reports = sorted(reports, key=lambda pair: (not pair[1]["images"], pair[1]["recall"] or 0))[:_CLASSES_LISTED]
    else:
        result("")
    rows = (
        [
            name,
            f"{report['images']:,}",
            percent(report["precision"]),
            percent(report["recall"]),
            next((each["path"] for each in report["top_images"]), None),
        ]
        for name, report in reports
    )
    figures = ["IMAGES", "PRECISION", "RECALL"]
    out.print(table(["CLASS", *figures, "TOP IMAGE"], rows, right=figures))


def _print_confusion(evaluation: Evaluation) -> None:
    classes, confusion = evaluation["classes"], evaluation["confusion"]
    if len(classes) > _WIDEST_MATRIX:
        cells = [(each["row"], each["column"]) for each in evaluation["cells"] if each["row"] != each["column"]]
        worst = nlargest(_LISTED, cells, key=lambda cell: confusion[cell[0]][cell[1]])
        result("\nThe most frequent confusions", "bold")
        pairs = ([classes[row], classes[column], f"{confusion[row][column]:,}"] for row, column in worst)
        out.print(table(["TRUTH", "ANSWER", "IMAGES"], pairs, right=["IMAGES"]))
        return
    result("\nRows are the truth, and columns the model's answer", "bold")
    headers = [name if len(name) <= 6 else f"{name[:5]}\N{HORIZONTAL ELLIPSIS}" for name in classes]
    rows = (
        [name, *(plain(cell, "dim" if not cell else "green" if at == row else "red") for at, cell in enumerate(cells))]
        for row, (name, cells) in enumerate(zip(classes, confusion, strict=True))
    )
    out.print(table(["", *headers], rows, right=headers))


def naming_unreadable(answers: Iterable[Prediction]) -> Iterator[Prediction]:
    unreadable = 0
    for answer in answers:
        if "error" in answer and (unreadable := unreadable + 1) <= _LISTED:
            say(f"Cannot read {answer['path']}: {answer['error']}", "yellow")
        yield answer
    if unreadable > _LISTED:
        say(f"{unreadable:,} files could not be read in all.", "yellow")


def print_predictions(answers: Iterator[Prediction]) -> None:
    while page := list(islice(answers, _ROWS_AT_ONCE)):
        rows = ([each["path"], *_ranking(each["probabilities"])] for each in page)
        out.print(table(["IMAGE", "LABEL", "PROBABILITY", "NEXT"], rows, right=["PROBABILITY"]))


def _ranking(probabilities: dict[str, float]) -> list[str | None]:
    if not probabilities:
        return [None, None, None]
    (label, chance), *others = nlargest(3, probabilities.items(), key=lambda pair: pair[1])
    return [label, percent(chance), ", ".join(f"{name} {percent(share)}" for name, share in others)]


def print_inspection(inspection: Inspection, folder: Path) -> None:
    rows = (
        [
            layer["name"],
            layer["kind"],
            "x".join(map(str, layer["activations"]["shape"])),
            number(layer["activations"]["mean"]),
            number(layer["activations"]["std"]),
            percent(layer["activations"]["zeros"]),
            f"{layer['parameters']:,}",
            number(layer["weights"]["std"] if layer["weights"] else None),
        ]
        for layer in inspection["layers"]
    )
    figures = ["MEAN", "STD", "ZEROS", "PARAMETERS", "WEIGHT STD"]
    out.print(table(["LAYER", "KIND", "OUTPUT", *figures], rows, right=figures))
    label, chance, others = _ranking(inspection["probabilities"])
    result(f"\n{inspection['path']}: {label} {chance}, then {others}.", "bold")
    if grad_cam := inspection["grad_cam"]:
        result(f"{grad_cam['picture']} shows what speaks for {grad_cam['label']}, at the layer {grad_cam['layer']}.")
    result(f"Each layer's pictures and statistics are in {folder}.")
