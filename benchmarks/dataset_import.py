"""How an import's time and memory grow with the dataset, and what a second import saves.

    python -m benchmarks.dataset_import [--images 70000] [--times 10]

It writes distinct 28 x 28 grey PNGs in ten classes, as many as Fashion-MNIST has, to a temporary folder.
Each step runs in a process of its own, so that its peak memory is its own, and reads its images from the disk.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from stoker.datasets.families import survey
from stoker.datasets.importer import import_dataset
from stoker.runtime.cores import usable_cores
from stoker.spec.data import DataSpec

CLASSES = 10
SIDE = 28


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    worker_megabytes: float


def write_images(folder: Path, numbers: range) -> None:
    random = np.random.default_rng(numbers.start)
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        pixels = random.integers(0, 16, (SIDE, SIDE), np.uint8) * 17
        Image.fromarray(pixels).save(folder / str(number % CLASSES) / f"{number}.png")


def drop_from_cache(folder: Path) -> None:
    """Otherwise the small set is read from memory and the large one, which may not stay there, from the disk."""
    os.sync()
    for label in folder.iterdir():
        for file in label.iterdir():
            with file.open("rb") as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def step(source: Path, target: Path | None, previous: Path | None) -> Cost:
    spec, start, cpu_start = DataSpec(path=str(source)), time.perf_counter(), time.process_time()
    if target:
        import_dataset(spec, target, previous=previous, progress=lambda done, total: None)
    else:
        survey(spec)
    seconds = time.perf_counter() - start
    own, workers = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = time.process_time() - cpu_start + workers.ru_utime + workers.ru_stime
    return Cost(seconds, cpu_seconds, own.ru_maxrss / 1024, workers.ru_maxrss / 1024)


def measure(name: str, source: Path, target: Path | None = None, previous: Path | None = None) -> Cost:
    drop_from_cache(source)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        cost = pool.submit(step, source, target, previous).result()
    print("{:<26}{:>8.1f} s{:>8.1f} s{:>6.0f} MB{:>6.0f} MB".format(name, *cost), flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=70_000)
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()
    few, many = arguments.images, arguments.images * arguments.times
    grown = few + few // 100

    print(f"{f'{usable_cores()} cores':<26}{'time':>10}{'CPU':>10}{'peak':>9}{'worker':>9}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        source = scratch / "images"
        write_images(source, range(few))
        first = measure(f"import {few:,}", source, scratch / "first")
        unchanged = measure("recognise as unchanged", source)
        write_images(source, range(few, grown))
        added = measure("import with 1% more", source, scratch / "added", scratch / "first")
        write_images(source, range(grown, many))
        large = measure(f"import {max(many, grown):,}", source, scratch / "large")

    print("\nAs multiples of the first import")
    for name, cost in (("unchanged", unchanged), ("1% more", added), (f"{arguments.times} times the images", large)):
        print(f"{name:<26}" + "".join(f"{value / base:>10.2f}" for value, base in zip(cost, first, strict=True)))


if __name__ == "__main__":
    main()
