"""The commands that use a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from stoker.cli import model_files, model_text
from stoker.cli.output import AsJson, count, print_json, result, say, size
from stoker.client import Client
from stoker.runtime.errors import StokerError

app = typer.Typer()

Model = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A run (its best checkpoint), RUN@last, RUN@STEP, or an exported .safetensors file.",
        show_default=False,
    ),
]


@app.command()
def evaluate(
    model: Model,
    data: Annotated[
        str | None,
        typer.Argument(help="Labelled images: a folder, archive, list or dataset. Default: the run's own."),
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="How to read a list, such as labels=FILE.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="train, val or test. Default: test, or else val.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how good a model is: accuracy, each class, the confusion matrix and its surest mistakes."""
    from stoker.cli.follow import job_bar
    from stoker.spec.text import parse_data_options

    options, client = parse_data_options(settings or []), Client()
    with job_bar("evaluating") as on_progress:
        evaluation = client.evaluate(model, data, split=split, on_progress=on_progress, **options)
    print_json(evaluation) if as_json else model_text.print_evaluation(evaluation)


@app.command()
def predict(
    model: Model,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Images, or folders of them.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a .csv or .json file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Classify images. The run may still be training."""
    from stoker.cli.follow import job_bar

    write = model_files.prediction_writer(output) if output else None
    client = Client()
    with job_bar("predicting") as on_progress:
        answers = model_text.naming_unreadable(client.predictions(model, *paths, on_progress=on_progress))
    if write:
        written = write(answers)
        print_json({"file": str(output), "images": written}) if as_json else result(
            f"Wrote {count(written, 'row')} to {output}."
        )
    elif as_json:
        model_files.print_json_list(answers)
    else:
        model_text.print_predictions(answers)


@app.command()
def export(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .onnx or .safetensors file.")] = Path("model.onnx"),
    as_json: AsJson = False,
) -> None:
    """Write a model as one file, with its class names and normalization inside."""
    from stoker.cli.follow import job_bar

    client = Client()
    with job_bar("exporting") as on_progress:
        exported = client.export(model, output, on_progress=on_progress)
    if as_json:
        print_json(exported)
        return
    result(f"Wrote {exported['file']} ({size(exported['bytes'])}).")
    if exported["difference"] is not None:
        say(f"Under onnxruntime, its probabilities are within {exported['difference']:.1e} of the trained model's.")


@app.command()
def inspect(
    model: Model,
    image: Annotated[str, typer.Argument(help="One image file.", show_default=False)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new folder for the pictures. Default: IMAGE-inspection.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="The class that Grad-CAM explains. Default: the answer.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a model sees in one image: Grad-CAM, and each layer's activations and weights."""
    folder = output or Path(f"{Path(image).stem}-inspection")
    if not model_files.may_hold_inspection(folder):
        raise StokerError(f"{folder} already holds other files. Name a new folder with --output.")
    inspection = Client().inspect(model, image, label=label)
    model_files.write_inspection(inspection, folder)
    print_json(inspection) if as_json else model_text.print_inspection(inspection, folder)
