"""How often a waiting client asks, by a clock that moves only while the client sleeps."""

from itertools import pairwise

import pytest

from stoker.client import runs
from stoker.client.connection import POLL_SECONDS


class Clock:
    now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def times_asked(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(runs, "time", clock)

    def watch(end, foretold):
        def show(run):
            state = "running" if clock.now < end else "finished"
            return {"id": run, "kind": "trial", "state": state, "seconds_left": foretold(clock.now)}

        client = runs.RunCalls("http://127.0.0.1:1", "unused")
        monkeypatch.setattr(client, "show", show)
        return [clock.now for _ in client.watch("run")]

    return watch


def test_a_long_wait_slows_to_one_question_a_second(times_asked):
    pauses = [later - earlier for earlier, later in pairwise(times_asked(100, lambda now: None))]
    assert (pauses[0], pauses[-1]) == pytest.approx((POLL_SECONDS, 1))


@pytest.mark.parametrize("end", [100, 100.3, 100.6])
def test_an_end_that_was_foretold_is_seen_when_it_comes(times_asked, end):
    assert times_asked(end, lambda now: end - now)[-1] <= end + POLL_SECONDS


def test_a_run_that_outlasts_its_estimate_is_not_asked_without_pause(times_asked):
    assert len(times_asked(10, lambda now: 1e-3)) <= 10 / POLL_SECONDS + 2
