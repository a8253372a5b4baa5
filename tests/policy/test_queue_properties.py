"""Rules that hold for any machines and any line, checked on seeded random ones."""

import random
from dataclasses import replace
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.policy.queue import Gpu, Machine, Request, Waiting, decide, refusal
from tests.policy.simulation import (
    GIB,
    Job,
    cluster,
    first_come_first_served,
    overbooked,
    simulate,
    started,
    workload,
)

scenes = given(st.integers(0, 2**32).map(lambda seed: Scene(seed)))
quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)


class Scene:
    """A busy lab at time 0, reached through an earlier decision so that it is one that can occur."""

    def __init__(self, seed):
        self.seed = seed
        draw = self.draw = random.Random(seed)
        machines = [self._machine(f"m{number}") for number in range(draw.randint(1, 3))]
        earlier = {f"r{number}": self._run(f"r{number}") for number in range(draw.randint(0, 16))}
        self.running = [
            replace(started(earlier[start.run], start, 0), unsaved=draw.randrange(5), stopping=draw.random() < 0.15)
            for start in decide(machines, list(earlier.values()), [], {}, 0).starts
        ]
        self.machines = [self._worn(machine) for machine in machines]
        self.waiting = {f"w{number}": self._run(f"w{number}") for number in range(draw.randint(1, 12))}
        self.usage = {user: draw.randrange(2) for user in "abc"}
        self.decision = self.decide()

    def __repr__(self):
        return f"Scene({self.seed})"

    def decide(self, waiting=None, running=None):
        waiting = list(self.waiting.values()) if waiting is None else waiting
        return decide(self.machines, waiting, self.running if running is None else running, self.usage, 0)

    def _machine(self, name):
        sizes = self.draw.choices([24 * GIB, 12 * GIB, None], weights=[6, 2, 1], k=self.draw.randint(0, 4))
        gpus = tuple(Gpu(f"GPU-{name}-{index}", index, size) for index, size in enumerate(sizes))
        return Machine(name, self.draw.choice([2, 8]), gpus, memory=self.draw.choice([32, 64]) * GIB)

    def _worn(self, machine):
        gpus = [
            replace(gpu, **{self.draw.choice(["foreign", "lost", "drained"]): self.draw.random() < 0.1})
            for gpu in machine.gpus
        ]
        return replace(machine, gpus=tuple(gpus), drained=self.draw.random() < 0.05)

    def _run(self, name):
        pick = self.draw.choice
        gpus = pick([0, 0, 1, 1, 1, 2, 3, (0,), (1, 0), ("GPU-m0-1",)])
        request = Request(gpus, pick([None, None, 6 * GIB, 16 * GIB]) if gpus else None, pick([None, 1, 1, 2, 6]))
        request = replace(request, memory=pick([0, 0, 0, 16, 48]) * GIB)
        held = "Held." if self.draw.random() < 0.1 else None
        return Waiting(
            name, pick("abc"), request, pick(range(5)), pick(range(3)), pick([None, 5, 50]), pick([True, False]), held
        )


@quick
@scenes
def test_starts_get_what_they_asked_for_and_no_gpu_is_double_booked(scene):
    machines = {machine.name: machine for machine in scene.machines}
    running = list(scene.running)
    for start in scene.decision.starts:
        run, machine = scene.waiting[start.run], machines[start.machine]
        gpus = [next(gpu for gpu in machine.gpus if gpu.uuid == uuid) for uuid in start.gpus]
        assert not run.held
        assert not machine.drained
        assert not any(gpu.foreign or gpu.lost or gpu.drained for gpu in gpus)
        assert len(set(gpus)) == run.request.gpu_count
        assert all(gpu.memory is None or gpu.memory >= (run.request.gpu_memory or 0) for gpu in gpus)
        if isinstance(run.request.gpus, tuple):
            assert all(name in (gpu.index, gpu.uuid) for name, gpu in zip(run.request.gpus, gpus, strict=True))
        assert 1 <= start.cpus <= machine.cores
        assert run.request.cpus in (None, start.cpus)
        running.append(started(run, start, 0))
    assert not overbooked(scene.machines, running)
    for name, machine in machines.items():
        assert sum(run.cpus for run in running if run.machine == name and not run.gpus) <= machine.cores


@quick
@scenes
def test_every_run_starts_or_has_a_place_and_a_sentence(scene):
    starts, waits = scene.decision.starts, scene.decision.waits
    assert sorted([*(start.run for start in starts), *waits]) == sorted(scene.waiting)
    assert sorted(wait.place for wait in waits.values()) == list(range(1, len(waits) + 1))
    for wait in waits.values():
        assert wait.reason.endswith((".", "?"))
        assert "  " not in wait.reason
        assert " ." not in wait.reason


@quick
@scenes
def test_the_order_of_the_inputs_does_not_matter(scene):
    assert scene.decide(list(scene.waiting.values())[::-1], scene.running[::-1]) == scene.decision


@quick
@scenes
def test_held_runs_change_nothing_for_the_others(scene):
    without = scene.decide([run for run in scene.waiting.values() if not run.held])
    assert (without.starts, without.preemptions) == (scene.decision.starts, scene.decision.preemptions)


@quick
@scenes
def test_a_request_is_refused_exactly_when_idle_machines_could_not_start_it(scene):
    well = [
        replace(m, gpus=tuple(Gpu(g.uuid, g.index, g.memory) for g in m.gpus), drained=False) for m in scene.machines
    ]
    for run in scene.waiting.values():
        starts = decide(well, [replace(run, held=None)], [], {}, 0).starts
        assert (refusal(run.request, scene.machines) is None) == bool(starts)


@quick
@scenes
def test_preemption_is_allowed_enough_and_no_more_than_needed(scene):
    staying = {run.id: run for run in scene.running if not run.stopping}
    for run in scene.waiting.values():
        victims = [preemption.run for preemption in scene.decide([run]).preemptions]

        def starts_without(gone, run=run):
            return scene.decide([run], [other for other in staying.values() if other.id not in gone]).starts

        assert all(staying[name].preemptible and staying[name].priority < run.priority for name in victims)
        assert not victims or starts_without(victims)
        assert not any(starts_without(set(victims) - {spared}) for spared in victims)


@quick
@scenes
def test_no_more_is_preempted_while_the_first_victims_stop(scene):
    waiting = [replace(run, user="a") for run in scene.waiting.values()]
    first = scene.decide(waiting)
    victims = [preemption.run for preemption in first.preemptions]
    assert len(set(victims)) == len(victims)
    running = [replace(run, stopping=run.stopping or run.id in victims) for run in scene.running]
    running += [started(scene.waiting[start.run], start, 0) for start in first.starts]
    for preemption in scene.decide([run for run in waiting if run.id in first.waits], running).preemptions:
        if scene.waiting[preemption.for_run].request.memory:
            # Victims of the other kind may have freed the memory without which preempting was in vain.
            continue
        # GPU runs do not wait for cores, so they can take some that a CPU run was counting on.
        assert not scene.waiting[preemption.for_run].request.gpus
        assert any(start.gpus for start in first.starts)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("owner", ["small", "other"])
@pytest.mark.parametrize(
    ("large", "small"),
    [
        (Request(4), Request(1)),
        (Request((2, 0)), Request(1)),
        (Request(1), Request(1, 12 * GIB)),
        (Request(1, 20 * GIB), Request(1, 8 * GIB)),
        (Request(1, cpus=8), Request(1, cpus=None)),
        (Request(0, cpus=8), Request(0, cpus=2)),
        (Request(0, cpus=8), Request(1, cpus=None)),
        (Request(0, memory=60 * GIB), Request(1, cpus=None, memory=16 * GIB)),
        (Request(1, memory=60 * GIB), Request(0, memory=16 * GIB)),
    ],
)
def test_a_stream_of_small_runs_cannot_starve_a_large_one(seed, owner, large, small):
    draw, longest = random.Random(seed), 30
    jobs = [Job(Waiting("large", owner, large, submitted=5.5), 10)]
    for second in range(100):
        seconds = draw.uniform(10, longest)
        limit = draw.choice([None, seconds, longest])
        jobs.append(Job(Waiting(f"{second:03}", "small", small, second, time_limit=limit), seconds))
    # It waits for those that had started, and at most for the two that were ahead of it in line.
    machines = [replace(machine, memory=64 * GIB) for machine in cluster(1, 4, cores=8)]
    assert simulate(decide, machines, jobs).waits["large"] <= 2 * longest


def test_a_mixed_workload_waits_less_than_first_come_first_served_on_gpus_as_busy():
    machines, jobs = cluster(2, 4), workload(seed=11, submissions=200, gpus=8, load=0.8)
    ours, theirs = simulate(decide, machines, jobs), simulate(first_come_first_served, machines, jobs)
    assert ours.preemptions > 0
    assert median(ours.waits.values()) < median(theirs.waits.values())
    assert ours.occupancy > theirs.occupancy - 0.02
