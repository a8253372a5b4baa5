"""The processes that take each step together. All that they decide, they decide from what was said at a meeting."""

import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from stoker.runtime.run import Run
from stoker.training.timing import Stopwatch

# It is the supervisor that notices a dead or hung rank, so a slow one may take its time.
PATIENCE = timedelta(days=7)
# Notes up to this size, which is those of an ordinary step, take one round and not two.
_SLOT_BYTES = 2048
_LENGTH_BYTES = 8


class Team:
    """A team of one."""

    rank = 0
    size = 1

    def __init__(self, run: Run, device: torch.device) -> None:
        self.run = run
        self.device = device
        self.stopwatch = Stopwatch(device)

    def meet(self, note: Any = None) -> list[Any]:
        """Wait for all ranks, and return the note of each."""
        return [note]

    def should_stop(self) -> bool:
        return self.run.should_stop()

    def clock(self) -> float:
        return time.monotonic()

    def leave(self) -> None:
        pass

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """For work that downloads or writes what the other ranks then only have to read."""
        if self.rank:
            self.meet()
        yield
        if not self.rank:
            self.meet()


class Ranks(Team):
    """Meetings go over gloo between the hosts, so they never wait for a GPU. Gradients go over NCCL where they can."""

    def __init__(self, run: Run, device: torch.device) -> None:
        super().__init__(run, device)
        self.rank, self.size = run.rank, run.ranks
        on_gpu = device.type == "cuda"
        distributed.init_process_group(
            "nccl" if on_gpu else "gloo",
            store=open_store(run),
            rank=self.rank,
            world_size=self.size,
            timeout=PATIENCE,
            device_id=device if on_gpu else None,
        )
        self._hosts: Any = distributed.new_group(backend="gloo", timeout=PATIENCE)
        self._time, self._stop = 0.0, False

    def meet(self, note: Any = None) -> list[Any]:
        body = pickle.dumps((time.monotonic(), self.run.should_stop(), note))
        message = len(body).to_bytes(_LENGTH_BYTES) + body
        with self.stopwatch.waiting():
            messages = self._gather(message[:_SLOT_BYTES], _SLOT_BYTES)
            longest = _LENGTH_BYTES + max(int.from_bytes(each[:_LENGTH_BYTES]) for each in messages)
            if longest > _SLOT_BYTES:
                messages = self._gather(message, longest)
        times, stops, notes = zip(*(pickle.loads(each[_LENGTH_BYTES:]) for each in messages), strict=True)
        self._time, self._stop = times[0], any(stops)
        return list(notes)

    def should_stop(self) -> bool:
        return self._stop

    def clock(self) -> float:
        """Rank 0's, at the last meeting."""
        return self._time

    def leave(self) -> None:
        self.meet()
        distributed.destroy_process_group()

    def _gather(self, message: bytes, length: int) -> list[memoryview]:
        own = torch.frombuffer(bytearray(message.ljust(length)), dtype=torch.uint8)
        slots = list(torch.empty(self.size, length, dtype=torch.uint8, device="cpu"))
        distributed.all_gather(slots, own, group=self._hosts)
        return [slot.numpy().data for slot in slots]


def open_store(run: Run) -> distributed.Store:
    """Where ranks find each other. Unlike PyTorch's usual TCPStore, a file needs no port and no name look-up."""
    store = distributed.FileStore(str(run.attempt.path / "rendezvous"), -1)
    store.set_timeout(PATIENCE)
    return store
