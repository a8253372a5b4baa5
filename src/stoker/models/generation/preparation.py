"""A run's base model and its examples as tokens. Both are settled once, and every later attempt and rank reads them."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from stoker.datasets.chats.dataset import ChatDataset
from stoker.datasets.names import SPLITS
from stoker.models.generation.examples import Examples, encode, losses
from stoker.models.generation.metadata import Metadata
from stoker.models.generation.network import context_of, outline
from stoker.models.generation.recipes import LONGEST, RANK
from stoker.models.generation.templates import Template, template_for
from stoker.models.text.hub import Pinned, pin
from stoker.runtime.errors import StokerError
from stoker.runtime.files import sync
from stoker.runtime.run import Run
from stoker.spec.base import SpecError
from stoker.spec.input_keys import IDLE_KEYS
from stoker.spec.model import ModelSpec
from stoker.spec.run import Spec

_FOLDER = "tokens"
_ARRAYS = ("tokens", "learnt", "lengths")


@dataclass(frozen=True)
class Prepared:
    metadata: Metadata
    sets: dict[str, Examples]


def prepare(run: Run, spec: Spec, dataset: ChatDataset, default_model: str) -> Prepared:
    """A template may hold today's date, so tokenizing again at a resume could change what is learnt."""
    folder = run.attempt.run.path / _FOLDER
    if not folder.exists():
        scratch = folder.with_name(f".{_FOLDER}-{run.attempt.path.name}-{run.rank}")
        scratch.mkdir(exist_ok=True)
        try:
            _tokenize(run, spec, dataset, default_model, scratch)
            for path in scratch.rglob("*"):
                sync(path)
            scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    sets = {split: Examples(*(np.load(folder / f"{split}-{name}.npy", "r") for name in _ARRAYS)) for split in SPLITS}
    return Prepared(Metadata.read(folder), sets)


def discard_tokens(run: Run) -> None:
    """For a run that has ended. They would be made again if it went on after all."""
    folder = run.attempt.run.path / _FOLDER
    shutil.rmtree(folder.rename(folder.with_name(f".{_FOLDER}-{run.attempt.path.name}")), ignore_errors=True)


def choose_base(spec: Spec, warm_start: Path | None, default_model: str) -> tuple[Pinned, int]:
    """And the adapter's rank. It refuses the keys that would have no effect."""
    asked, given = spec.model or ModelSpec(), spec.dump()
    idle = [key for key in ("augment", *IDLE_KEYS["generation"]) if given.get(key)]
    idle += [f"model.{key}" for key in ("size", "freeze") if getattr(asked, key) is not None]
    if asked.weight_files or asked.code_reference or asked.weights == "none":
        idle.append("model.weights" if asked.weights else "model.name")
    if idle:
        raise SpecError.at(
            idle[0],
            "does not suit generation, which tunes a pretrained model from the hub or a folder. "
            "To train all weights, give lora=0.",
        )
    if not warm_start:
        return pin(asked, default_model), given.get("lora", RANK)
    earlier = Metadata.read(warm_start)
    if given.get("lora", earlier.rank) != earlier.rank:
        raise SpecError.at("lora", f"the run that this goes on from has lora={earlier.rank}. Leave it out.")
    if asked.name not in (None, earlier.base.name, f"run:{asked.warm_start}") or asked.revision:
        raise SpecError.at("model", f"the run that this goes on from brings its base, {earlier.base.name}.")
    return earlier.base, earlier.rank


def _tokenize(run: Run, spec: Spec, dataset: ChatDataset, default_model: str, folder: Path) -> None:
    base, rank = choose_base(spec, run.warm_start, default_model)
    context, asked = context_of(outline(base)), spec.model and spec.model.max_length
    if asked and asked > context:
        raise SpecError.at("model.max_length", f"{base.name} takes {context:,} tokens at most, but found {asked:,}.")
    limit, tokenizer = asked or min(context, LONGEST), base.load(AutoTokenizer)
    template = Template(tokenizer, template_for(tokenizer, dataset.form, dataset.usual_system))
    longest_answer = 0
    for split in SPLITS:
        results = [replace(result, turns=[]) for result in encode(template, dataset.contents(split), limit)]
        notes = losses(results, dataset.paths(split), limit, split)
        examples = Examples.of([example for result in results for example in result.examples])
        if split == "train":
            if not examples:
                raise StokerError(f"Nothing is left to train on. {' '.join(notes)}")
            longest_answer = max(result.longest_answer for result in results)
        for note in notes:
            run.notice(note)
        for name in _ARRAYS:
            np.save(folder / f"{split}-{name}.npy", getattr(examples, name))
    # A model that goes far beyond any answer that it learnt is repeating itself. Plain text has no such bound.
    most_tokens = max(min(256 if dataset.form == "text" else 64, context // 2), 2 * longest_answer)
    Metadata(base, dataset.form, template.text, rank, limit, most_tokens, dataset.columns).write(folder)
