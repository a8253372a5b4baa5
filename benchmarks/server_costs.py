"""What a real server costs, and how soon it answers: to a free card, a listing and a cancel. The cards are simulated.

python -m benchmarks.server_costs
"""

import statistics
import subprocess
import sys
import time
from itertools import pairwise

import psutil

from benchmarks.labs import temporary_lab
from tests.lab import Lab

CARDS = 4
WATCH_SECONDS = 15
LOGGER = """
import time, stoker
with stoker.init() as run:
    while not run.should_stop():
        run.log({"train/loss": 0.5, "train/lr": 0.1})
        time.sleep(0.02)
"""
FLOOD = """
import stoker
run = stoker.init()
few, many = dict.fromkeys("abcde", 0.5), dict.fromkeys(map(str, range(4000)), 0.5)
while True:
    {}
"""
FLOODS = {
    "output": "print('x' * 1000)",
    "points": "run.log(few)",
    "points of 4,000 metrics": "run.log(many)",
    "phases": "with run.phase('any'): run.log(few)",
}


def refill_seconds(lab: Lab) -> list[float]:
    """From one program's last instruction to the next one's first, on the same card."""
    runs = [
        lab.submit(command="sh -c 'date +%s.%N; sleep 0.3; date +%s.%N'", resources={"gpus": [0]}) for _ in range(21)
    ]
    lab.client.wait(runs[-1])
    times = [[float(line) for line in lab.client.logs(run).split()] for run in runs]
    return [later[0] - earlier[1] for earlier, later in pairwise(times)]


def percent_of_a_core(*groups: list[psutil.Process]) -> list[float]:
    def used() -> list[float]:
        return [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]

    before = used()
    time.sleep(WATCH_SECONDS)
    return [100 * (now - then) / WATCH_SECONDS for now, then in zip(used(), before, strict=True)]


def listing(lab: Lab) -> None:
    commands = {"stoker ls": [sys.executable, "-m", "stoker", "ls"], "torch": [sys.executable, "-c", "import torch"]}
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(7):
        for name, command in commands.items():
            began = time.perf_counter()
            subprocess.run(command, env=lab.env, check=True, capture_output=True)
            seconds[name].append(time.perf_counter() - began)
    ours, theirs = map(statistics.median, seconds.values())
    print(
        f"`stoker ls` takes {ours:.2f} s, and importing torch {theirs:.2f} s: {theirs / ours:.1f} times as long (target: 6)"
    )


def watching(lab: Lab, idle: float, count: int, title: str, source: str) -> None:
    runs = [lab.script(source) for _ in range(count)]
    pids = [lab.until(run, lambda each: each["pids"] and each["summary"])["pids"][0] for run in runs]
    supervisors = [psutil.Process(pid).parent() for pid in pids]
    serving, supervising = percent_of_a_core([psutil.Process(lab.server.pid)], supervisors)
    own, shared = supervising / count, (serving - idle) / count
    print(
        f"Each of {count} with {title}: {own:.2f}% of a core in its supervisor + {shared:.2f}% in the server (target: 1%)"
    )
    for run in runs:
        lab.client.cancel(run)
        lab.client.wait(run)


def cancelling(lab: Lab) -> None:
    for title, statement in FLOODS.items():
        run = lab.script(FLOOD.format(statement))
        lab.until(run, lambda each: each["pids"])
        time.sleep(5)
        began = time.perf_counter()
        lab.client.cancel(run)
        lab.ends(run, "cancelled")
        print(f"A flood of {title} is cancelled in {time.perf_counter() - began:.2f} s (target: 2 s)")
        lab.client.rm(run)


def main() -> None:
    with temporary_lab(CARDS) as lab:
        gaps = refill_seconds(lab)
        median, longest = statistics.median(gaps), max(gaps)
        print(
            f"A freed card is refilled in {median:.2f} s (median of {len(gaps)}; longest {longest:.2f} s; target: 0.5 s)"
        )
        (idle,) = percent_of_a_core([server := psutil.Process(lab.server.pid)])
        print(
            f"The idle server takes {idle:.2f}% of a core and {server.memory_info().rss >> 20} MB (target: 1%, 150 MB)"
        )
        listing(lab)
        for count in (1, CARDS):
            watching(lab, idle, count, "a silent program", "import time; time.sleep(600)")
            watching(lab, idle, count, "100 points a second", LOGGER)
        cancelling(lab)


if __name__ == "__main__":
    main()
