"""A second run with another learning rate against the first, and what each adds to the disk.

    python -m benchmarks.second_run DATA [key=value ...]

Each is timed from the command to its end, once the data is imported. The weights should have been downloaded before.
The exit status is 1 if the second takes more than a third of the first.
"""

import argparse
import sys
import time
from pathlib import Path

from benchmarks.turns import judge
from benchmarks.user_lab import UserLab, user_lab


def measure(lab: UserLab, title: str, *words: str) -> float:
    before, began = _bytes_of_runs(lab), time.perf_counter()
    lab.finished(lab.command("train", *words)["id"])
    seconds = time.perf_counter() - began
    print(f"  {title:12}{seconds:6.1f} s{(_bytes_of_runs(lab) - before) / 1e6:8.1f} MB", flush=True)
    return seconds


def _bytes_of_runs(lab: UserLab) -> int:
    """As `du` counts them."""
    return sum({each.st_ino: each.st_blocks * 512 for each in map(Path.lstat, lab.home.runs.rglob("*"))}.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", nargs="*")
    options = parser.parse_args()
    words = [str(options.data.resolve()), *options.settings]
    with user_lab() as lab:
        lab.command("data", "add", words[0])
        first = measure(lab, "First run", *words)
        second = measure(lab, "Second run", *words, "optimizer.lr=0.003")
    return int(not judge("The second run's share of the first's time", second / first, most=1 / 3))


if __name__ == "__main__":
    sys.exit(main())
