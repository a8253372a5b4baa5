"""A server as a user has it, with the machine's own GPUs and threads, which the tests' lab hides."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from stoker.client import Client
from stoker.client.local_server import find_server
from stoker.runtime.folders import Home


class UserLab:
    """An empty home and an empty folder to work in. As for a user, the first command starts the server."""

    def __init__(self, folder: Path) -> None:
        self.home, self.work = Home(folder / "home"), folder / "work"
        self.work.mkdir()
        self._variables = {name: value for name, value in os.environ.items() if not name.startswith("STOKER_")}
        self._variables["STOKER_HOME"] = str(self.home.path)

    def start(self, *words: str) -> subprocess.Popen[str]:
        line, pipe = [sys.executable, "-m", "stoker", *words], subprocess.PIPE
        return subprocess.Popen(line, env=self._variables, cwd=self.work, stdout=pipe, stderr=pipe, text=True)

    def command(self, *words: str) -> Any:
        """What it prints with --json."""
        answer, said = (process := self.start(*words, "--json")).communicate()
        if process.returncode:
            raise RuntimeError(answer + said)
        return json.loads(answer)

    @cached_property
    def client(self) -> Client:
        self.command("ls")
        server = find_server(self.home)
        return Client(server.url, server.token)

    def restart(self) -> None:
        self.command("shutdown")
        # The new server has another port.
        del self.client
        self.client.ls()

    @property
    def server_pid(self) -> int:
        return int(json.loads(self.home.server_file.read_text())["pid"])

    def spec_file(self, **spec: Any) -> Path:
        file = self.work / "spec.yaml"
        file.write_text(json.dumps(spec if "data" in spec else {"python": sys.executable, **spec}))
        return file

    def train(self, **spec: Any) -> Any:
        """The finished run. It is waited for as `stoker wait` does, at the same cost to the run."""
        return self.finished(self.client.train(self.spec_file(**spec))["id"])

    def finished(self, run: str) -> Any:
        detail = self.client.wait(run)
        if detail["state"] != "finished":
            raise RuntimeError(self.ending(run))
        return detail

    def ending(self, run: str) -> str:
        """The run's log, and then how it ended."""
        detail = self.client.show(run)
        return f"{self.client.logs(run)}\nAt step {detail['step']}, the run is {detail['state']}: {detail['reason']}"

    def step_times(self, run: str) -> dict[int, float]:
        """When each step had ended, on the clock."""
        loss = self.client.metrics(run, ["train/loss"]).get("train/loss", {"step": [], "time": []})
        return dict(zip(loss["step"], loss["time"], strict=True))

    def close(self) -> None:
        if find_server(self.home):
            for run in self.client.ls(states=["queued", "running"]):
                self.client.wait(self.client.cancel(run["id"])["id"])
            self.command("shutdown")


@contextmanager
def user_lab() -> Iterator[UserLab]:
    with tempfile.TemporaryDirectory() as folder, closing(UserLab(Path(folder))) as lab:
        yield lab
