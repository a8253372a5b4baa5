"""A child that keeps a model warm for single images. The server itself never loads torch or a user's network."""

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from stoker.launch.inheritance import inherited
from stoker.launch.secret_store import Secrets
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.folders import Home

IDLE_SECONDS = 300.0
_ANSWER_SECONDS = 120.0
# No GPU and few cores, so that training goes on undisturbed.
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Predictor:
    def __init__(self, home: Home, idle_seconds: float = IDLE_SECONDS, answer_seconds: float = _ANSWER_SECONDS) -> None:
        self._idle_seconds, self._answer_seconds = idle_seconds, answer_seconds
        self._home, self._turn = home, threading.Lock()
        self.child: subprocess.Popen[bytes] | None = None

    def ask(self, question: dict[str, Any], user: str | None = None) -> Any:
        """If a model must be fetched from the hub, that is done with the token of `user`."""
        token = Secrets.of_user(self._home, user).read().get("HF_TOKEN") if user else None
        line = json.dumps(question | {"token": token}).encode() + b"\n"
        with self._turn:
            # A warm child may leave for idleness just as it is asked.
            text = (self.child and self._exchange(self.child, line)) or self._exchange(self._start(), line)
        if not text:
            raise StokerError("The process that runs the model crashed. The server's log may say why.")
        reply = json.loads(text)
        if "error" in reply:
            raise (NotFoundError if reply["missing"] else StokerError)(reply["error"])
        return reply["answer"]

    def close(self) -> None:
        child, self.child = self.child, None
        if child:
            child.kill()
            # Leaving the block closes its pipes and collects it.
            with suppress(BrokenPipeError), child:
                pass

    def _start(self) -> subprocess.Popen[bytes]:
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", "stoker.worker.predictor", str(self._idle_seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=inherited(self._home, ["interpreter", "downloads"]) | _ENVIRONMENT,
            start_new_session=True,
        )
        # Collects it as soon as it has left.
        threading.Thread(target=self.child.wait, name="stoker-predictor", daemon=True).start()
        return self.child

    def _exchange(self, child: subprocess.Popen[bytes], line: bytes) -> bytes | None:
        """None if the child has ended."""
        assert child.stdin and child.stdout
        deadline = time.monotonic() + self._answer_seconds
        watchdog = threading.Timer(self._answer_seconds, child.kill)
        watchdog.start()
        with suppress(BrokenPipeError):
            child.stdin.write(line)
            child.stdin.flush()
        text = child.stdout.readline()
        watchdog.cancel()
        if text.endswith(b"\n"):
            return text
        self.close()
        if time.monotonic() >= deadline:
            raise StokerError(
                f"The model gave no answer in {self._answer_seconds:g} seconds. With --output, predict runs as a job, "
                "which has no such limit."
            )
        return None
