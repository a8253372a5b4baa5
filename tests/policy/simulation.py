"""A lab in fast motion, for the tests and the benchmark: a seeded workload played against a scheduler."""

import math
import random
from dataclasses import dataclass, field, replace

from stoker.policy.queue import Decision, Gpu, Machine, Request, Running, Start, Waiting, accrue

GIB = 2**30
MINUTE, HOUR = 60, 3600
GPU_MEMORY = 24 * GIB
CHECKPOINT_EVERY = 5 * MINUTE
STOPPING_TAKES = 20


def cluster(machines, gpus, cores=64):
    return [
        Machine(f"m{m}", cores, tuple(Gpu(f"GPU-{m}-{index}-x", index, GPU_MEMORY) for index in range(gpus)))
        for m in range(machines)
    ]


@dataclass(frozen=True)
class Job:
    run: Waiting
    seconds: float


def workload(seed, submissions, gpus, load, users=6, widest=4):
    """Submissions arrive at random, at a rate that asks for `load` of the GPUs' time.

    Most are one run on a GPU. Some are wide, some share a GPU, some are urgent, and a few are sweeps of 20.
    """
    draw = random.Random(seed)
    batches = []
    for _ in range(submissions):
        request, copies = draw.choices(
            [
                (Request(1, cpus=None), 1),
                (Request(1, cpus=None), 20),
                (Request(1, draw.choice([4, 6, 12]) * GIB, cpus=None), 1),
                (Request(2, cpus=None), 1),
                (Request(widest, cpus=None), 1),
            ],
            weights=[55, 5, 15, 15, 10],
        )[0]
        typical = draw.lognormvariate(math.log(30 * MINUTE), 1)
        run = Waiting(
            "",
            f"user{draw.randrange(users)}",
            request,
            0,
            priority=int(copies == 1 and draw.random() < 0.1),
            time_limit=typical * draw.uniform(1.2, 3) if draw.random() < 0.5 else None,
            preemptible=draw.random() < 0.6,
        )
        batches.append([Job(run, typical * draw.uniform(0.8, 1.2)) for _ in range(copies)])
    demand = sum(job.seconds * gpus_taken(job.run.request) for batch in batches for job in batch)
    jobs, now = [], 0
    for batch in batches:
        now += draw.expovariate(submissions * gpus * load / demand)
        for job in batch:
            jobs.append(Job(replace(job.run, id=f"{len(jobs):05}", submitted=now), job.seconds))
    return jobs


def gpus_taken(request):
    return request.gpu_count * (request.gpu_memory or GPU_MEMORY) / GPU_MEMORY


def started(run, start, now):
    deadline = None if run.time_limit is None else now + run.time_limit
    holding = (start.machine, start.gpus, run.request.gpu_memory, start.cpus)
    return Running(run.id, run.user, *holding, run.priority, deadline, run.preemptible, memory=run.request.memory)


def overbooked(machines, running):
    """The GPUs and machines that hold more than they can."""
    found = []
    for gpu in (gpu for machine in machines for gpu in machine.gpus):
        shares = [run.gpu_memory or math.inf for run in running if gpu.uuid in run.gpus]
        if len(shares) > 1 and sum(shares) > (gpu.memory or 0):
            found.append(gpu.uuid)
    for machine in machines:
        if sum(run.memory for run in running if run.machine == machine.name) > (machine.memory or math.inf):
            found.append(machine.name)
    return found


def first_come_first_served(machines, waiting, running, usage, now):
    """Strictly in order of arrival, on the first machine with room. It shares GPUs too, fullest first."""
    free = {gpu.uuid: GPU_MEMORY for machine in machines for gpu in machine.gpus}
    for run in running:
        for uuid in run.gpus:
            free[uuid] -= run.gpu_memory or GPU_MEMORY
    starts = []
    for run in sorted(waiting, key=lambda run: (run.submitted, run.id)):
        size, count = run.request.gpu_memory or GPU_MEMORY, run.request.gpu_count
        for machine in machines:
            fitting = sorted((gpu.uuid for gpu in machine.gpus if free[gpu.uuid] >= size), key=free.get)[:count]
            if len(fitting) == count:
                free.update({uuid: free[uuid] - size for uuid in fitting})
                starts.append(Start(run.id, machine.name, tuple(fitting), 1))
                break
        else:
            break
    return Decision(tuple(starts), (), {})


@dataclass
class Outcome:
    waits: dict = field(default_factory=dict)
    """All the time that each run spent in the queue, also after a preemption."""
    preemptions: int = 0
    booked: float = 0
    contended: float = 0

    @property
    def occupancy(self):
        """The share of the GPUs that was booked, over the time in which some run was waiting."""
        return self.booked / self.contended


def simulate(scheduler, machines, jobs):
    """A preempted run takes a while to stop, saves as it does, and goes back in line."""
    arrivals = sorted(jobs, key=lambda job: job.run.submitted, reverse=True)
    runs = {job.run.id: job.run for job in jobs}
    left = {job.run.id: job.seconds for job in jobs}
    waiting, running, since, ends, usage = {}, {}, {}, {}, {}
    outcome, now = Outcome(dict.fromkeys(runs, 0)), 0
    while arrivals or running:
        following = min([*ends.values(), arrivals[-1].run.submitted if arrivals else math.inf])
        usage = accrue(usage, running.values(), following - now)
        if waiting:
            outcome.booked += (following - now) * sum(gpus_taken(runs[name].request) for name in running)
            outcome.contended += (following - now) * sum(len(machine.gpus) for machine in machines)
        now = following
        for name in [name for name, end in ends.items() if end <= now]:
            del ends[name], running[name]
            left[name] -= now - since[name]
            if left[name] > 1e-6:
                waiting[name], since[name] = runs[name], now
        while arrivals and arrivals[-1].run.submitted <= now:
            run = arrivals.pop().run
            waiting[run.id], since[run.id] = run, now
        seen = [replace(run, unsaved=(now - since[run.id]) % CHECKPOINT_EVERY) for run in running.values()]
        decision = scheduler(machines, list(waiting.values()), seen, usage, now)
        for start in decision.starts:
            running[start.run] = started(waiting.pop(start.run), start, now)
            outcome.waits[start.run] += now - since[start.run]
            since[start.run], ends[start.run] = now, now + left[start.run]
        for preemption in decision.preemptions:
            running[preemption.run] = replace(running[preemption.run], stopping=True)
            ends[preemption.run] = min(ends[preemption.run], now + STOPPING_TAKES)
            outcome.preemptions += 1
        assert not overbooked(machines, running.values())
    assert not waiting, f"{len(waiting)} runs were left waiting on idle machines"
    return outcome
