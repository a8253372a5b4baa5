"""How soon a real server refills a freed card, and what watching a run costs. The cards are simulated.

python -m benchmarks.server_costs
"""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

from tests.lab import Lab, isolate_environment
from tests.simulated_gpu import SimulatedGpus

CARDS = 4
WATCH_SECONDS = 15
LOGGER = """
import time, stoker
with stoker.init() as run:
    while not run.should_stop():
        run.log({"train/loss": 0.5, "train/lr": 0.1})
        time.sleep(0.02)
"""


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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        isolate_environment(folder)
        gpus = SimulatedGpus(folder, cards=CARDS)
        lab = Lab(Path(folder, "lab"), gpus.variables | {"CUDA_VISIBLE_DEVICES": ",".join(gpus.uuids)})
        try:
            server = [psutil.Process(lab.start().server.pid)]
            gaps = refill_seconds(lab)
            print(
                f"A freed card is refilled in {statistics.median(gaps):.2f} s "
                f"(median of {len(gaps)}; longest {max(gaps):.2f} s)"
            )
            (idle,) = percent_of_a_core(server)
            print(f"The idle server takes {idle:.2f}% of a core and {server[0].memory_info().rss >> 20} MB")
            for title, source in (
                ("a silent program", "import time; time.sleep(600)"),
                ("100 points a second", LOGGER),
            ):
                runs = [lab.script(source) for _ in range(CARDS)]
                pids = [lab.until(run, lambda each: each["pids"] and each["summary"])["pids"][0] for run in runs]
                serving, supervising = percent_of_a_core(server, [psutil.Process(pid).parent() for pid in pids])
                print(
                    f"For each run with {title}: the supervisor takes {supervising / CARDS:.2f}% of a core, "
                    f"and the server {(serving - idle) / CARDS:.2f}% more"
                )
                for run in runs:
                    lab.client.cancel(run)
        finally:
            lab.close()


if __name__ == "__main__":
    main()
