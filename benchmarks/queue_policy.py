"""The queue's speed and results. From the repository's root: python -m benchmarks.queue_policy"""

import time
from collections import Counter
from dataclasses import replace
from statistics import mean, median, quantiles

from stoker.policy.queue import decide
from tests.policy.simulation import MINUTE, cluster, first_come_first_served, simulate, started, workload

QUEUED = 10_000


def decision_times():
    machines = cluster(64, 8)
    runs = [job.run for job in workload(0, 7000, gpus=512, load=1, users=20, widest=8)]
    waiting, earlier = runs[-QUEUED:], {run.id: replace(run, priority=0) for run in runs[:-QUEUED]}
    ordinary = [replace(run, priority=0) for run in waiting]
    full = [started(earlier[s.run], s, 0) for s in decide(machines, list(earlier.values()), [], {}, 0).starts]
    usage = {f"user{number}": number / 4 for number in range(20)}
    print(f"One decision for {len(waiting):,} queued runs on 512 GPUs, median of 9")
    for label, line, running in [
        ("busy, one run has ended", ordinary, full[1:]),
        ("busy, a tenth have ended", ordinary, [run for position, run in enumerate(full) if position % 10]),
        ("empty", waiting, []),
        ("busy, urgent runs preempt all they can", waiting, full),
    ]:
        seconds = []
        for _ in range(9):
            began = time.process_time()
            decision = decide(machines, line, running, usage, 0)
            seconds.append(time.process_time() - began)
        counts = f"{len(decision.starts)} starts, {len(decision.preemptions)} preemptions"
        print(f"  {label:40} {1000 * median(seconds):5.0f} ms  ({counts})")


def results(machines, load, seeds=5):
    gpus = sum(len(machine.gpus) for machine in machines)
    print(f"\n{len(machines)} x {gpus // len(machines)} GPUs at {load:.0%} load, {seeds} seeds; waits in minutes")
    print(f"  {'':26}occupancy  median  95th pct  median, not in a sweep  median, 4 GPUs")
    for label, scheduler in [("first come, first served", first_come_first_served), ("Stoker", decide)]:
        occupancies, waits, single, wide = [], [], [], []
        for seed in range(seeds):
            jobs = workload(seed, 400, gpus, load)
            outcome = simulate(scheduler, machines, jobs)
            together = Counter(job.run.submitted for job in jobs)
            minutes = {job.run: outcome.waits[job.run.id] / MINUTE for job in jobs}
            occupancies.append(outcome.occupancy)
            waits += minutes.values()
            single += [wait for run, wait in minutes.items() if together[run.submitted] == 1]
            wide += [wait for run, wait in minutes.items() if run.request.gpus == 4]
        print(
            f"  {label:26}{mean(occupancies):9.1%}{median(waits):8.0f}{quantiles(waits, n=20)[-1]:10.0f}"
            f"{median(single):24.0f}{median(wide):16.0f}"
        )


if __name__ == "__main__":
    decision_times()
    results(cluster(1, 8), load=0.8)
    results(cluster(4, 4), load=0.8)
