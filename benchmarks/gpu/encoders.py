"""The part that times a text classifier. Its encoder has random weights, so it needs no network."""

from importlib.util import find_spec

from benchmarks.gpu.bench import Bench
from benchmarks.text_classifier import BEST, DEFAULTS, STOKER, measure, prepare
from benchmarks.turns import ratio


def speed(bench: Bench) -> None:
    with bench.check("A text classifier reaches twice Transformers' Trainer, in no more memory") as check:
        if not all(map(find_spec, ("transformers", "peft", "accelerate"))):
            check.conclude("skipped", "It needs the text extra: pip install 'stoker[text]'")
            return
        work = prepare(bench.folder, bench.device, layers=6 if bench.on_gpu else 1)
        rates, peaks = measure(work, [STOKER, DEFAULTS, BEST], 3, 1.0)
        for name, rounds in rates.items():
            check.figures.append(
                f"{name}: {', '.join(f'{rate:.0f}' for rate in rounds)} samples/s, {peaks[name]:.0f} MiB"
            )
        check.figures.append(f"Against the best settings: ratio {ratio(rates[STOKER], rates[BEST]):.3f}")
        bench.judge(check, ratio(rates[STOKER], rates[DEFAULTS]), 2)
        if bench.on_gpu and peaks[STOKER] > peaks[DEFAULTS]:
            check.conclude("MISSED", "It takes more memory than the Trainer.")
