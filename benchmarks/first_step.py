"""Seconds from typing the command to the end of the first step, on an idle server, beyond the script's own imports.

    python -m benchmarks.first_step

Those are torch and torch._dynamo, which making any optimizer loads. Their time varies by more than all the rest takes,
so each run times its own. A trial's worker collects garbage less often while it starts, which makes those imports
quicker than a plain script's. That saving is timed too, and counts for the trial.
"""

import argparse
import compileall
import gc
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import stoker
from benchmarks.turns import judge, take_turns
from benchmarks.user_lab import UserLab, user_lab
from stoker.worker.__main__ import STARTUP_GC_THRESHOLD

TRIAL = """
import torch, stoker

class Tiny(stoker.Trial):
    def build_model(self):
        return torch.nn.Linear(4, 1)

    def build_data(self):
        return torch.rand(64, 4), None

    def step(self, model, batch):
        return {"loss": model(batch).square().mean()}
"""
SCRIPT = """
import torch, stoker

with stoker.init() as run:
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.AdamW(model.parameters())
    (loss := model(torch.rand(64, 4)).square().mean()).backward()
    optimizer.step()
    run.log({"train/loss": loss})
"""
COLLECTING = """
import gc, sys, time

gc.set_threshold(int(sys.argv[1]))
marks = []
gc.callbacks.append(lambda *_: marks.append(time.perf_counter()))
import torch, torch._dynamo
print(sum(marks[1::2]) - sum(marks[::2]))
"""


def saved_by_collecting_less() -> float:
    usual, less = (
        float(subprocess.check_output([sys.executable, "-c", COLLECTING, str(threshold)]))
        for threshold in (gc.get_threshold()[0], STARTUP_GC_THRESHOLD)
    )
    return usual - less


def beyond_imports(lab: UserLab, *words: str) -> float:
    began = time.time()
    run = lab.command(*words, f"python={sys.executable}", "env.PYTHONPROFILEIMPORTTIME=1", "--detach")["id"]
    lab.finished(run)
    torch, dynamo = re.findall(r"(\d+) \| +torch(?:\._dynamo)?$", lab.client.logs(run), re.MULTILINE)
    return lab.step_times(run)[1] - began - (int(torch) + int(dynamo)) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    # As pip does, unless the install is editable.
    compileall.compile_dir(Path(stoker.__file__).parent, quiet=1)
    with user_lab() as lab:
        (lab.work / "tiny.py").write_text(TRIAL)
        (lab.work / "script.py").write_text(SCRIPT)
        lab.command("ls")
        print("Submission to first step, beyond the imports", flush=True)
        contenders = {
            "a command": partial(beyond_imports, lab, "train", "command=python script.py"),
            "a trial": partial(beyond_imports, lab, "train", "tiny.py:Tiny", "steps=1"),
            "saved on a trial's imports": saved_by_collecting_less,
        }
        command, trial, saved = map(median, take_turns(contenders, rounds, "s").values())
    met = [judge("Seconds more for a command", command, most=1), judge("For a trial", trial - saved, most=1)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
