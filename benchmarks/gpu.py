"""Checks and times Stoker on the first GPU, which must be idle.

    python -m benchmarks.gpu [--fashion FOLDER] [--only readings resume memory sync speed peers]

It draws its own images, but `peers` needs Fashion-MNIST, as `python -m benchmarks.fashion FOLDER` writes it. Lightning
and Ignite are among the peers where they are installed. The exit status is 1 if a check fails or a target is missed.
--device cpu rehearses the script at small sizes, and says nothing of a GPU.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import time
import traceback
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from benchmarks import user_code
from benchmarks.peers import Work
from benchmarks.race import one_by_one
from benchmarks.throughput import as_stoker_would, bare_entry, peer_entries, with_best_workers
from benchmarks.turns import judge, ratio
from benchmarks.user_lab import UserLab, user_lab
from stoker.hardware import GpuReader

CLASSES = 8
ROUNDS, SECONDS = 3, 2
# For each reading: nvidia-smi's name and unit, and how far apart two readings a moment apart may be.
READINGS = {
    "memory_total": ("memory.total", 2**20, 2),
    "memory_used": ("memory.used", 2**20, 64),
    "utilization": ("utilization.gpu", 1, 20),
    "temperature": ("temperature.gpu", 1, 3),
    "power": ("power.draw", 1, 40),
}
EVERY_CHANGE = {"flip": "both", "rotate": 10, "shift": 2, "crop": 0.7, "color": 0.2, "noise": 0.05, "mixup": 0.4}


def draw_images(folder: Path, size: int, count: int) -> str:
    random = np.random.default_rng(0)
    for split, images in {"train": count, "test": CLASSES}.items():
        for number in range(images):
            (shelf := folder / split / str(number % CLASSES)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(256, size=(size, size, 3), dtype=np.uint8)).save(shelf / f"{number}.bmp")
    return str(folder)


def verdict(what: str, holds: object) -> bool:
    print(f"  {what}: {'yes' if holds else 'NO'}", flush=True)
    return bool(holds)


class Checks:
    def __init__(self, lab: UserLab, device: str, fashion: Path | None) -> None:
        self._lab, self._device, self._fashion, self._on_gpu = lab, device, fashion, device == "cuda"
        self._resources = {"gpus": int(self._on_gpu)}
        # The code's folder is copied with each run, so the images are beside it.
        self._images = lab.work.parent
        shutil.copy(user_code.__file__, lab.work)
        small = draw_images(self._images / "small", 32, 12_800 if self._on_gpu else 256)
        self._small = Work(small, "resnet18", 32, 3, 128, device=device)
        if not self._on_gpu:
            self._small = self._small._replace(network="convnet", batch_size=16)

    def readings(self) -> bool:
        """NVML's readings against nvidia-smi's, under load"""
        with closing(bare_entry(self._small)()) as load:
            while len(load.steps()) < 500:
                time.sleep(0.25)
            cards = GpuReader().read(timeout=10).cards
            if not (cards or self._on_gpu):
                print("  There is no card to read.")
                return True
            card, *_ = cards.values()
            names = ",".join(name for name, _, _ in READINGS.values())
            query = ["nvidia-smi", f"--id={card.uuid}", f"--query-gpu={names}", "--format=csv,noheader,nounits"]
            (row,) = csv.reader(subprocess.check_output(query, text=True).splitlines(), skipinitialspace=True)
        agree = []
        for (field, (_, unit, tolerance)), said in zip(READINGS.items(), row, strict=True):
            ours = None if (value := getattr(card, field)) is None else value / unit
            # It prints [N/A] or [Not Supported] for what the driver does not give.
            theirs = None if said.startswith("[") else float(said)
            is_close = ours is theirs if None in (ours, theirs) else abs(ours - theirs) <= tolerance
            agree.append(verdict(f"{field} of {ours} agrees with {theirs}", is_close))
        return all(agree)

    def resume(self) -> bool:
        """A paused and resumed run against an unbroken one, with deterministic: true"""
        lab, steps = self._lab, 1200 if self._on_gpu else 300
        spec = self._small.spec() | {"steps": steps, "seed": 1, "deterministic": True, "augment": EVERY_CHANGE}
        whole, run = lab.train(**spec), lab.client.train(lab.spec_file(**spec))["id"]
        next(each for each in lab.client.watch(run) if each["step"] or each["ended"])
        lab.client.pause(run)
        paused_at = lab.client.wait(run)["step"]
        lab.client.resume(run)
        ours, theirs = (load_file(Path(each["checkpoint"], "model.safetensors")) for each in (lab.finished(run), whole))
        is_same = all(np.array_equal(ours[name], theirs[name]) for name in theirs)
        return verdict(
            f"Paused at step {paused_at} of {steps}, it ends on the same bits", is_same and paused_at < steps
        )

    def memory(self) -> bool:
        """A batch that does not fit"""
        run = self._lab.train(trial="user_code.py:Cramped", epochs=1, batch_size=512, resources=self._resources)
        cuts = sum("Out of GPU memory" in notice["message"] for notice in run["notices"])
        return verdict(f"It ran out of memory {cuts} times, and finished", cuts)

    def sync(self) -> bool:
        """Waits for the device in 50 steps of the classifier, with every augmentation and a moving average"""
        spec = self._small.spec() | {"model": "user_code.py:Watchful", "steps": 60, "validate_every": "never"}
        spec |= {"augment": EVERY_CHANGE, "ema": 0.9, "clip_grad_norm": 1, "optimizer": "adamw"}
        clean = []
        for place, workers in {"on the card": 0, "in loader workers": 2}.items():
            # A wait fails the run.
            log = self._lab.client.logs(self._lab.train(**spec, loader_workers=workers, max_restarts=0)["id"])
            if self._on_gpu:
                clean.append(verdict(f"With the data {place}, only one made on purpose", "on purpose" in log))
            else:
                print(f"  It ran with loader_workers={workers}. A CPU has no waits to catch.")
        return all(clean)

    def speed(self) -> bool:
        """Speed against the bare compiled step. Compiling takes most of this script's time"""
        works, settings = [self._small], {"compile": True}
        if self._on_gpu:
            large = draw_images(self._images / "large", 224, 1280)
            # Here it is Stoker's own choice, for a long run.
            works, settings = [*works, Work(large, "resnet50", 224, 3, 64, device="cuda")], {}
        met = []
        for asked in works:
            work, stoker = as_stoker_would(self._lab, asked, **settings)
            print(f"  {work.title}", flush=True)
            bare = bare_entry(work, compile_mode="reduce-overhead" if self._on_gpu else "default")
            ours, limit = one_by_one({"Stoker": stoker, "bare compiled step": bare}, 30, ROUNDS, SECONDS).values()
            for notice in self._lab.client.show(self._lab.client.ls(limit=1)[0]["id"])["notices"]:
                print(f"  Stoker said: {notice['message']}")
            met.append(judge("Share of the bare compiled step", ratio(ours, limit), least=0.9))
        return all(met) or not self._on_gpu

    def peers(self) -> bool:
        """Speed against the peers on Fashion-MNIST"""
        if not self._fashion:
            print("  Not measured without --fashion.")
            return True
        work, stoker = as_stoker_would(self._lab, Work(str(self._fashion), "lenet", 28, 1, 64, device=self._device))
        work = with_best_workers(work, 30, SECONDS)
        names = ["plain loop", *(name for name in ("Ignite", "Lightning") if find_spec(name.lower()))]
        rates = one_by_one({"Stoker": stoker, **peer_entries(work, names)}, 30, ROUNDS, SECONDS)
        times = min(ratio(rates["Stoker"], rates[name]) for name in names)
        return judge("Times the best peer", times, least=5) or not self._on_gpu


def main() -> int:
    names = [name for name in vars(Checks) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--fashion", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    if options.device == "cuda":
        # Through NVML, since a process that has touched CUDA cannot fork one that uses it.
        sample = GpuReader().read(timeout=30)
        if not sample.cards:
            parser.error(f"there is no GPU. {' '.join(sample.gaps)} --device cpu rehearses without one.")
        card, *_ = sample.cards.values()
        os.environ["CUDA_VISIBLE_DEVICES"] = card.uuid
        print(f"On {card.name}")
    else:
        print("A rehearsal on the CPU. The speed targets are for a GPU, and do not count.")
    failed = []
    with user_lab() as lab:
        checks = Checks(lab, options.device, options.fashion)
        for name in options.only:
            print((check := getattr(checks, name)).__doc__, flush=True)
            try:
                holds = check()
            except Exception:
                # A GPU may be at hand only briefly, so the other checks still run.
                traceback.print_exc()
                holds = False
            failed += [] if holds else [name]
    print(f"Failed: {', '.join(failed)}" if failed else "Nothing failed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
