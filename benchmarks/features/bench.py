"""Times a feature and its floor, by the clock and by the CPU time of every process involved."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from tests.lab import Lab

# What any program loads that takes arguments and asks a server.
PLAIN_COMMAND = "import argparse, json, urllib.request\n"
Work = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Bench:
    """A server, the size of its inputs as a multiple of the usual, and what has been timed on it."""

    def __init__(self, lab: Lab, scale: int) -> None:
        self.lab, self.scale = lab, scale
        self.rows: dict[str, tuple[Cost, Cost]] = {}

    def compare(self, name: str, feature: Work, floor: Work, rounds: int = 1) -> None:
        self.rows[name] = _cost(feature, rounds), _cost(floor, rounds)

    def stoker(self, *words: object, **options: object) -> Work:
        return lambda: self.lab.cli(*words, **options)

    def python(self, source: str, **variables: str) -> Work:
        line = [sys.executable, "-c", PLAIN_COMMAND + source]
        return lambda: self._run(line, variables)

    def shell(self, line: str) -> Work:
        """With a plain command's start, as the feature beside it has."""
        return self.python(f"import subprocess; subprocess.run({line!r}, shell=True, check=True)")

    def route(self, path: str, **params: object) -> Work:
        return lambda: self.lab.client.call("GET", path, params=params)

    def _run(self, line: list[str], variables: dict[str, str]) -> None:
        subprocess.run(line, env=self.lab.env | variables, cwd=self.lab.work, check=True, capture_output=True)


def _cost(work: Work, rounds: int) -> Cost:
    used, began = _cpu_seconds(), (time.perf_counter(), time.process_time())
    for _ in range(rounds):
        work()
    seconds, own = time.perf_counter() - began[0], time.process_time() - began[1]
    return Cost(seconds / rounds, (_cpu_seconds() - used + own) / rounds)


def _cpu_seconds() -> float:
    """Of all descendants. One that has ended is in its parent's figure."""
    total = sum(os.times()[2:4])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total
