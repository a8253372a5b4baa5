"""`stoker data`: importing, listing and removing datasets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from stoker.cli.output import AsJson, ago, count, out, print_json, result, say, table
from stoker.client import Client

if TYPE_CHECKING:
    from stoker.api.datasets import DatasetDetail, DatasetView

app = typer.Typer(help="Import, list and remove datasets.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A dataset's name, or NAME@VERSION.", show_default=False)]
_LISTED = 10
_CLASSES_LISTED = 50


@app.command()
def add(
    path: Annotated[str, typer.Argument(help="A folder, archive, list file or s3:// prefix.", show_default=False)],
    settings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...", help="name, or keys of a spec's data, such as size=64.", show_default=False
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Import images once, to train on by name. An unchanged source is not imported again."""
    from stoker.cli.follow import job_bar
    from stoker.spec.text import parse_data_options

    options = parse_data_options(settings or [])
    client = Client()
    with job_bar("importing") as on_progress:
        dataset = client.data_add(path, on_progress=on_progress, **options)
    _print(dataset, as_json)


@app.command()
def ls(as_json: AsJson = False) -> None:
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
                len(each["classes"]),
                ago(each["added"]),
                each["source"],
            ]
            for each in datasets
        )
        out.print(
            table(
                ["NAME", "VERSION", "IMAGES", "CLASSES", "ADDED", "SOURCE"],
                rows,
                right=["VERSION", "IMAGES", "CLASSES"],
            )
        )
    else:
        say("No datasets yet. Add one with `stoker data add FOLDER`.")


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show a dataset's classes, splits, skipped files and duplicates."""
    _print(Client().data_show(name), as_json)


@app.command()
def rm(name: Name, as_json: AsJson = False) -> None:
    """Remove a dataset. The files that it was imported from are not touched."""
    removed = Client().data_rm(name)
    print_json(removed) if as_json else result(f"Removed {name}.")


def overview(dataset: DatasetDetail) -> list[str]:
    title = f"{dataset['name']}@{dataset['version']}"
    if dataset["job"]:
        return [f"{title} is being imported from {dataset['source']}."]
    splits = ", ".join(f"{sum(counts.values()):,} {split}" for split, counts in dataset["counts"].items())
    shape = f"{dataset['size']} px, {'grey' if dataset['channels'] == 1 else 'colour'}"
    lines = [
        f"{title}: {count(_images(dataset), 'image')} in {len(dataset['classes'])} classes ({splits}), {shape}.",
        *dataset["notes"],
    ]
    lines += [f"Skipped {each['path']}: {each['reason']}" for each in dataset["skipped"][:_LISTED]]
    if len(dataset["skipped"]) > _LISTED:
        lines.append(
            f"{len(dataset['skipped']):,} files were skipped in all. `stoker data show {title} --json` names them."
        )
    return lines


def _images(dataset: DatasetView) -> int:
    return sum(sum(counts.values()) for counts in dataset["counts"].values())


def _print(dataset: DatasetDetail, as_json: bool) -> None:
    if as_json:
        print_json(dataset)
        return
    result("\n".join(overview(dataset)))
    for paths in dataset["duplicates"][:_LISTED]:
        result(f"The same image: {', '.join(paths[:_LISTED])}")
    splits = [split.upper() for split in dataset["counts"]]
    rows = (
        [name, *(f"{counts.get(name, 0):,}" for counts in dataset["counts"].values())]
        for name in dataset["classes"][:_CLASSES_LISTED]
    )
    if splits:
        out.print(table(["CLASS", *splits], rows, right=splits))
    if len(dataset["classes"]) > _CLASSES_LISTED or len(dataset["duplicates"]) > _LISTED:
        say("--json has the full lists.", "dim")
