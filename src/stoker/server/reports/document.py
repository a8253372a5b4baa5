"""The report's sections, in order. It knows no task: results and the dataset's labels come as blocks."""

import json
import time
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from stoker.api.blocks import Block, GalleryItem
from stoker.api.datasets import DatasetDetail
from stoker.api.reports import REPORT_MARK
from stoker.api.runs import RunDetail
from stoker.datasets.families import open_dataset
from stoker.datasets.images.thumbnails import thumbnail
from stoker.datasets.names import counted
from stoker.datasets.packed import PackedDataset
from stoker.datasets.text.store import TextVersion
from stoker.datasets.version import DatasetVersion
from stoker.runtime.folds import parse_fold_id
from stoker.runtime.redaction import HIDDEN
from stoker.server.reports.blocks import Illustrate, draw, panel, table
from stoker.server.reports.charts import Series, chart, span
from stoker.server.reports.markup import Markup, tag
from stoker.server.reports.methods import methods

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_CHARTS = 8


def report(
    run: RunDetail,
    about: DatasetDetail | None,
    dataset: DatasetVersion | None,
    evaluation: Mapping[str, Any],
    curves: list[Series],
    folds: list[Block],
) -> str:
    """The whole file.

    Args:
        run: The one that trained the model.
        about: Its dataset, as the API shows it. None once that is deleted.
        dataset: The same, opened.
        evaluation: Of one of its splits.
        curves: The run's metrics, by step.
        folds: The cross-validation that the run is part of, if any.
    """
    illustrate = _illustrator(dataset, evaluation["split"])
    made = time.strftime("%Y-%m-%d", time.localtime(run["ended"] or time.time()))
    unfinished = [] if run["state"] == "finished" else [f"The run is {run['state']}, and has not finished training."]
    fold = parse_fold_id(evaluation["dataset"])[1]
    sections = {
        "All folds": [draw(block, illustrate) for block in folds],
        f"Results of fold {fold.number} alone" if fold else "Results": [
            draw(block, illustrate) for block in evaluation["blocks"]
        ],
        "Data": [_data(about, dataset), *(draw(block, illustrate) for block in _labels(dataset))]
        if about and dataset
        else [panel("Splits", f"The dataset ({evaluation['dataset']}) has been deleted, so it is not shown.", [])],
        "Training": [*_curves(curves), _settings(run["spec"])],
    }
    body = tag(
        "main",
        tag("h1", run["name"]),
        tag("p", f"Run {run['id']}, by {run['user']}, {made}. Weights of step {evaluation['step']:,}.", class_="about"),
        tag("p", _of_all_folds(folds[0]) if folds else evaluation.get("verdict", ""), class_="verdict"),
        (tag("p", warning, class_="warning") for warning in [*unfinished, *evaluation["warnings"]]),
        tag("h2", "Methods"),
        tag("p", methods(run, dataset, evaluation)),
        (
            part
            for name, panels in sections.items()
            if panels
            for part in (tag("h2", name), tag("div", panels, class_="panels"))
        ),
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        Markup(REPORT_MARK),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", run["name"]),
        tag("style", Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))),
    )
    return f"<!doctype html>{tag('html', head, tag('body', body), lang='en')}\n"


def _of_all_folds(block: Block) -> str:
    """A sweep's report is that of its best fold, whose own score must not pass for the result."""
    assert block["kind"] == "table"
    figure, spread, *each = block["rows"][0]
    return f"Over {counted(len(each), 'fold')}, {figure} is {spread} (mean ± standard deviation)."


def _labels(dataset: DatasetVersion) -> list[Block]:
    """A version counts its labels once, in the splits that it was imported with."""
    if not dataset.rows:
        return dataset.blocks()
    blocks = open_dataset(dataset.folder).blocks()
    for block in blocks:
        if block["kind"] == "table":
            block["title"] += ", before the folds were drawn" if dataset.fold else ", as imported"
    return blocks


def _illustrator(dataset: DatasetVersion | None, evaluated: str) -> Illustrate:
    opened = cache(dataset.split) if isinstance(dataset, PackedDataset) else None

    def illustrate(item: GalleryItem) -> GalleryItem:
        split = item.get("split", evaluated)
        if "picture" in item or "text" in item:
            return item
        if isinstance(dataset, TextVersion):
            (example,) = dataset.examples(split, indices=[item["index"]])["texts"]
            return item | {"text": "\n".join(part["text"] for part in example["parts"])}
        return item | {"picture": thumbnail(opened(split).images[item["index"]])} if opened else item

    return illustrate


def _data(about: DatasetDetail, dataset: DatasetVersion) -> Markup:
    rows = [[f"{split} split", f"{size:,}"] for split, size in dataset.sizes.items()]
    rows += [["skipped", f"{len(about['skipped']):,}"], ["sets of exact copies", f"{len(about['duplicates']):,}"]]
    rows += [["sets of near-duplicates", f"{len(about['near_duplicates']):,}"]]
    body = [table(["", f"{dataset.input}s"], rows), *(tag("p", note) for note in about["notes"])]
    named = f"{about['name']}, version {about['version']} ({about['id']}): {about['target']}."
    return panel("Splits", named, body)


def _curves(curves: list[Series]) -> Iterator[Markup]:
    """A metric's training and validation curves share a chart."""
    for name in list(dict.fromkeys(each.name.partition("/")[2] for each in curves))[:_MOST_CHARTS]:
        lines = [each for each in curves if each.name.partition("/")[2] == name]
        spans = (0, max(1, *(each.x[-1] for each in lines))), span([y for each in lines for y in each.y])
        yield panel(name, "", chart(name, lines, ("step", ""), spans, height=200))


def _settings(spec: Mapping[str, Any]) -> Markup:
    def rows(section: Mapping[str, Any], prefix: str) -> Iterator[list[str]]:
        for key, value in section.items():
            if isinstance(value, dict) and value:
                yield from rows(value, f"{prefix}{key}.")
            else:
                # A report is passed around, and `env` is where people put their keys.
                shown = HIDDEN if prefix == "env." else value
                yield [f"{prefix}{key}", shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)]

    return panel("Settings", "With every automatic choice made.", [table(["key", "value"], rows(spec, ""))])
