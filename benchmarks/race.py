"""Training speeds that can be compared on a machine whose own speed drifts.

All contenders are started and warmed up. Then each runs for half a second in turn, while all processes of the others
are suspended, and is charged only for its own turns. The server's timers fall due while it is suspended, so it does
somewhat more in Stoker's turns than it would otherwise.
"""

import multiprocessing
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, Protocol

import numpy as np
import psutil

from benchmarks.turns import Results, report
from benchmarks.user_lab import UserLab

# Called after each step, with the number of its samples.
Tick = Callable[[int], None]
_TURN_SECONDS = 0.5
_LEAST_STEPS_A_ROUND = 5
_MOST_STEPS = 10**6


class Contender(Protocol):
    roots: list[psutil.Process]

    def steps(self) -> list[tuple[float, int]]:
        """When each step so far ended, and its samples."""

    def close(self) -> None: ...


Entries = Mapping[str, Callable[[], Contender]]


class Child:
    """`train` gets a `Tick` and never returns."""

    def __init__(self, train: Callable[[Tick], object], start_method: str = "fork") -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._made, self._count = context.RawArray("d", 2 * _MOST_STEPS), context.RawValue("q")
        self._process = context.Process(target=train, args=[partial(_tick, self._made, self._count)])
        self._process.start()
        self.roots = [psutil.Process(self._process.pid)]

    def steps(self) -> list[tuple[float, int]]:
        if not self._process.is_alive():
            raise RuntimeError("A contender failed. Its error is in the output.")
        made = self._made[: 2 * self._count.value]
        return list(zip(made[::2], made[1::2], strict=True))

    def close(self) -> None:
        _signal(self, psutil.Process.kill)
        self._process.join()


def _tick(made: Any, count: Any, samples: int) -> None:
    place = 2 * count.value
    made[place : place + 2] = time.time(), samples
    count.value += 1


class Served:
    """A run that does not end, with its server, its supervisor, and a `stoker wait` that follows it."""

    def __init__(self, lab: UserLab, samples: int, **spec: Any) -> None:
        """`samples` are those of an epoch."""
        self._lab, self._samples, self._batch_size = lab, samples, spec["batch_size"]
        self.run = lab.client.train(lab.spec_file(steps=_MOST_STEPS, validate_every="never", **spec))["id"]
        self._follower = lab.start("wait", self.run)
        self.roots = [psutil.Process(lab.server_pid), psutil.Process(self._follower.pid)]

    def steps(self) -> list[tuple[float, int]]:
        if self._follower.poll() is not None:
            raise RuntimeError(self._lab.ending(self.run))
        sizes = np.diff([*range(0, self._samples, self._batch_size), self._samples])
        return [(ended, sizes[(step - 1) % len(sizes)]) for step, ended in self._lab.step_times(self.run).items()]

    def close(self) -> None:
        self._lab.client.cancel(self.run)
        self._follower.communicate()


def race(entries: Entries, warm_up: int, rounds: int, seconds: float, unit: str = "samples/s") -> Results:
    """Samples a second. `warm_up` is in steps, and `seconds` is each one's time in a round."""
    contenders: dict[str, Contender] = {}
    turns: dict[str, list[tuple[float, float]]] = {name: [] for name in entries}
    with ExitStack() as cleanup:
        for name, enter in entries.items():
            contenders[name] = contender = cleanup.enter_context(closing(enter()))
            cleanup.callback(_signal, contender, psutil.Process.resume)
            _warm(contender, warm_up)
            _signal(contender, psutil.Process.suspend)
        for _ in range(rounds * round(seconds / _TURN_SECONDS)):
            for name, contender in contenders.items():
                turns[name].append(_take_turn(contender))
        rates = {}
        for name, contender in contenders.items():
            # One more turn, in which a run's last steps reach its server.
            _take_turn(contender)
            _signal(contender, psutil.Process.resume)
            steps = np.array(contender.steps())
            _signal(contender, psutil.Process.suspend)
            rates[name] = [_rate(steps, each) for each in np.split(np.array(turns[name]), rounds)]
    return report(rates, unit)


def alone(contender: Contender, warm_up: int, rounds: int, seconds: float) -> list[float]:
    """Samples a second in each round. A GPU cannot be raced on, since it goes on with a suspended process's queue."""
    _warm(contender, warm_up)
    # The host first runs ahead of the device.
    began = time.time() + seconds / 2
    ended = began + rounds * seconds
    time.sleep(ended - time.time())
    while True:
        steps = np.array([step for step in contender.steps() if step[0] >= began])
        if len(steps) >= rounds * _LEAST_STEPS_A_ROUND and steps[-1, 0] >= ended:
            return [_rate(each, each[None, [0, -1], 0]) for each in np.array_split(steps, rounds)]
        time.sleep(0.25)


def _warm(contender: Contender, steps: int) -> None:
    while len(contender.steps()) < steps:
        time.sleep(0.25)


def _take_turn(contender: Contender) -> tuple[float, float]:
    processes = _processes(contender)
    began = time.time()
    _send(processes, psutil.Process.resume)
    time.sleep(_TURN_SECONDS)
    _send(processes, psutil.Process.suspend)
    ended = time.time()
    # Those that were born in this turn.
    _signal(contender, psutil.Process.suspend)
    return began, ended


def _rate(steps: np.ndarray, turns: np.ndarray) -> float:
    """From the first step that ended in these turns to the last, on a clock that runs only during them."""
    ended, samples = steps[(steps[:, 0] >= turns.min()) & (steps[:, 0] <= turns.max())].T
    if len(ended) < 2:
        raise RuntimeError("A round was too short for two steps. Give more --seconds.")
    return float(samples[1:].sum() / np.diff(turns.clip(ended[0], ended[-1])).sum())


def _processes(contender: Contender) -> list[psutil.Process]:
    return [each for root in contender.roots if root.is_running() for each in (root, *root.children(recursive=True))]


def _signal(contender: Contender, action: Callable[[psutil.Process], None]) -> None:
    _send(_processes(contender), action)


def _send(processes: list[psutil.Process], action: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)
