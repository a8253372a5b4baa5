"""Each feature through each interface that offers it, beside its floor, on a usual input and on ten times that.

Run `make web browser`, then `python -m benchmarks.features`. A cell gives seconds and, in brackets, the multiple of the
floor: for the usual input, and then for ten times that.
"""

import argparse
import os
import sys
import traceback
from functools import partial

from benchmarks.features import code, datasets, models, runs
from benchmarks.features.bench import INTERFACES, Bench, Row
from benchmarks.labs import temporary_lab
from tests.web.browser import chromium

# Each of these gets a new server for each size.
SCALED = {
    "datasets": datasets.imports,
    "code": code.submissions,
    "sweep": code.sweep,
    "runs": runs.many_runs,
    "long_run": runs.long_run,
}
PARTS = {"start": runs.start, **SCALED, **{task: partial(models.use, task) for task in models.TASKS}}


def line(name: str, rows: list[Row], *, by_cpu: bool) -> str:
    def cell(interface: str) -> str:
        pairs = [row.times[interface][:, int(by_cpu)] for row in rows if interface in row.times]
        return "; ".join(f"{_rounded(ours)} ({ours / floor:.1f})" for ours, floor in pairs)

    work = "; ".join(_rounded(row.work[int(by_cpu)]) for row in rows if row.work.any())
    return f"| {' | '.join([name, work, *map(cell, INTERFACES)])} |"


def _rounded(seconds: float) -> str:
    return f"{seconds:.{1 if seconds >= 1 else 2 if seconds >= 0.1 else 3}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--scales", nargs="+", type=int, choices=[1, 10], default=[1, 10])
    parser.add_argument("--all", action="store_true", help="also time the variants of a job through every interface")
    parser.add_argument("--cpu", action="store_true", help="give the CPU time of all processes, for a busy machine")
    options = parser.parse_args()
    # An installed package is compiled.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    print("| Work | The floor's work | Terminal | Python | HTTP | Web UI |\n|---|---|---|---|---|---|")
    failed = []
    with chromium() as browser:
        for part in options.only:
            table: dict[str, list[Row]] = {}
            for scales in [[each] for each in options.scales] if part in SCALED else [options.scales]:
                with (
                    temporary_lab() as lab,
                    Bench(lab, browser, scales, options.through, times_all=options.all) as bench,
                ):
                    try:
                        PARTS[part](bench)
                    except Exception:
                        # The other parts' figures are still wanted.
                        traceback.print_exc()
                        failed.append(part)
                for row in bench.rows:
                    table.setdefault(row.name, []).append(row)
            for name, rows in table.items():
                print(line(name, rows, by_cpu=options.cpu), flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
