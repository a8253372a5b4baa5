"""`stoker data`: importing, listing and removing datasets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from stoker.cli.blocks import print_blocks
from stoker.cli.output import ago, answer, count, json_option, print_json, print_table, result, say
from stoker.client import Client
from stoker.runtime.errors import StokerError

if TYPE_CHECKING:
    from stoker.api.datasets import DatasetDetail, DatasetView, TokenizedExample

app = click.Group(help="Import, list and remove datasets.")

name_argument = click.argument("name", metavar="NAME", help="A dataset's name, or NAME@VERSION.")
_LISTED = 10


@app.command()
@click.argument("path", help="A folder, archive, list file or s3:// prefix.")
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...", help="name, or keys of a spec's data, such as size=64.")
@json_option
def add(path: str, settings: Sequence[str], as_json: bool) -> None:
    """Import images once, to train on by name. An unchanged source is not imported again."""
    from stoker.cli.progress import job_bar
    from stoker.spec.text import parse_data_options

    options = parse_data_options(settings)
    client = Client()
    with job_bar("importing") as bar:
        dataset = client.data_add(path, **bar, **options)
    _print(dataset, as_json)


@app.command()
@json_option
def ls(as_json: bool) -> None:
    """List datasets, newest first."""
    datasets = Client().data_ls()
    if as_json:
        print_json(datasets)
    elif datasets:
        rows = (
            [
                each["name"],
                each["version"],
                "importing" if each["job"] else f"{_images(each):,}",
                each["task"],
                each["target"],
                each["user"],
                ago(each["added"]),
                each["source"],
            ]
            for each in datasets
        )
        print_table(
            ["NAME", "VERSION", "IMAGES", "TASK", "TARGET", "USER", "ADDED", "SOURCE"],
            rows,
            right=["VERSION", "IMAGES"],
        )
    else:
        say("No datasets yet. Add one with `stoker data add FOLDER`.")


@app.command()
@name_argument
@click.option("--model", help="For generation: show the example under this model's chat template.")
@json_option
def show(name: str, model: str | None, as_json: bool) -> None:
    """Show a dataset's task, labels, splits, skipped files and duplicates. For generation, also an example."""
    client = Client()
    dataset, example = client.data_show(name), None
    if model or (dataset["templated"] and not as_json):
        try:
            example = client.data_example(name, model=model)
        except StokerError as error:
            if model:
                raise
            say(f"No example can be shown. {error}", "yellow")
    if example and as_json:
        print_json({**dataset, "example": example})
        return
    _print(dataset, as_json)
    if example:
        _print_example(example)


@app.command()
@name_argument
@json_option
def rm(name: str, as_json: bool) -> None:
    """Remove a dataset. The files that it was imported from are not touched."""
    removed = Client().data_rm(name)
    answer(removed, f"Removed {name}.", as_json)


def overview(dataset: DatasetDetail) -> list[str]:
    title = f"{dataset['name']}@{dataset['version']}"
    if dataset["job"]:
        return [f"{title} is being imported from {dataset['source']}."]
    splits = ", ".join(f"{sum(counts.values()):,} {split}" for split, counts in dataset["counts"].items())
    shape = f", {dataset['size']} px, {'grey' if dataset['channels'] == 1 else 'colour'}" if dataset["size"] else ""
    inputs = count(_images(dataset), dataset["input"])
    labels = f"{'in' if dataset['classes'] else 'with'} {dataset['target']}"
    lines = [
        f"{title}: {inputs} {labels} ({splits}){shape}. The task is {dataset['task']}.",
        *dataset["notes"],
    ]
    lines += [f"Skipped {each['path']}: {each['reason']}" for each in dataset["skipped"][:_LISTED]]
    if len(dataset["skipped"]) > _LISTED:
        skipped = count(len(dataset["skipped"]), "text" if dataset["input"] == "text" else "file")
        lines.append(f"{skipped} were skipped in all. `stoker data show {title} --json` names them.")
    return lines


def _images(dataset: DatasetView) -> int:
    return sum(sum(counts.values()) for counts in dataset["counts"].values())


def _print(dataset: DatasetDetail, as_json: bool) -> None:
    if as_json:
        print_json(dataset)
        return
    result("\n".join(overview(dataset)))
    for paths in dataset["duplicates"][:_LISTED]:
        result(f"The same {dataset['input']}: {', '.join(paths[:_LISTED])}")
    for paths in dataset["near_duplicates"][:_LISTED]:
        result(f"Near-duplicates: {', '.join(paths[:_LISTED])}")
    if max(len(dataset["duplicates"]), len(dataset["near_duplicates"])) > _LISTED:
        say("--json has the full list.", "dim")
    print_blocks(dataset["blocks"])


def _print_example(example: TokenizedExample) -> None:
    learnt = f"{example['learnt']:,} of its {count(example['tokens'], 'token')}"
    result(f"\n{example['path']} as {example['model']} gets it. It learns {learnt}, those in [[ ]]:")
    for parts in example["sequences"][:_LISTED]:
        result("".join(f"[[{part['text']}]]" if part["marked"] else part["text"] for part in parts))
    for note in example["notes"]:
        say(note, "yellow")
