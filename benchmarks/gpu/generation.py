"""The part that fine-tunes a language model. Its contenders run in this process, one after another."""

import gc
import time
from contextlib import suppress
from importlib.util import find_spec

import torch

from benchmarks import generation as contest
from benchmarks.generation import DEFAULTS, LEAN, STOKER, TUNED
from benchmarks.gpu.bench import Bench
from benchmarks.text_runs import Work

_TINY = {"hidden_size": 36, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 2048}
# To warm up, and to time. Stoker's first steps make a CUDA graph for each shape of batch.
_STOKER_STEPS, _PEER_STEPS, _REHEARSED_STEPS = (60, 100), (4, 16), (1, 2)


class _Enough(Exception):
    pass


def generation(bench: Bench) -> None:
    if not (find_spec("transformers") and find_spec("peft")):
        with bench.check("Fine-tuning") as check:
            check.conclude("skipped", "it needs the extra: pip install 'stoker[text]'")
        return
    work = contest.prepare(bench.folder, bench.device, shape=contest.SMOL if bench.on_gpu else _TINY)
    rates, peaks = {}, {}
    with bench.check("LoRA on 135 million parameters reaches twice the answer tokens a second of its peer") as check:
        for name in (STOKER, LEAN, DEFAULTS, *TUNED):
            steps = _STOKER_STEPS if name in (STOKER, LEAN) else _PEER_STEPS
            rates[name], peaks[name] = _measure(name, work, *(steps if bench.on_gpu else _REHEARSED_STEPS))
            check.figures.append(f"{name}: {rates[name]:.0f} answer tokens/s, {peaks[name] / 2**20:.0f} MiB reserved")
        bench.judge(check, rates[STOKER] / max(rates[name] for name in (DEFAULTS, *TUNED)), 2)
    with bench.check("It takes no more memory, with activation checkpointing and without") as check:
        best = max(TUNED, key=rates.__getitem__)
        bench.judge(check, min(peaks[DEFAULTS] / peaks[LEAN], peaks[best] / peaks[STOKER]), 1)


def _measure(name: str, work: Work, warm_up: int, timed: int) -> tuple[float, int]:
    """Answer tokens a second, and the most bytes that PyTorch held on the GPU."""
    tokens, times, on_gpu = list[int](), list[float](), work.device == "cuda"

    def tick(count: int) -> None:
        tokens.append(count)
        if len(tokens) in (warm_up, warm_up + timed):
            if on_gpu:
                torch.cuda.synchronize()
            times.append(time.perf_counter())
        if len(times) == 2:
            raise _Enough

    gc.collect()
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    # What an earlier contender has left behind is not this one's.
    before = torch.cuda.memory_reserved() if on_gpu else 0
    with suppress(_Enough):
        contest.train(name, work, tick)
    return sum(tokens[warm_up:]) / (times[1] - times[0]), torch.cuda.max_memory_reserved() - before if on_gpu else 1
