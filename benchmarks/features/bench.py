"""Times a feature through each of its interfaces, beside its floor."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from playwright.sync_api import Browser

import stoker
from benchmarks.features.clock import Cost, Work, cost
from benchmarks.features.plain_http import Http
from benchmarks.features.screens import Screen, bare_page
from tests.lab import Lab
from tests.web.browser import new_context

INTERFACES = ("terminal", "python", "http", "web")


class Row(NamedTuple):
    name: str
    work: Cost
    # By interface, the cost of the feature above that of its floor.
    times: dict[str, Cost]


class Bench:
    """A server, the sizes of its inputs as multiples of the usual, and what has been timed on it."""

    def __init__(
        self, lab: Lab, browser: Browser, scales: Sequence[int], interfaces: Sequence[str], *, times_all: bool
    ) -> None:
        self.lab, self.scales, self._interfaces, self._times_all = lab, scales, interfaces, times_all
        self.rows: list[Row] = []
        os.environ["STOKER_HOME"] = str(lab.home.path)
        self.client, self.http, self._page = stoker.Client(), Http(lab), new_context(browser, lab).new_page()

    def __enter__(self) -> Self:
        self._origin = os.getcwd()  # noqa: PTH109
        os.chdir(self.lab.work)
        return self

    def __exit__(self, *_: object) -> None:
        os.chdir(self._origin)
        self._page.context.close()

    def time(
        self,
        name: str,
        work: Work | Cost | None = None,
        *,
        rounds: int = 1,
        before: Work = lambda: None,
        is_variant: bool = False,
        **ways: str | Work | Screen | None,
    ) -> None:
        """Adds a row.

        Args:
            name: The row's.
            work: What no program could avoid, or its cost. A floor is that and the least that an interface costs.
            rounds: Of all but the web UI, for a feature that is quick and changes nothing.
            before: Prepares each use, and is not timed.
            is_variant: Whether it differs from an earlier row only in what a job does. The terminal then stands for
                all interfaces.
            **ways: For each interface that offers it, a function; or a command's arguments, a route to get, a `Screen`.
        """
        chosen = [each for each in self._interfaces if ways.get(each)]
        if is_variant and not self._times_all:
            chosen = [each for each in chosen if each == "terminal"]
        if not chosen:
            return
        needed = cost(work, rounds) if callable(work) else np.zeros(2) if work is None else work
        times = {}
        for interface in chosen:
            floor, way = needed + self._least[interface], ways[interface]
            if isinstance(way, Screen):
                before()
                times[interface] = np.array([way.cost(self._page), floor])
            else:
                use = partial(self.stoker if interface == "terminal" else self.http.get, way)
                times[interface] = np.array([cost(way if callable(way) else use, rounds, before), floor])
        self.rows.append(Row(name, needed, times))

    def stoker(self, line: str, **variables: str) -> None:
        self.lab.cli(*shlex.split(line), cwd=".", env=variables)

    def python(self, source: str, **variables: str) -> Work:
        return partial(self._run, [sys.executable, "-c", source], variables)

    def shell(self, line: str) -> Work:
        return partial(self._run, ["sh", "-c", line], {})

    def _run(self, line: list[str], variables: dict[str, str]) -> None:
        subprocess.run(line, env=self.lab.env | variables, cwd=self.lab.work, check=True, capture_output=True)

    @cached_property
    def _least(self) -> dict[str, Cost]:
        """A program that takes arguments and could ask a server; a request that does nothing; a bare page."""
        request = cost(lambda: self.http.get("/me"), rounds=9)
        start = cost(self.python("import argparse, json, urllib.request"), rounds=5)
        return {"terminal": start + request, "python": request, "http": request, "web": bare_page(self._page)}
