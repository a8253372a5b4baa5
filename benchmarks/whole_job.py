"""Seconds for a whole job, from the command to its end: LeNet for 5 epochs on Fashion-MNIST's PNG folders.

    python -m benchmarks.whole_job --fashion FOLDER [--share 1] [--peer NAME]

`python -m benchmarks.fashion FOLDER` writes the images. Stoker begins with an empty home, so it also starts its server
and imports them. By default both sides get the same tenth of the images, of which start-up is a larger part than of
the whole. It needs Lightning and Ignite, and exits with 1 if the target, which is for --share 1, is missed there.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.peers import PEERS, Work
from benchmarks.throughput import as_stoker_would, with_best_workers
from benchmarks.turns import judge, ratio, take_turns
from benchmarks.user_lab import user_lab

EPOCHS = 5


def copy_share(source: Path, target: Path, share: float) -> int:
    for folder in source.glob("*/*/"):
        files = sorted(folder.iterdir())
        (copy := target / folder.relative_to(source)).mkdir(parents=True)
        for file in files[: round(share * len(files))]:
            shutil.copy(file, copy)
    return sum(1 for _ in target.glob("*/*/*"))


def stoker_job(work: Work) -> float:
    with user_lab() as lab:
        file, began = lab.spec_file(**work.spec(), epochs=EPOCHS, checkpoint_every="1 epoch"), time.perf_counter()
        lab.command("train", str(file))
        return time.perf_counter() - began


def peer_job(name: str, work: Work, weights: Path) -> float:
    line = [sys.executable, "-m", "benchmarks.peers", name, json.dumps(work), str(EPOCHS), str(weights)]
    began = time.perf_counter()
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fashion", type=Path, required=True)
    parser.add_argument("--share", type=float, default=0.1, help="of each class's images")
    parser.add_argument("--peer", choices=PEERS, action="append", help="default: all")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        images = copy_share(options.fashion, folder := Path(scratch, "images"), options.share)
        with user_lab() as lab:
            work, _ = as_stoker_would(lab, Work(str(folder), "lenet", 28, 1, 64))
        print(f"A whole job of {EPOCHS} epochs on {images:,} images: {work.title}", flush=True)
        work = with_best_workers(work, 20, 2)
        others = {name: partial(peer_job, name, work, Path(scratch, "weights.pt")) for name in options.peer or PEERS}
        seconds = take_turns({"Stoker": partial(stoker_job, work), **others}, options.rounds, "s")
    times = min(ratio(seconds[name], seconds["Stoker"]) for name in others)
    if options.share < 1:
        print(f"  Times as fast as the best peer: {times:.2f}. The target of 2.5 is for --share 1")
        return 0
    return int(not judge("Times as fast as the best peer", times, least=2.5))


if __name__ == "__main__":
    sys.exit(main())
