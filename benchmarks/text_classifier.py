"""Stoker against Transformers' Trainer at classifying texts: samples a second, and peak memory.

All get the same model, texts, batch size and precision. With no --model and --data, the encoder has the shape of
all-MiniLM-L6-v2 and random weights, and the texts are made up, so that it needs no network.
"""

import argparse
import csv
import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.race import Child, Tick, alone, race
from benchmarks.text_runs import Work, endless_loop, quickest_precision, trainer_callback, trainer_settings
from benchmarks.turns import Results, judge, ratio, report

STOKER, FROZEN = "Stoker, all weights", "Stoker, defaults"
DEFAULTS, BEST = "Trainer, defaults", "Trainer, best settings"
_BATCH_SIZE, _TEXTS, _CLASSES, _WORDS = 32, 3200, 77, 30_000
_MAX_LENGTH = 256


def prepare(folder: Path, device: str, model: str | None = None, data: Path | None = None, layers: int = 6) -> Work:
    """`data` is a CSV file whose first two columns are a text and its class."""
    rng = np.random.default_rng(0)
    if data:
        with data.open(newline="", encoding="utf-8") as file:
            rows = [row[:2] for row in csv.reader(file)][1:]
        rows = [rows[index] for index in rng.permutation(len(rows))[:_TEXTS]]
    else:
        # Like customers' questions: 16 tokens on average, and now and then five times as many.
        lengths = rng.lognormal(2.5, 0.55, _TEXTS).clip(2, 96).astype(int)
        words = (" ".join(f"w{word}" for word in rng.integers(_WORDS, size=length)) for length in lengths)
        rows = [[text, f"class {number % _CLASSES}"] for number, text in enumerate(words)]
    model = model or _random_encoder(folder / "encoder", layers)
    work = Work(folder, folder / "texts.csv", model, device, quickest_precision(device))
    with work.data.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text", "label"], *rows])
    return work


def measure(work: Work, names: list[str], rounds: int, seconds: float) -> tuple[Results, dict[str, float]]:
    """For each contender, its samples a second in each round, and its peak memory in MiB."""
    peaks = {name: multiprocessing.get_context("spawn").RawValue("d") for name in names}
    entries = {name: partial(Child, partial(_contend, name, work, peaks[name]), "spawn") for name in names}
    if work.device == "cpu":
        rates = race(entries, 3, rounds, seconds)
    else:
        rates = {}
        for name, enter in entries.items():
            with closing(enter()) as child:
                rates[name] = alone(child, 30, rounds, seconds)
        report(rates, "samples/s")
    return rates, {name: peak.value / 2**20 for name, peak in peaks.items()}


def _random_encoder(folder: Path, layers: int) -> str:
    from transformers import BertConfig, BertModel, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{word}" for word in range(_WORDS))]
    BertTokenizer({token: place for place, token in enumerate(tokens)}).save_pretrained(folder)
    config = BertConfig(vocab_size=len(tokens), hidden_size=384, intermediate_size=1536, num_hidden_layers=layers)
    BertModel(config).save_pretrained(folder)
    return str(folder)


def _contend(name: str, work: Work, peak: Any, tick: Tick) -> None:
    if work.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import torch

    steps = 0

    def after_step() -> None:
        nonlocal steps
        tick(_BATCH_SIZE)
        if work.device == "cpu":
            peak.value = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        # Asking takes a good part of a quick step.
        elif (steps := steps + 1) % 20 == 1:
            peak.value = torch.cuda.max_memory_reserved()

    if name in (STOKER, FROZEN):
        _train_with_stoker(work, after_step, {"freeze": False} if name == STOKER else {})
    else:
        _train_with_trainer(work, after_step, is_tuned=name == BEST)


def _train_with_stoker(work: Work, after_step: Callable[[], None], model: dict[str, Any]) -> None:
    spec = {"model": {"name": work.model, "max_length": _MAX_LENGTH, **model}, "batch_size": _BATCH_SIZE}
    with endless_loop(work, spec, after_step) as loop:
        loop.train()


def _train_with_trainer(work: Work, after_step: Callable[[], None], *, is_tuned: bool) -> None:
    """As Transformers' guide to text classification has it: tokenized ahead, and padded batch by batch."""
    import transformers

    settings = trainer_settings(work, _BATCH_SIZE)
    with work.data.open(newline="", encoding="utf-8") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    classes, tokenizer = sorted(set(labels)), transformers.AutoTokenizer.from_pretrained(work.model)
    examples = [
        {**tokenizer(text, truncation=True, max_length=_MAX_LENGTH), "label": classes.index(label)}
        for text, label in zip(texts, labels, strict=True)
    ]
    tuned = {"train_sampling_strategy": "group_by_length", "max_grad_norm": 0, "logging_nan_inf_filter": False}
    tuned |= {"dataloader_num_workers": 2, "dataloader_persistent_workers": True} if work.device == "cuda" else {}
    arguments = transformers.TrainingArguments(**settings, **(tuned if is_tuned else {}))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(work.model, num_labels=len(classes))
    transformers.Trainer(
        model, arguments, train_dataset=examples, processing_class=tokenizer, callbacks=[trainer_callback(after_step)]
    ).train()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a name on the hub, or a folder")
    parser.add_argument("--data", type=Path, help="a CSV file whose first two columns are a text and its class")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=7, help="each contender's time in a round")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = prepare(Path(folder), options.device, options.model, options.data)
        print(f"Batches of {_BATCH_SIZE} in {work.precision}. By default Stoker leaves the word embeddings frozen.")
        rates, peaks = measure(work, [STOKER, FROZEN, DEFAULTS, BEST], options.rounds, options.seconds)
    report({name: [peak] for name, peak in peaks.items()}, "MiB at the peak")
    print(f"  Speed against the best settings: {ratio(rates[STOKER], rates[BEST]):.2f}")
    is_quick = judge("Speed against the defaults", ratio(rates[STOKER], rates[DEFAULTS]), least=2)
    is_small = judge("Memory against the defaults", peaks[STOKER] / peaks[DEFAULTS], most=1)
    return 0 if is_quick and is_small else 1


if __name__ == "__main__":
    sys.exit(main())
