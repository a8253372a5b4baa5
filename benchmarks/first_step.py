"""Seconds from typing the command to the end of the first step, on an idle server, against the script's own imports.

    python -m benchmarks.first_step

Making any optimizer imports torch._dynamo, so that counts among the imports of the plain script too.
"""

import argparse
import compileall
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import stoker
from benchmarks.turns import Lab, judge, new_lab, take_turns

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
IMPORTS = "the script's imports"


def importing(modules: str) -> float:
    began = time.time()
    return float(subprocess.check_output([sys.executable, "-c", f"import time, {modules}; print(time.time())"])) - began


def submitting(lab: Lab, *words: str) -> float:
    began = time.time()
    run = lab.command(*words, f"python={sys.executable}", "--detach")["id"]
    lab.finished(run)
    return lab.step_times(run)[1] - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    # As pip does, unless the install is editable.
    compileall.compile_dir(Path(stoker.__file__).parent, quiet=1)
    with new_lab() as lab:
        (lab.work / "tiny.py").write_text(TRIAL)
        (lab.work / "script.py").write_text(SCRIPT)
        lab.command("ls")
        print("Submission to first step", flush=True)
        contenders = {
            IMPORTS: partial(importing, "torch, torch._dynamo"),
            "a trial": partial(submitting, lab, "train", "tiny.py:Tiny", "steps=1"),
            "a command": partial(submitting, lab, "train", "command=python script.py"),
        }
        seconds = take_turns(contenders, rounds, "s")
    imports = median(seconds.pop(IMPORTS))
    met = [judge(f"Seconds more for {name}", median(values) - imports, most=1) for name, values in seconds.items()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
