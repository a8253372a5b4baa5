"""`make chaos`: kill ranks, supervisors and the server at random, and compare every run with an undisturbed twin."""

import argparse
import json
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.lab import Lab, isolate_environment

SHAPE = {"trial": "trials.py:Noisy", "epochs": 40, "max_restarts": 1000, "resources": {"gpus": 0, "cpus": 1}}
# Wide, so that writing a checkpoint takes long enough to be hit.
PARAMS = {"width": 20_000}


def weights(run):
    return (Path(run["checkpoint"]) / "model.safetensors").read_bytes()


def kill(pid, *, its_parent=False):
    """False if it had ended anyway."""
    try:
        process = psutil.Process(pid)
        victim = process.parent() if its_parent else process
        if "stoker" not in " ".join(victim.cmdline()):
            return False
        victim.kill()
    except psutil.Error:
        return False
    return True


class Soak:
    def __init__(self, lab, kills):
        self.lab, self.kills = lab, kills
        self.tally = Counter()
        self.lock = threading.Lock()

    def lane(self, seed):
        chance = random.Random(seed)
        while self.tally["kills"] < self.kills:
            settings = {**SHAPE, "seed": chance.randrange(10**6), "accumulate": chance.choice([1, 2])}
            with self.lock:
                twin = self.lab.submit(**settings, params=PARAMS)
                run = self.lab.submit(**settings, params={**PARAMS, "delay": 0.01}, loader_workers=chance.randrange(3))
            while self.disturb(run, chance):
                pass
            same = weights(self.lab.ends(run)) == weights(self.lab.ends(twin))
            same &= self.lab.curves(run) == self.lab.curves(twin)
            self.tally["runs identical to their twin" if same else "runs that differ"] += 1
            print(dict(self.tally), file=sys.stderr, flush=True)

    def disturb(self, run, chance):
        moment = chance.choices(["start-up", "training", "checkpoint"], [2, 5, 3])[0]
        is_ready = (
            (lambda each: each["pids"])
            if moment == "start-up"
            else (lambda each: each["phase"] in ("training", "validation"))
        )
        detail = self.lab.until(
            run, lambda each: is_ready(each) or each["state"] in ("finished", "failed"), timeout=900
        )
        if detail["state"] != "running" or self.tally["kills"] >= self.kills:
            return False
        time.sleep(chance.uniform(0, 1.5 if moment == "start-up" else 0.1))
        deadline = time.monotonic() + 1
        while moment == "checkpoint" and not self.is_saving(detail) and time.monotonic() < deadline:
            time.sleep(0.001)
        victim = chance.choices(["rank", "supervisor", "server"], [5, 4, 1])[0]
        if victim == "server":
            with self.lock:
                self.lab.stop(signal.SIGKILL)
                self.lab.start(port=int(self.lab.url.rpartition(":")[2]))
        elif kill(detail["pids"][0], its_parent=victim == "supervisor"):
            self.lab.until(
                run,
                lambda each: each["attempts"] > detail["attempts"] or each["state"] in ("finished", "failed"),
                timeout=900,
            )
            if moment != "start-up" and self.is_saving(detail):
                self.tally["kills that left a half-written checkpoint"] += 1
        else:
            return True
        self.tally.update(["kills", f"kills of a {victim}"])
        return True

    @staticmethod
    def is_saving(run):
        return any(Path(run["folder"]).glob("checkpoints/.scratch-*"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        isolate_environment(folder)
        lab = Lab(Path(folder))
        try:
            lab.start()
            shutil.copy(Path(__file__).with_name("trials.py"), lab.work)
            soak = Soak(lab, options.kills)
            with ThreadPoolExecutor() as pool:
                list(pool.map(soak.lane, [f"{options.seed} {lane}" for lane in range(2)]))
        finally:
            lab.close()
    print(json.dumps({**soak.tally, "seconds": round(time.monotonic() - began)}, indent=2))
    sys.exit(bool(soak.tally["runs that differ"]))


if __name__ == "__main__":
    main()
