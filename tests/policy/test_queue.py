from dataclasses import replace
from itertools import count

import pytest

from stoker.policy.fairness import HALF_LIFE
from stoker.policy.queue import Gpu, Machine, Preemption, Request, Running, Start, Waiting, accrue, decide, refusal
from tests.policy.simulation import GIB

_submissions = count()


def box(gpus=2, cores=8, name="box", **states):
    """`foreign=[0]` and the like mark GPUs by index."""
    flags = [{state: index in indices for state, indices in states.items()} for index in range(gpus)]
    return Machine(name, cores, tuple(Gpu(uuid_of(i, name), i, 24 * GIB, **flags[i]) for i in range(gpus)))


def uuid_of(index, machine="box"):
    return f"GPU-{machine}-{index}-x"


def wants(name, gpus=1, memory=None, cpus=1, user="a", **more):
    return Waiting(name, user, Request(gpus, memory and memory * GIB, cpus), next(_submissions), **more)


def holds(name, *indices, memory=None, user="a", machine="box", **more):
    return Running(name, user, machine, tuple(uuid_of(i, machine) for i in indices), memory and memory * GIB, **more)


def run(machine, waiting, running=(), usage=None):
    return decide([machine], waiting, running, usage or {}, now=0)


def placed(decision):
    return {start.run: [int(uuid.split("-")[2]) for uuid in start.gpus] for start in decision.starts}


def slots(decision):
    return {start.run: start.cpus for start in decision.starts}


def victims(decision):
    return {preemption.run for preemption in decision.preemptions}


def test_gpus_by_count_index_and_uuid():
    decision = run(box(6), [wants("named", (3, "GPU-box-1", uuid_of(5))), wants("two", 2), wants("taken", (3,))])
    assert placed(decision) == {"named": [3, 1, 5], "two": [0, 2]}
    assert decision.waits["taken"].reason == "Waiting for GPU 3, which other runs hold."


def test_shares_fill_one_gpu_before_the_next():
    waiting = [wants("a", memory=10), wants("b", memory=10), wants("whole"), wants("c", memory=5), wants("d", memory=4)]
    decision = run(box(), waiting)
    assert placed(decision) == {"a": [0], "b": [0], "whole": [1]}
    assert decision.waits["c"].reason == "Waiting for 5 GiB on 1 GPU on box; what comes free is kept for this run."
    assert "kept for run c" in decision.waits["d"].reason


def test_a_gpu_of_unknown_size_is_not_shared():
    machine = Machine("box", 8, (Gpu(uuid_of(0), 0),))
    assert placed(run(machine, [wants("a", memory=1), wants("b", memory=1)])) == {"a": [0]}


def test_tiny_shares_do_not_admit_runs_without_end():
    waiting = [Waiting(str(number), "a", Request(1, gpu_memory=1), number) for number in range(200)]
    assert len(run(box(1), waiting).starts) == 96


def test_unusable_gpus_are_passed_over_and_named():
    machine = box(4, foreign=[0], lost=[1], drained=[2])
    decision = run(machine, [wants("pinned", (0,)), wants("wide", 2), wants("a"), wants("b")])
    assert placed(decision) == {"a": [3]}
    assert [wait.place for wait in map(decision.waits.get, ["b", "pinned", "wide"])] == [1, 2, 3]
    assert decision.waits["pinned"].reason == "Waiting for GPU 0: GPU 0 is in use by another program."
    assert decision.waits["wide"].reason.endswith("another program, GPU 1 is lost and GPU 2 is drained.")
    assert "1 other is in use by another program" in decision.waits["b"].reason


def test_a_drained_machine_takes_nothing_and_preempts_nothing():
    decision = run(replace(box(), drained=True), [wants("a", 0, priority=1)], [holds("b", cpus=8, preemptible=True)])
    assert (decision.starts, decision.preemptions) == ((), ())
    assert decision.waits["a"].reason == "Waiting for 1 CPU slot: box is drained."


def test_small_runs_pack_so_that_a_machine_stays_whole():
    machines = [box(2, name="empty"), box(2, name="used")]
    decision = decide(machines, [wants("small"), wants("wide", 2)], [holds("x", 0, machine="used")], {}, 0)
    assert decision.starts == (
        Start("small", "used", (uuid_of(1, "used"),), 1),
        Start("wide", "empty", (uuid_of(0, "empty"), uuid_of(1, "empty")), 1),
    )


def test_a_held_run_blocks_nobody():
    decision = run(box(), [wants("after", 2, held="Waiting for run 1 to finish."), wants("b")], [holds("1", 0)])
    assert placed(decision) == {"b": [1]}
    assert decision.waits["after"].reason == "Waiting for run 1 to finish."


class TestCores:
    def test_slots_limit_cpu_runs(self):
        decision = run(box(0, cores=2), [wants(name, 0) for name in "abc"])
        assert slots(decision) == {"a": 1, "b": 1}
        assert decision.waits["c"].reason == "Waiting for 1 CPU slot, which other runs hold."

    def test_with_no_number_a_cpu_run_takes_the_free_cores(self):
        waiting = [wants("a", 0, cpus=None), wants("b", 0, cpus=None)]
        assert slots(run(box(0), waiting)) == {"a": 8}
        assert slots(run(box(0), waiting, [holds("x", cpus=3)])) == {"a": 5}

    def test_with_no_number_a_gpu_run_takes_its_gpus_share(self):
        waiting = [wants("one", cpus=None), wants("two", 2, cpus=None), wants("half", memory=12, cpus=None)]
        assert slots(run(box(4, cores=32), waiting)) == {"one": 8, "two": 16, "half": 4}

    @pytest.mark.parametrize("cpus", [None, 1, 4, 8])
    def test_cpu_runs_never_keep_a_gpu_idle(self, cpus):
        decision = run(box(), [wants("next cpu", 0, cpus=8), wants("gpu", cpus=cpus)], [holds("greedy", cpus=8)])
        assert slots(decision) == {"gpu": cpus or 4}

    def test_every_gpu_works_even_with_fewer_cores_than_gpus(self):
        assert len(run(box(4, cores=2), [wants(name) for name in "abcd"]).starts) == 4

    def test_one_cpu_run_goes_beside_busy_gpus(self):
        waiting = [wants("a", 0, cpus=None), wants("b", 0, cpus=None)]
        assert slots(run(box(), waiting, [holds("x", 0, 1, cpus=8)])) == {"a": 1}

    def test_a_resumed_run_waits_for_its_number_and_is_not_starved(self):
        decision = run(box(0), [wants("resumed", 0, cpus=8), wants("small", 0)], [holds("x")])
        assert not decision.starts
        assert "kept for run resumed" in decision.waits["small"].reason

    def test_gpu_runs_that_want_more_than_their_share_wait_for_each_other(self):
        waiting = [wants("hungry", cpus=6), wants("behind", cpus=3), wants("modest", cpus=2)]
        decision = run(box(4), waiting, [holds("x", 0, cpus=4)])
        assert slots(decision) == {"modest": 2}
        assert decision.waits["hungry"].reason.startswith("Waiting for 6 CPU slots")


class TestTurns:
    def test_priority_then_age(self):
        decision = run(box(1), [wants("old"), wants("new"), wants("urgent", priority=1), wants("idle", priority=-1)])
        assert placed(decision) == {"urgent": [0]}
        assert {name: wait.place for name, wait in decision.waits.items()} == {"old": 1, "new": 2, "idle": 3}

    def test_forty_runs_do_not_block_anothers_one(self):
        waiting = [*(wants(f"sweep {number}") for number in range(40)), wants("one", user="b")]
        assert "one" in placed(run(box(), waiting))
        assert "one" in placed(run(box(), waiting, [holds("x", 0)], usage={"b": 5}))
        assert "one" in placed(run(box(1), waiting, usage=accrue({}, [holds("x", 0)], seconds=1)))

    def test_users_alternate_in_line(self):
        waiting = [wants(f"{user}{number}", user=user) for user in "ab" for number in range(3)]
        decision = run(box(1), waiting, [holds("x", 0, user="c")])
        assert list(decision.waits) == ["a0", "b0", "a1", "b1", "a2", "b2"]

    def test_usage_fades_and_does_not_depend_on_how_often_it_is_updated(self):
        running, usage = [holds("x", 0, 1)], {"b": 4}
        assert accrue(usage, running, HALF_LIFE) == {"a": 1, "b": 2}
        for _ in range(10):
            usage = accrue(usage, running, HALF_LIFE / 10)
        assert usage == pytest.approx({"a": 1, "b": 2})
        assert accrue(usage, [], -5) == usage
        assert accrue(usage, [], 100 * HALF_LIFE) == {}


class TestPreemption:
    def test_the_least_unsaved_work_goes_first(self):
        running = [holds(f"r{i}", i, preemptible=True, unsaved=unsaved) for i, unsaved in enumerate([50, 5, 20])]
        decision = run(box(3), [wants("urgent", 2, priority=1)], running)
        assert set(decision.preemptions) == {Preemption("r1", "urgent"), Preemption("r2", "urgent")}
        assert decision.waits["urgent"].reason == "Waiting for run r2 and run r1 to stop."

    @pytest.mark.parametrize("other", [{"preemptible": False}, {"preemptible": True, "priority": 1}])
    def test_nothing_is_preempted_unless_it_would_be_enough(self, other):
        running = [holds("cheap", 0, preemptible=True), holds("other", 1, **other)]
        assert not run(box(), [wants("urgent", 2, priority=1)], running).preemptions

    def test_a_cheap_run_is_spared_when_a_dearer_one_must_go_anyway(self):
        running = [holds("cheap", 0, preemptible=True), holds("wide", 1, 2, preemptible=True, unsaved=99)]
        assert victims(run(box(3), [wants("urgent", 2, priority=1)], running)) == {"wide"}

    def test_a_stopping_run_is_counted_once(self):
        running = [holds("leaving", 0, 1, stopping=True), holds("next", 2, preemptible=True)]
        waiting = [wants(name, priority=1) for name in "abc"]
        assert not run(box(3), waiting[:2], running).preemptions
        assert run(box(3), waiting, running).preemptions == (Preemption("next", "c"),)

    def test_a_free_gpu_stays_free_for_the_run_that_preempts(self):
        decision = run(box(), [wants("urgent", 2, priority=1), wants("small")], [holds("x", 0, preemptible=True)])
        assert (victims(decision), decision.starts) == ({"x"}, ())

    def test_no_run_is_preempted_for_a_gpu_that_one_ahead_would_take(self):
        running = [holds("firm", 0), holds("low", 1, preemptible=True)]
        assert not run(box(), [wants("wide", 2, priority=2), wants("middle", priority=1)], running).preemptions

    def test_a_cpu_run_preempts_only_cpu_runs(self):
        running = [holds("cpu", cpus=4, preemptible=True, unsaved=9), holds("gpu", 0, cpus=4, preemptible=True)]
        assert victims(run(box(), [wants("urgent", 0, cpus=4, priority=1)], running)) == {"cpu"}


class TestBackfill:
    def test_free_gpus_are_kept_for_a_wide_run(self):
        decision = run(box(), [wants("wide", 2), wants("small", time_limit=1)], [holds("x", 0)])
        assert not decision.starts
        assert decision.waits["wide"].reason == "Waiting for 2 GPUs on box; what comes free is kept for this run."
        assert "kept for run wide, which is ahead in line" in decision.waits["small"].reason

    def test_a_run_that_will_be_over_in_time_fills_the_gap(self):
        waiting = [wants("wide", 2), wants("open"), wants("long", time_limit=101), wants("short", time_limit=100)]
        assert placed(run(box(), waiting, [holds("x", 0, deadline=100)])) == {"short": [1]}

    def test_a_run_that_can_be_preempted_fills_the_gap(self):
        waiting = [wants("wide", 2, priority=1), wants("firm"), wants("yielding", preemptible=True)]
        assert placed(run(box(), waiting, [holds("x", 0)])) == {"yielding": [1]}

    def test_a_run_that_waits_for_one_named_gpu_leaves_the_others_alone(self):
        assert placed(run(box(), [wants("pinned", (0,)), wants("any")], [holds("x", 0)])) == {"any": [1]}

    def test_a_wide_run_keeps_gpus_on_one_machine_only(self):
        running = [holds("x", 0, machine="late", deadline=900), holds("y", 0, machine="soon", deadline=10)]
        decision = decide([box(name="late"), box(name="soon")], [wants("wide", 2), wants("small")], running, {}, 0)
        assert [start.machine for start in decision.starts] == ["late"]

    def test_gpus_are_not_kept_from_a_user_who_has_had_less(self):
        waiting, running = [wants("wide", 2), wants("small", user="b")], [holds("x", 0, user="b")]
        assert placed(run(box(), waiting, running, usage={"a": 2, "b": 1})) == {"small": [1]}
        assert not run(box(), waiting, running, usage={"a": 1, "b": 1}).starts


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (Request(3), "resources.gpus: asked for 3, but a run stays on one machine, and box has 2 GPUs. Ask for 2"),
        (Request((5,)), "there is no GPU 5. box has 0 (GPU-box-0-x) and 1 (GPU-box-1-x)."),
        (Request(("GPU-box",)), "Give more of the UUID"),
        (Request((0, 0)), "expected different GPUs of one machine"),
        (Request((uuid_of(0), uuid_of(0, "other"))), "expected different GPUs of one machine"),
        (Request(1, 30 * GIB), "resources.gpu_memory: asked for 30 GiB on 1 GPU, but the most on offer is 24 GiB"),
        (Request(2, cpus=9), "resources.cpus: asked for 9, but box has 8 cores"),
        (Request(machine="bx"), "Did you mean 'box'?"),
        (Request(2, machine="other"), "other has 1 GPU"),
    ],
)
def test_refusals_name_the_field_and_the_fix(request_, words):
    machines = [box(), box(1, cores=64, name="other")]
    assert words in refusal(request_, machines)
    assert words in decide(machines, [Waiting("a", "a", request_, 0)], [], {}, 0).waits["a"].reason


def test_only_what_can_never_be_met_is_refused():
    assert refusal(Request(2, 24 * GIB, cpus=8), [replace(box(lost=[0], foreign=[1]), drained=True)]) is None
    assert "resources.gpus=0" in refusal(Request(1), [box(0)])
    assert "No machine" in refusal(Request(), [])


def test_memory_is_booked_and_a_run_that_asks_for_none_never_waits_for_it():
    machine = replace(box(4), memory=64 * GIB)
    large, small = (replace(wants(name), request=Request(1, memory=size * GIB)) for name, size in (("a", 32), ("b", 8)))
    decision = run(machine, [large, small, wants("c")], [replace(holds("old", 0), memory=48 * GIB)])
    assert list(placed(decision)) == ["c"]
    assert decision.waits["a"].reason.startswith("Waiting for 1 GPU and 32 GiB of memory on box")
    assert "8 GiB of memory" in decision.waits["b"].reason
    assert refusal(Request(1, memory=65 * GIB), [machine]).startswith(
        "resources.memory: asked for 65 GiB, but box has 64"
    )
