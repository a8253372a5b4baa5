"""Stoker against TRL's SFTTrainer at fine-tuning with LoRA: answer tokens a second, and peak memory.

All get the same model, chats, rank and precision, and about the same examples in a step. With no --model and --data,
the model has the shape of SmolLM2-135M and random weights, and the chats are made up, so that it needs no network.
Where TRL is not installed, Transformers' Trainer with PEFT stands in for it, with the same settings.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.race import Child, Tick, race
from benchmarks.text_runs import Work, endless_loop, quickest_precision, trainer_callback, trainer_settings
from benchmarks.turns import judge, ratio, report

PEER = "SFTTrainer" if find_spec("trl") else "Trainer and PEFT"
STOKER, LEAN = "Stoker", "Stoker, activation checkpointing"
DEFAULTS, GROUPED, PACKED = f"{PEER}, defaults", f"{PEER}, grouped by length", f"{PEER}, packed"
# Beside the defaults, they turn activation checkpointing off and hold the weights in the run's precision.
TUNED = [GROUPED, PACKED] if find_spec("trl") else [GROUPED]
SMOL = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "vocab_size": 49152}
_BATCH_SIZE, _RANK, _CHATS, _WORDS = 16, 16, 800, 2000
_CHATML = (
    "{% for m in messages %}<|im_start|> {{ m.role }} : {{ m.content }} <|im_end|> {% endfor %}"
    "{% if add_generation_prompt %}<|im_start|> assistant : {% endif %}"
)


def prepare(folder: Path, device: str, model: str | None = None, data: Path | None = None, shape: Any = SMOL) -> Work:
    """`data` is a JSONL file of `messages`."""
    rng = np.random.default_rng(0)

    def turn(role: str, length: float) -> dict[str, str]:
        return {"role": role, "content": " ".join(f"w{word}" for word in rng.integers(_WORDS, size=int(length) + 1))}

    if data:
        lines = list(rng.permutation(data.read_text(encoding="utf-8").splitlines())[:_CHATS])
    else:
        # Like requests and the fields that are extracted from them: about 42 tokens, of which 10 are the answer.
        system, lengths = turn("system", 5), rng.lognormal([2.5, 2], 0.5, (_CHATS, 2))
        lines = [json.dumps({"messages": [system, turn("user", a), turn("assistant", b)]}) for a, b in lengths]
    model = model or _random_model(folder / "model", shape)
    work = Work(folder, folder / "chats.jsonl", model, device, quickest_precision(device))
    work.data.write_text("\n".join(lines), encoding="utf-8")
    return work


def _random_model(folder: Path, shape: dict[str, int]) -> str:
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

    words = ["<|im_start|>", "<|im_end|>", ":", "system", "user", "assistant", *(f"w{n}" for n in range(_WORDS))]
    core = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, ":"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    ends = {"eos_token": "<|im_end|>", "pad_token": "<|im_end|>"}
    PreTrainedTokenizerFast(tokenizer_object=core, chat_template=_CHATML, **ends).save_pretrained(folder)
    config = LlamaConfig(
        num_attention_heads=9, num_key_value_heads=3, tie_word_embeddings=True, eos_token_id=1, **shape
    )
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return str(folder)


def train(name: str, work: Work, tick: Tick) -> None:
    """It ends only when `tick`, which hears each step's answer tokens, raises."""
    # Batches are made ahead of their steps.
    counts = deque[int]()
    if name in (STOKER, LEAN):
        _train_with_stoker(work, {"activation_checkpointing": name == LEAN}, counts, lambda: tick(counts.popleft()))
    else:
        _train_with_peer(work, name, counts, lambda: tick(counts.popleft()))


def _train_with_stoker(work: Work, keys: dict[str, Any], counts: deque[int], after_step: Callable[[], None]) -> None:
    spec = {"model": work.model, "lora": _RANK, "accumulate": 1, "batch_size": _BATCH_SIZE, **keys}
    with endless_loop(work, spec, after_step) as loop:
        network, collate = loop.trial.network, loop.trial.network.collate

        def counting(examples: Any, **options: Any) -> Any:
            counts.append(sum(int(each.learnt.sum()) for each in examples))
            return collate(examples, **options)

        network.collate = counting
        loop.train()


def _train_with_peer(work: Work, name: str, counts: deque[int], after_step: Callable[[], None]) -> None:
    """The chats are given as prompts and completions, so that the loss is on the answers alone."""
    import peft
    import transformers

    settings = trainer_settings(work, _BATCH_SIZE) | {"gradient_checkpointing": name == DEFAULTS}
    chats = [json.loads(line)["messages"] for line in work.data.read_text(encoding="utf-8").splitlines()]
    tokenizer = transformers.AutoTokenizer.from_pretrained(work.model)
    encode = partial(tokenizer.apply_chat_template, return_dict=False)
    dtype = "float32" if name == DEFAULTS else work.precision
    model = transformers.AutoModelForCausalLM.from_pretrained(work.model, dtype=dtype)
    lora = peft.LoraConfig(task_type="CAUSAL_LM", r=_RANK, lora_alpha=2 * _RANK, target_modules="all-linear")
    if name == GROUPED:
        settings["train_sampling_strategy"] = "group_by_length"
    if name == PACKED:
        # Without FlashAttention, short rows are the fastest. Each holds about four examples.
        length = 4 * sum(len(encode(chat)) for chat in chats) // len(chats)
        settings |= {"packing": True, "max_length": length, "per_device_train_batch_size": _BATCH_SIZE // 4}
    if find_spec("trl"):
        import datasets
        import trl

        datasets.disable_progress_bars()
        rows = datasets.Dataset.from_list([{"prompt": chat[:-1], "completion": chat[-1:]} for chat in chats])
        trainer = trl.SFTTrainer(model, trl.SFTConfig(**settings), None, rows, None, tokenizer, peft_config=lora)
    else:
        pairs = ((encode(chat), len(encode(chat[:-1], add_generation_prompt=True))) for chat in chats)
        rows = [{"input_ids": ids, "labels": [-100] * asked + ids[asked:]} for ids, asked in pairs]
        padding = transformers.DataCollatorForSeq2Seq(tokenizer)
        arguments = transformers.TrainingArguments(**settings)
        trainer = transformers.Trainer(peft.get_peft_model(model, lora), arguments, padding, rows)
    collate = trainer.data_collator

    def counting(examples: Any) -> Any:
        batch = collate(examples)
        counts.append(int((batch["labels"] != -100).sum()))
        return batch

    trainer.data_collator = counting
    trainer.add_callback(trainer_callback(after_step))
    trainer.train()


def _contend(name: str, work: Work, peak: Any, tick: Tick) -> None:
    def note(tokens: int) -> None:
        tick(tokens)
        peak.value = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    train(name, work, note)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="For a GPU: make bench-gpu ONLY=generation")
    parser.add_argument("--model", help="a name on the hub, or a folder")
    parser.add_argument("--data", type=Path, help="a JSONL file of messages")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=16, help="each contender's time in a round")
    options = parser.parse_args()
    peaks = {name: multiprocessing.get_context("spawn").RawValue("d") for name in (STOKER, DEFAULTS, *TUNED)}
    with tempfile.TemporaryDirectory() as folder:
        work = prepare(Path(folder), "cpu", options.model, options.data)
        print(f"Batches of {_BATCH_SIZE} in {work.precision}, on the CPU.")
        entries = {name: partial(Child, partial(_contend, name, work, peak), "spawn") for name, peak in peaks.items()}
        rates = race(entries, 1, options.rounds, options.seconds, "answer tokens/s")
    report({name: [peak.value] for name, peak in peaks.items()}, "MiB at the peak")
    verdicts = []
    for what, peer in (("defaults", DEFAULTS), ("best settings", max(TUNED, key=lambda name: sum(rates[name])))):
        verdicts.append(judge(f"Speed against the {what}", ratio(rates[STOKER], rates[peer]), least=2))
        verdicts.append(judge(f"Memory against the {what}", peaks[STOKER].value / peaks[peer].value, most=1))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
