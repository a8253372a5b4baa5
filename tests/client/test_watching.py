"""How often a waiting client asks, by a clock that moves only while it sleeps or an answer is held."""

from itertools import pairwise

import pytest

from stoker.client import connection, runs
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
    for module in (runs, connection):
        monkeypatch.setattr(module, "time", clock)

    def watch(end, holds):
        def call(method, path, params=None, json=None):
            if holds and params:
                clock.now = min(end, clock.now + params["wait"])
            return {"id": "run", "kind": "trial", "state": "running" if clock.now < end else "finished", "summary": {}}

        client = runs.RunCalls("http://127.0.0.1:1", "unused")
        monkeypatch.setattr(client, "call", call)
        return [clock.now for _ in client.watch("run")]

    return watch


@pytest.mark.parametrize("holds", [True, False])
def test_a_long_wait_slows_to_one_question_a_second_whether_or_not_the_server_holds_answers(times_asked, holds):
    pauses = [later - earlier for earlier, later in pairwise(times_asked(100, holds))]
    assert (pauses[0], pauses[-2]) == pytest.approx((POLL_SECONDS, 1))


@pytest.mark.parametrize("end", [0.01, 100.3])
def test_an_end_is_seen_when_it_comes(times_asked, end):
    assert times_asked(end, holds=True)[-1] == end
