"""What can be done with a trained model: `RUN`, `RUN@last`, `RUN@STEP`, or an exported .safetensors file."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.api.reports import REPORT_MARK
from stoker.client.answer_files import AnswerFolder, names_folder
from stoker.client.connection import ON_SERVER, Connection
from stoker.client.sweep_scores import of_sweep, sweep_named
from stoker.runtime.checkpoints import split_checkpoint
from stoker.runtime.errors import ConflictError, NotFoundError, StokerError

if TYPE_CHECKING:
    from stoker.api.jobs import JobView
    from stoker.api.models import Evaluation, Exported, Inspection, Prediction
    from stoker.client.placement import Placer
    from stoker.client.uploads import OnUpload

    OnProgress = Callable[[JobView], object] | None

# Up to this many files are sent to the model that the server keeps warm. A job has to load it first.
_FEW = 16
_SMALL_BYTES = 32 << 20
_EXPORT_SUFFIXES = (".onnx", ".safetensors")
# Files that may hold many texts, each of which gets an answer.
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods", ".parquet")


class ModelCalls(Connection):
    def evaluate(
        self,
        model: str | Path,
        data: str | Path | None = None,
        /,
        *,
        split: str | None = None,
        threshold: float | None = None,
        on_progress: OnProgress = None,
        on_upload: OnUpload | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score a model, and wait for that.

        Args:
            model: A model.
            data: Labelled images, or a dataset's name. By default, the run's own dataset.
            split: train, val or test. By default test, or else val.
            threshold: The probability, from 0 to 1, at which to give each class's sensitivity and specificity.
            on_progress: As for `data_add`.
            on_upload: As for `train`.
            **options: The keys of a spec's `data` that read a list.

        Returns:
            The `task`, its figures, such as `accuracy` or `mae`, the `verdict`, `warnings`, and `blocks` to show.
                Of a cross-validation, the figures are the means of all its folds.
        """
        request: dict[str, Any] = {"model": self._reference(model), "split": split, "threshold": threshold}
        if data is not None or options:
            from stoker.client.specs import absolute_paths

            located = absolute_paths("data", {"path": data, **options}, Path.cwd())
            request["data"] = self._placer(on_upload).data(located)
        evaluation: Evaluation = self._work("/models/evaluations", request, on_progress)[1]
        name, checkpoint = split_checkpoint(request["model"])
        if str(model).endswith(".safetensors") or not (sweep := sweep_named(self, name)):
            return evaluation
        is_plain = "data" not in request and threshold is None and checkpoint in (None, "best")
        return of_sweep(sweep, evaluation, is_held_out=is_plain and evaluation["split"] == "test")

    def report(
        self,
        run: str,
        output: str | Path = "report.html",
        *,
        split: str | None = None,
        threshold: float | None = None,
        force: bool = False,
        on_progress: OnProgress = None,
    ) -> Path:
        """Write one self-contained HTML file: a run's data, splits, settings, curves, scores, mistakes and methods.

        Args:
            run: `RUN`, `RUN@last` or `RUN@STEP`.
            output: The file, whose name ends in .html.
            split: As for `evaluate`.
            threshold: As for `evaluate`.
            force: Overwrite a file that is no earlier report.
            on_progress: As for `data_add`.

        Returns:
            The file.

        Raises:
            ConflictError: Without `force`, if the file exists and is no report.
        """
        target = Path(output).expanduser()
        if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
            raise StokerError(f"Expected a file name that ends in .html, but found {output}.")
        if os.path.lexists(target) and not force and not _is_report(target):
            raise ConflictError(f"{target} exists. Name another file with --output, or overwrite it with --force.")
        request = {"model": self._reference(run), "split": split, "threshold": threshold}
        job, _ = self._work("/models/evaluations", request, on_progress)
        self.download(f"/models/evaluations/{job}/report", target)
        return target

    def predict(
        self,
        model: str | Path,
        /,
        *paths: str | Path,
        texts: Sequence[str | tuple[str, str]] = (),
        output: str | Path | None = None,
        threshold: float | None = None,
        on_progress: OnProgress = None,
    ) -> list[Prediction]:
        """Answer for images or texts. The run may still be training.

        Args:
            model: A model.
            *paths: Images, or folders of them. For a model of texts: tables, JSONL or .txt files, or folders of .txt.
            texts: Texts, or pairs of texts.
            output: A folder for `predictions.csv`, and with masks or boxes for `masks/`, `drawn/` and `coco.json`.
                Without it, masks go into a new temporary folder.
            threshold: The score from which a detector gives a box. By default, the one that its validation chose.
            on_progress: As for `data_add`.

        Returns:
            For each input, its `path` or `text` and the task's answer, such as `label` and `probabilities`, or
                `values`. A file that cannot be read has an `error` instead.

        Raises:
            StokerError: If no image can be read.

        Example:
            >>> for answer in client.predict("flowers", "photos/"):
            ...     print(answer["path"], answer.get("label"))
            >>> client.predict("banking", texts=["My card is late."])[0]["label"]
        """
        return list(
            self.predictions(model, *paths, texts=texts, output=output, threshold=threshold, on_progress=on_progress)
        )

    def predictions(
        self,
        model: str | Path,
        /,
        *paths: str | Path,
        texts: Sequence[str | tuple[str, str]] = (),
        output: str | Path | None = None,
        threshold: float | None = None,
        on_progress: OnProgress = None,
        on_upload: OnUpload | None = None,
    ) -> Iterator[Prediction]:
        """As `predict`, but never holds all answers at once. The work is done when this returns.

        Args:
            model: A model.
            *paths: As for `predict`.
            texts: As for `predict`.
            output: As for `predict`. It is whole once the iterator is spent.
            threshold: As for `predict`.
            on_progress: As for `data_add`.
            on_upload: As for `train`.

        Returns:
            An iterator over the answers.
        """
        for path in paths:
            if not str(path).startswith(ON_SERVER) and not os.path.exists(_located(path)):  # noqa: PTH110
                raise NotFoundError(
                    f"{path} does not exist. Give an image, a table or a folder. For a text, use --text."
                )
        texts = [texts] if isinstance(texts, str) else list(texts)
        folder, is_plain = AnswerFolder(output, paths), output is None and threshold is None
        if is_plain and 0 < len(texts) <= _FEW and not paths:
            return iter([self._ask_about(model, text) for text in texts])
        if is_plain and 0 < len(paths) <= _FEW and not texts and all(map(_is_one_image, paths)):
            answers: list[Prediction] = [self._ask("/models/prediction", model, path) for path in paths]
            if all("error" in answer for answer in answers):
                raise StokerError(f"No image could be read. {answers[0]['path']}: {answers[0]['error']}.")
            return folder.written(answers)
        placed = self._placer(on_upload).images([_located(path) for path in paths])
        inputs = [{"path": there, "name": str(path)} for there, path in zip(placed, paths, strict=True)]
        request = {"model": self._reference(model), "inputs": inputs, "texts": texts, "threshold": threshold}
        job, _ = self._work("/models/predictions", request | {"drawings": output is not None}, on_progress)
        return folder.written(self._lines_of(job))

    def inspect(self, model: str | Path, image: str | Path, /, *, label: str | None = None) -> Inspection:
        """Show what a model sees in one image.

        Args:
            model: A model.
            image: One image file.
            label: The class or column that Grad-CAM explains. By default, the model's answer.

        Returns:
            The answer, `grad_cam`, and in `layers` each layer's activations and weights.
        """
        inspection: Inspection = self._ask("/models/inspection", model, image, label=label)
        return inspection

    def export(
        self,
        model: str | Path,
        output: str | Path,
        /,
        *,
        adapter: bool = False,
        force: bool = False,
        on_progress: OnProgress = None,
    ) -> Exported:
        """Write a model to take away, with the names of its outputs and its normalization or tokenizer.

        Args:
            model: A model.
            output: The file. Its suffix, .onnx or .safetensors, chooses the format. A name with no suffix is a folder
                that Transformers loads, for a model of texts.
            adapter: Write only a language model's PEFT adapter into the folder.
            force: Overwrite a file that exists.
            on_progress: As for `data_add`.

        Returns:
            The `file`, its `bytes`, the `step`, and for ONNX the largest `difference` from the trained model.

        Raises:
            ConflictError: Without `force`, if the file exists.
        """
        target = Path(output).expanduser()
        is_folder = names_folder(target)
        if target.is_file() if is_folder else target.suffix not in _EXPORT_SUFFIXES or target.is_dir():
            raise StokerError(
                f"Expected a file name that ends in {' or '.join(_EXPORT_SUFFIXES)}, but found {output}. "
                "A model of texts can also be written into a folder."
            )
        if adapter and not is_folder:
            raise StokerError(f"An adapter is a folder, but {output} names a file. Give an --output with no suffix.")
        if not force and (any(target.iterdir()) if target.is_dir() else os.path.lexists(target)):
            raise ConflictError(f"{target} exists. Name another file with --output, or overwrite it with --force.")
        kind = "adapter" if adapter else "folder" if is_folder else target.suffix[1:]
        job, made = self._work("/models/exports", {"model": self._reference(model), "format": kind}, on_progress)
        (self._unpack if is_folder else self.download)(f"/models/files/{job}", target)
        exported: Exported = made | {"file": str(target)}
        if "tokenizer" in exported:
            self.download(
                f"/models/files/{job}", beside := target.with_suffix(".tokenizer.json"), params={"part": "tokenizer"}
            )
            exported["tokenizer"] = str(beside)
        return exported

    def _reference(self, model: str | Path) -> str:
        is_file = str(model).endswith(".safetensors")
        if is_file and not str(model).startswith(ON_SERVER) and not Path(model).expanduser().exists():
            raise NotFoundError(f"There is no file {model}. Give a run, or a file from `stoker export`.")
        return self._placer(None).file(_located(model)) if is_file else str(model).removeprefix("run:")

    def _placer(self, on_upload: OnUpload | None) -> Placer:
        from stoker.client.placement import Placer

        return Placer(self, on_upload)

    def _work(self, route: str, request: dict[str, Any], on_progress: OnProgress) -> tuple[str, Any]:
        job = self.call("POST", route, json=request)
        try:
            return job["id"], self.wait_for_job(job, on_progress)
        except KeyboardInterrupt:
            # Nobody else is waiting for its result.
            self.call("POST", f"/jobs/{job['id']}/cancel")
            raise

    def _ask(self, route: str, model: str | Path, image: str | Path, **params: str | None) -> Any:
        try:
            content = Path(image).expanduser().read_bytes()
        except OSError as error:
            raise StokerError(f"Cannot read {image}: {error.strerror}. Give one image file.") from None
        name = str(image).encode(errors="backslashreplace").decode()
        return self.call(
            "POST", route, params={"model": self._reference(model), "name": name, **params}, content=content
        )

    def _ask_about(self, model: str | Path, text: str | tuple[str, str]) -> Prediction:
        first, second = (text, None) if isinstance(text, str) else text
        request = {"model": self._reference(model), "text": first, "pair": second}
        answer = self.call("POST", "/models/text-prediction", json=request)
        # A job's answers lack what is only for display.
        answer.pop("outputs", None)
        prediction: Prediction = answer
        return prediction

    def _unpack(self, path: str, folder: Path) -> None:
        """Files of other names that are there stay."""
        import zipfile

        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".stoker-") as scratch:
                self.download(path, file := Path(scratch, "archive"))
                with zipfile.ZipFile(file) as archive:
                    archive.extractall(folder)
        except OSError as error:
            raise StokerError(f"Could not write {folder}: {error}. Check the folder, and try again.") from None

    def _lines_of(self, job: str) -> Iterator[Prediction]:
        with tempfile.TemporaryDirectory() as folder:
            self.download(f"/models/files/{job}", file := Path(folder, "predictions"))
            with file.open("rb") as lines:
                yield from map(json.loads, lines)


def _is_report(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            return REPORT_MARK.encode() in opened.read(1000)
    except OSError:
        return False


def _located(path: str | Path) -> str:
    text = str(path)
    return text if text.startswith(ON_SERVER) else os.path.normpath(Path(text).expanduser().absolute())


def _is_one_image(path: str | Path) -> bool:
    file = Path(path).expanduser()
    return file.suffix.lower() not in _TEXT_SUFFIXES and file.is_file() and file.stat().st_size <= _SMALL_BYTES
