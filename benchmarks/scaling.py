"""Ten times the runs or the points: the time that it takes, and the most memory that the server holds.

python -m benchmarks.scaling
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from benchmarks.labs import temporary_lab
from benchmarks.turns import ratio
from tests.lab import Lab
from tests.web.filling import add_runs

Work = Iterator[tuple[str, Callable[[], object]]]
ROUNDS = 7
LOGGER = """
import random, stoker
with stoker.init() as run:
    for step in range({steps}):
        run.log({{"train/loss": random.random()}})
"""
SPEC = {"data": {"path": "flowers"}, "epochs": 10, "optimizer": {"name": "adamw", "lr": 0.001}, "batch_size": 64}


def fetch(lab: Lab, route: str, **params: object) -> None:
    """The client's own parsing is left out."""
    lab.client.download(route, lab.work / "answer", params=params)


def with_points(lab: Lab, count: int) -> Work:
    run = ""

    def log() -> None:
        nonlocal run
        run = lab.client.wait(lab.script(LOGGER.format(steps=count)))["id"]

    yield "log and store", log
    yield "fetch every point", lambda: fetch(lab, f"/runs/{run}/metrics")
    # A new width each time, or the answer would come from the cache.
    widths = iter(range(1000, 2000))
    yield "draw the curve", lambda: fetch(lab, "/curves", run=run, name="train/loss", points=next(widths))


def with_runs(lab: Lab, count: int) -> Work:
    add_runs(
        lab.home, [{"id": f"run{number}", "spec": SPEC, "summary": {"val/loss": number}} for number in range(count)]
    )
    yield "list all", lambda: fetch(lab, "/runs")
    yield "filter and sort", lambda: fetch(lab, "/search/runs", filter="epochs=10", sort="val/loss")
    lab.client.drain(lab.client.top()["machines"][0]["name"])
    submission = {"spec": {"command": "true"}}
    yield (
        "queue a twentieth as many",
        lambda: [lab.client.call("POST", "/runs", json=submission) for _ in range(count // 20)],
    )


def timed(lab: Lab, step: Callable[[], object]) -> tuple[float, int]:
    """Its seconds, and the server's peak in MB meanwhile."""
    process = Path(f"/proc/{lab.server.pid}")
    (process / "clear_refs").write_text("5")
    began = time.perf_counter()
    step()
    seconds = time.perf_counter() - began
    return seconds, int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) >> 10


def compare(work: Callable[[Lab, int], Work], count: int) -> None:
    """The two sizes take turns, so that the machine's drift cancels."""
    with temporary_lab() as small, temporary_lab() as large:
        for (title, few), (_, many) in zip(work(small, count), work(large, 10 * count), strict=True):
            rounds = 1 if title.startswith(("queue", "log")) else ROUNDS
            seconds, memory, longer, more = zip(
                *((*timed(small, few), *timed(large, many)) for _ in range(rounds)), strict=True
            )
            print(
                f"  {title:26}{median(seconds):6.2f} to {median(longer):5.2f} s, {ratio(longer, seconds):4.1f} times; "
                f"{max(memory)} to {max(more)} MB"
            )
            os.sync()


def main() -> None:
    for noun, work, count in (("points", with_points, 500_000), ("runs", with_runs, 2000)):
        print(f"From {count:,} to {10 * count:,} {noun} (target: 11 times the time, and flat memory)")
        compare(work, count)


if __name__ == "__main__":
    main()
