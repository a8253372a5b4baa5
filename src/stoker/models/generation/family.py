"""The family of language models, which write an answer."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from stoker.datasets.chats.dataset import SMALL_MODEL, ChatDataset
from stoker.datasets.chats.family import TASK
from stoker.datasets.chats.repeats import repeated
from stoker.datasets.chats.shapes import HEADINGS, Unusable, from_columns, read_row
from stoker.datasets.chats.source import Source
from stoker.datasets.earlier_runs import earlier_datasets
from stoker.datasets.families import Progress, open_dataset
from stoker.datasets.names import shown
from stoker.datasets.sources.sheets import Sheet, bad_line
from stoker.datasets.text.files import SUFFIXES, TextFiles, is_document
from stoker.datasets.text.inputs import Asked, read_inputs
from stoker.models.evaluation import choose_split
from stoker.models.generation import evaluation
from stoker.models.generation.export import export_adapter, export_merged
from stoker.models.generation.network import outline
from stoker.models.generation.preparation import choose_base
from stoker.models.generation.templates import Unrenderable
from stoker.models.generation.trained import Trained
from stoker.models.generation.trial import GenerationTrial
from stoker.models.text.folders import zipped
from stoker.models.text.prediction import write_answers
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.runtime.run import Run
from stoker.spec.data import DataSpec
from stoker.spec.run import Spec

INPUT, EXPORTS = "text", ("folder", "adapter")
# For each of two answers that someone waits for. An untrained model may never stop.
_TRYING_SECONDS = 30.0

open_model = Trained.open


def trial_class(folder: RunFolder) -> type[GenerationTrial]:
    return GenerationTrial


def check(folder: RunFolder) -> dict[str, Any]:
    spec = Spec.parse(folder.read_record().spec)
    # On a GPU, `auto` depends on which one the run gets. An earlier run's weights may be still to come.
    if spec.model.warm_start if spec.model and spec.model.name else spec.resources and spec.resources.gpu_count:
        return {}
    base, _ = choose_base(spec, None, SMALL_MODEL)
    outline(base)
    return {"network": base.name}


def evaluate(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    split, skipped, leaked, fold = request["split"], [], set[int](), None
    if request["dataset"]:
        dataset = open_dataset(run.attempt.run.home.datasets / request["dataset"])
        if not isinstance(dataset, ChatDataset):
            raise StokerError(f"This model is for {TASK}, and that dataset is for {dataset.target.task}.")
        split = choose_split(split, [each for each, size in dataset.sizes.items() if size], "example")
        chats, paths, leaked = list(dataset.contents(split)), dataset.paths(split), set(dataset.leaked(split))
        fold = dataset.fold
    else:
        source = Source.read(TextFiles(DataSpec.parse(request["data"])), lambda chat: chat)
        split = choose_split(split, {"all", *(entry.split or "all" for entry in source.entries)}, "example")
        entries = [entry for entry in source.entries if split in (entry.split, "all")]
        chats, paths = [entry.chat for entry in entries], [entry.path for entry in entries]
        skipped = [{"path": path, "reason": reason} for path, reason in source.skipped]
    if (own := request.get("learnt_from")) and own != request["dataset"]:
        learnt = ChatDataset(run.attempt.run.home.datasets / own), *earlier_datasets(trained.source, ChatDataset)
        leaked = repeated(chats, chain(*(each.contents(name) for each in learnt for name in ("train", "val"))))
    report = evaluation.evaluate(trained, chats, paths, split, leaked, progress, fold)
    return {"step": trained.step, "dataset": request["dataset"], **report, "skipped": skipped}


def predict(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    columns = trained.metadata.columns
    written = write_answers(run, request, progress, columns, partial(_answers, trained), read=_read, at_once=64)
    return {"step": trained.step, **written}


def export(trained: Trained, run: Run, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    target, difference = run.output / request["file"], None
    with zipped(target) as folder:
        if request["format"] == "adapter":
            export_adapter(trained, folder)
        else:
            difference = export_merged(trained, folder)
    return {"step": trained.step, "file": target.name, "bytes": target.stat().st_size, "difference": difference}


def answer(trained: Trained, question: dict[str, Any]) -> Any:
    asked = Asked(tuple(text for text in (question["text"], question.get("pair")) if text is not None))
    if not question.get("base"):
        return asked.keys | next(_answers(trained, [asked]))
    prompts = [_prompt(trained, asked)]
    after, before = (trained.write(prompts, base=base, seconds=_TRYING_SECONDS)[0] for base in (False, True))
    return asked.keys | {"task": TASK, "answer": after.shown, "base": before.shown, "truncated": after.is_truncated}


def _read(location: str, name: str, columns: Sequence[str]) -> Iterator[Asked]:
    """A table has the shapes that training takes, with or without the answers."""
    if is_document(location) or not location.lower().endswith(SUFFIXES) or Path(location).is_dir():
        yield from read_inputs(location, name, ["prompt"])
        return
    sheet = Sheet(location, headings=[*HEADINGS, *columns])
    is_named = columns and len(sheet.columns(*columns)) == len(columns)
    for line, row in sheet.objects():
        try:
            chat = read_row(from_columns(row, columns, "") if is_named else row, answered=False)[1]
        except Unusable as reason:
            raise bad_line(name, line, f"{reason}.") from None
        yield Asked((chat["messages"][-1]["content"] if chat["messages"] else "",), f"{shown(name)}:{line}", chat)


def _prompt(trained: Trained, asked: Asked) -> str:
    if len(asked.texts) > 1:
        raise StokerError("This model answers one prompt, not a pair. Leave out --pair.")
    chat = asked.content or read_row({"text": asked.texts[0]}, answered=False)[1]
    try:
        return trained.template.prompt(chat["messages"], chat.get("tools"))
    except Unrenderable as reason:
        raise StokerError(f"{asked.path or 'The text'} cannot be answered: {reason}.") from None


def _answers(trained: Trained, batch: list[Asked]) -> Iterator[dict[str, Any]]:
    for written in trained.write([_prompt(trained, asked) for asked in batch]):
        flags = {"unfinished": not written.is_finished, "truncated": written.is_truncated}
        yield {"task": TASK, "answer": written.text} | {name: True for name, is_so in flags.items() if is_so}
