"""Each feature but training and prediction beside its floor, on a usual input and on ten times that.

python -m benchmarks.features [--only start datasets code runs long_run] [--scales 1 10]
"""

import argparse
import os

from benchmarks.features import datasets, runs
from benchmarks.features.bench import Bench, Cost
from benchmarks.labs import temporary_lab

PARTS = {
    "start": runs.start,
    "datasets": datasets.imports,
    "code": runs.code,
    "runs": runs.many_runs,
    "long_run": runs.long_run,
}


def cells(feature: Cost, floor: Cost) -> str:
    by_clock, by_cpu = (ours / max(theirs, 1e-4) for ours, theirs in zip(feature, floor, strict=True))
    return f"{feature.seconds:10.3f}{by_clock:7.1f}{feature.cpu_seconds:8.3f}{by_cpu:7.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    options = parser.parse_args()
    # An installed package is compiled.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(" " * 32 + "".join(f"{f'x{scale}: s':>10}{'ratio':>7}{'CPU s':>8}{'ratio':>7}" for scale in options.scales))
    for part in options.only:
        measured = []
        for scale in options.scales[: 1 if part == "start" else None]:
            with temporary_lab() as lab:
                PARTS[part](bench := Bench(lab, scale))
            measured.append(bench.rows)
        for name in measured[0]:
            print(f"{name:32}" + "".join(cells(*rows[name]) for rows in measured), flush=True)


if __name__ == "__main__":
    main()
