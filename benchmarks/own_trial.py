"""A user's Trial through the server, against the same code in a plain loop that logs and saves nothing.

    python -m benchmarks.own_trial [--fashion FOLDER]

--fashion adds a case that reads its PNGs with ImageFolder. The exit status is 1 if the Trial is ever the slower.
"""

import argparse
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from benchmarks import user_code
from benchmarks.race import Child, Served, Tick, race
from benchmarks.turns import judge, ratio
from benchmarks.user_lab import user_lab

BATCH_SIZE = 64


def plain_loop(params: dict[str, Any], tick: Tick, fused: bool = False) -> None:
    trial = user_code.Mine()
    trial.params = params
    model, (data, _) = trial.build_model(), trial.build_data()
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused or None)
    loader = DataLoader(data, BATCH_SIZE, shuffle=True)
    while True:
        for batch in loader:
            optimizer.zero_grad()
            trial.step(model, batch)["loss"].backward()
            optimizer.step()
            tick(len(batch[0]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fashion", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each contender in a round")
    options = parser.parse_args()
    cases = {
        "LeNet on a Dataset of arrays": {"model": "lenet", "data": "arrays"},
        "A perceptron on a TensorDataset": {"model": "perceptron", "data": "tensors"},
        "A perceptron on a Dataset of arrays": {"model": "perceptron", "data": "arrays"},
    }
    if options.fashion:
        cases["LeNet on ImageFolder"] = {"model": "lenet", "data": str(options.fashion.resolve() / "train")}
    met = []
    with user_lab() as lab:
        shutil.copy(user_code.__file__, lab.work)
        for title, params in cases.items():
            print(title, flush=True)
            spec = {"trial": "user_code.py:Mine", "params": params, "batch_size": BATCH_SIZE, "resources": {"gpus": 0}}
            entries = {
                "Stoker": partial(Served, lab, user_code.SAMPLES, **spec),
                "plain loop": partial(Child, partial(plain_loop, params)),
                "the same with fused=True": partial(Child, partial(plain_loop, params, fused=True)),
            }
            served, plain, fused = race(entries, 20, options.rounds, options.seconds).values()
            met.append(judge("Times the plain loop", ratio(served, plain), least=1))
            met.append(judge("Times the loop with a fused optimizer", ratio(served, fused), least=1))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
