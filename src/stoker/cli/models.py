"""The commands that use a trained model."""

from collections.abc import Sequence
from pathlib import Path

import click

from stoker.cli import model_files, model_text
from stoker.cli.output import answer, count, force_option, json_option, print_json, result, say, size
from stoker.client import Client
from stoker.client.answer_files import names_folder
from stoker.runtime.errors import StokerError

app = click.Group()

model_argument = click.argument(
    "model", metavar="RUN", help="A run (its best checkpoint), RUN@last, RUN@STEP, or an exported .safetensors file."
)
split_option = click.option("--split", help="train, val or test. Default: test, or else val.")
threshold_option = click.option(
    "--threshold", type=click.FloatRange(0, 1), help="The probability at which to give sensitivity and specificity."
)


@app.command()
@model_argument
@click.argument(
    "data",
    required=False,
    help="Labelled images or texts: a folder, archive, table or dataset. Default: the run's own.",
)
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...", help="How to read a list, such as labels=FILE.")
@split_option
@threshold_option
@json_option
def evaluate(
    model: str, data: str | None, settings: Sequence[str], split: str | None, threshold: float | None, as_json: bool
) -> None:
    """Show how good a model is: its scores beside a baseline, where it errs, and its worst answers."""
    from stoker.cli.progress import job_bar

    options, client = {}, Client()
    if settings:
        # It takes longer to load than an existing result takes to fetch.
        from stoker.spec.text import parse_data_options

        options = parse_data_options(settings)
    with job_bar("evaluating") as bar:
        evaluation = client.evaluate(model, data, split=split, threshold=threshold, **bar, **options)
    if as_json:
        print_json(evaluation)
    else:
        model_text.print_evaluation(evaluation)


@app.command()
@click.argument("run", help="A run (its best checkpoint), RUN@last or RUN@STEP.")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    default=Path("report.html"),
    show_default=True,
    help="An .html file.",
)
@split_option
@threshold_option
@force_option
@json_option
def report(run: str, output: Path, split: str | None, threshold: float | None, force: bool, as_json: bool) -> None:
    """Write one HTML file with a run's data, splits, settings, curves, scores, mistakes and a methods paragraph."""
    from stoker.cli.progress import job_bar

    client = Client()
    with job_bar("evaluating") as bar:
        file = client.report(run, output, split=split, threshold=threshold, force=force, on_progress=bar["on_progress"])
    answer({"file": str(file), "bytes": file.stat().st_size}, f"Wrote {file} ({size(file.stat().st_size)}).", as_json)


@app.command()
@model_argument
@click.argument(
    "paths", nargs=-1, metavar="[PATH]...", help="Images or folders of them; or tables, JSONL or .txt files of texts."
)
@click.option("--text", "texts", multiple=True, help="A text to answer for. May be repeated.")
@click.option("--pair", "pairs", multiple=True, help="For a model of pairs: the second text, once for each --text.")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    help="Write a .csv or .json file, or a folder with a table, masks, drawn images and COCO JSON.",
)
@click.option("--threshold", type=click.FloatRange(0, 1), help="The score from which a detector gives a box.")
@force_option
@json_option
def predict(
    model: str,
    paths: Sequence[str],
    texts: Sequence[str],
    pairs: Sequence[str],
    output: Path | None,
    threshold: float | None,
    force: bool,
    as_json: bool,
) -> None:
    """Answer for images or texts. The run may still be training."""
    from stoker.cli.progress import job_bar

    if not paths and not texts:
        raise click.UsageError("Missing argument 'PATH...'. Give files or folders, or --text.")
    if pairs and len(pairs) != len(texts):
        raise click.UsageError("Give one --pair for each --text.")
    asked = list(zip(texts, pairs, strict=True)) if pairs else texts
    folder = output if output and names_folder(output) else None
    write = model_files.prediction_writer(output, paths, force=force) if output and not folder else None
    client = Client()
    with job_bar("predicting") as bar:
        predictions = client.predictions(model, *paths, texts=asked, output=folder, threshold=threshold, **bar)
    answers = model_text.naming_unreadable(predictions)
    if write:
        written = write(answers)
        answer({"file": str(output), "images": written}, f"Wrote {count(written, 'row')} to {output}.", as_json)
    elif as_json:
        model_files.print_json_list(answers)
    else:
        model_text.print_predictions(answers)
    if folder:
        say(f"The answers are in {folder}.")


@app.command()
@model_argument
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    default=Path("model.onnx"),
    show_default=True,
    help="A .onnx or .safetensors file, or for a model of texts a folder that Transformers loads.",
)
@click.option("--adapter", is_flag=True, help="Write only a language model's PEFT adapter into the folder.")
@force_option
@json_option
def export(model: str, output: Path, adapter: bool, force: bool, as_json: bool) -> None:
    """Write a model to take away, with the names of its outputs and its normalization or tokenizer."""
    from stoker.cli.progress import job_bar

    client = Client()
    with job_bar("exporting") as bar:
        exported = client.export(model, output, adapter=adapter, force=force, on_progress=bar["on_progress"])
    if as_json:
        print_json(exported)
        return
    result(f"Wrote {exported['file']} ({size(exported['bytes'])}).")
    if "tokenizer" in exported:
        result(f"Wrote its tokenizer, {exported['tokenizer']}.")
    if exported["difference"] is not None:
        where = "Under onnxruntime" if output.suffix == ".onnx" else "After merging"
        say(f"{where}, its results are within {exported['difference']:.1e} of the trained model's.")


@app.command()
@model_argument
@click.argument("image", help="One image file.")
@click.option(
    "--output", "-o", type=click.Path(path_type=Path), help="A new folder for the pictures. Default: IMAGE-inspection."
)
@click.option("--label", help="The class or column that Grad-CAM explains. Default: the answer.")
@json_option
def inspect(model: str, image: str, output: Path | None, label: str | None, as_json: bool) -> None:
    """Show what a model sees in one image: Grad-CAM, and each layer's activations and weights."""
    folder = output or Path(f"{Path(image).stem}-inspection")
    if not model_files.may_hold_inspection(folder):
        raise StokerError(f"{folder} already holds other files. Name a new folder with --output.")
    inspection = Client().inspect(model, image, label=label)
    model_files.write_inspection(inspection, folder)
    if as_json:
        print_json(inspection)
    else:
        model_text.print_inspection(inspection, folder)
