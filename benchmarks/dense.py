"""Segmentation against segmentation-models-pytorch's U-Net, and detection against torchvision's FCOS.

Each peer trains in a plain loop, and Stoker gets a budget of half that time, in which it also validates and saves.
Then come the share of the bare step that Stoker holds, and its memory at ten times the images.
"""

import argparse
import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image, ImageDraw

from benchmarks.turns import judge
from benchmarks.user_lab import UserLab, user_lab
from stoker.client.connection import ACTIVE

SCORES = {"segmentation": "mean_iou", "detection": "ap"}
_COLOURS = ((220, 70, 60), (60, 200, 90), (70, 90, 230))
_WARM_UP_SHARE = 0.2


def draw_scenes(folder: Path, task: str, count: int, side: int) -> str:
    """Discs of three colours on blotches, with masks or with boxes."""
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for name in ("images", "masks")[: 1 + (task == "segmentation")]:
        (folder / name).mkdir(parents=True)
    for number in range(count):
        random = np.random.default_rng(number)
        image = Image.fromarray(random.integers(140, size=(8, 8, 3), dtype=np.uint8)).resize((side, side))
        mask = Image.new("L", image.size)
        for row, column in np.ndindex(side // 64, side // 64):
            if (label := int(random.integers(5))) < len(_COLOURS):
                width = int(random.integers(20, 48))
                left, top = (64 * each + int(random.integers(64 - width)) for each in (column, row))
                for canvas, ink in ((image, _COLOURS[label]), (mask, label + 1)):
                    ImageDraw.Draw(canvas).ellipse((left, top, left + width - 1, top + width - 1), ink)
                rows.append(f"{number}.jpg,kind {label},{left},{top},{left + width},{top + width}")
        image.save(folder / "images" / f"{number}.jpg", quality=90)
        if task == "segmentation":
            mask.save(folder / "masks" / f"{number}.png", compress_level=1)
    if task == "detection":
        (folder / "boxes.csv").write_text("\n".join(rows))
    return str(folder)


def step_rate(lab: UserLab, run: Any) -> float:
    """Steps a second once it is under way, between validations."""
    every = int(run["spec"]["validate_every"].split()[0])
    times = sorted(lab.step_times(run["id"]).items())
    gaps = [
        (after - before, ended - began)
        for (before, began), (after, ended) in zip(times, times[1:], strict=False)  # noqa: RUF007
        if before >= _WARM_UP_SHARE * run["step"] and (before - 1) // every == (after - 1) // every
    ]
    steps, seconds = np.sum(gaps, axis=0)
    return float(steps / seconds)


def peak_memory(lab: UserLab, **spec: Any) -> float:
    """The MiB of a run's largest process."""
    run, peak = lab.client.train(lab.spec_file(**spec))["id"], 0
    while lab.client.show(run)["state"] in ACTIVE:
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if run in " ".join(process.cmdline()):
                    peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(True))))
        time.sleep(0.2)
    lab.finished(run)
    return peak / 2**20


def compare(lab: UserLab, task: str, data: Any, seconds: float, device: str) -> bool:
    from benchmarks.dense_peers import Contender

    run = lab.train(data=data, budget=f"{seconds / 2} seconds", seed=0)
    times, ours = lab.step_times(run["id"]).values(), run["summary"][f"test/{SCORES[task]}"]
    took, contender = max(times) - min(times), Contender(lab.work.with_name("home"), run, device)
    theirs, steps = contender.peer_score(seconds)
    print(f"  The peer: {SCORES[task]} {theirs:.3f} after {steps} steps in {seconds:.0f} s")
    print(f"  Stoker: {SCORES[task]} {ours:.3f} after {run['step']} steps in {took:.0f} s")
    few, many = (
        peak_memory(lab, data=draw_scenes(lab.work / f"{task}-{count}", task, count, 384), steps=10, seed=0)
        for count in (30, 300)
    )
    print(f"  Memory: {few:.0f} MiB at 30 images, {many:.0f} MiB at 300")
    met = [
        judge("Score over the peer's", ours / max(theirs, 1e-3), least=1),
        judge("Time over the peer's", took / seconds, most=0.5),
        judge("Share of the bare step", step_rate(lab, run) / contender.bare_rate(seconds / 10), least=0.9),
        judge("Memory at ten times the images", many / few, most=1.1),
    ]
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for task in SCORES:
        parser.add_argument(f"--{task}", help="a folder, or a spec's data as JSON. Default: made-up images")
    parser.add_argument("--only", choices=SCORES)
    parser.add_argument("--seconds", type=float, default=60, help="how long a peer trains")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="the one that Stoker will choose")
    options, met = parser.parse_args(), []
    with user_lab() as lab:
        for task in [options.only] if options.only else SCORES:
            print(task, flush=True)
            given = getattr(options, task) or draw_scenes(lab.work / task, task, 100, 256)
            data = json.loads(given) if given.startswith("{") else str(Path(given).absolute())
            met.append(compare(lab, task, data, options.seconds, options.device))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
