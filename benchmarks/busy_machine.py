"""Runs beside as many busy processes as there are cores, against the same runs alone.

    python -m benchmarks.busy_machine

Each is timed from submission to its end, also with OpenMP left to spin as it does by default. The exit status is 1 if a
run takes over 3 times as long when the machine is busy, or when alone over 1.05 times as long as one that spins.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from benchmarks import user_code
from benchmarks.turns import judge, ratio, take_turns
from benchmarks.user_lab import UserLab, user_lab

# libgomp's own default. Stoker leaves a run that sets it alone.
SPINNING = {"env": {"GOMP_SPINCOUNT": "300000"}}
CASES = {
    "LeNet": {"params": {"model": "lenet", "data": "arrays"}, "steps": 800},
    "A perceptron": {"params": {"model": "perceptron", "data": "tensors"}, "steps": 10_000},
}


def seconds(lab: UserLab, busy: int, **spec: Any) -> float:
    with ExitStack() as others:
        for _ in range(busy):
            others.callback(others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        began = time.perf_counter()
        lab.train(trial="user_code.py:Mine", batch_size=64, resources={"gpus": 0}, **spec)
        return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--spinning", action="store_true", help="also spin on the busy machine, which may take minutes")
    options = parser.parse_args()
    cores, met = len(os.sched_getaffinity(0)), []
    with user_lab() as lab:
        shutil.copy(user_code.__file__, lab.work)
        seconds(lab, 0, **CASES["LeNet"] | {"steps": 1})
        for title, spec in CASES.items():
            print(title, flush=True)
            contenders = {
                "alone": partial(seconds, lab, 0, **spec),
                "alone, spinning": partial(seconds, lab, 0, **spec, **SPINNING),
                "busy": partial(seconds, lab, cores, **spec),
            }
            if options.spinning:
                contenders["busy, spinning"] = partial(seconds, lab, cores, **spec, **SPINNING)
            times = take_turns(contenders, options.rounds, "s")
            met.append(judge("Busy, against alone", ratio(times["busy"], times["alone"]), most=3))
            met.append(judge("Alone, against spinning", ratio(times["alone"], times["alone, spinning"]), most=1.05))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
