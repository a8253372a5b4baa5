"""Checkpoints of the loop: the state is copied at once, then checked and written while training goes on."""

import copy
import io
import shutil
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from stoker.runtime.checkpoints import WEIGHTS, Mark
from stoker.runtime.run import Run
from stoker.training.batches import to_cpu
from stoker.training.frozen_weights import FrozenWeights
from stoker.training.recorder import Diverged
from stoker.training.stopwatch import Stamp
from stoker.training.strategies.base import Strategy
from stoker.training.weights import copy_weights, named_for, non_finite, plainly_named, read_weights, some

STATE = "state.pt"
# Copies that do not block go to pinned memory, which PyTorch keeps. With an optimizer's state it is several times this.
_MOST_PINNED_WEIGHT_BYTES = 2**30
# PyTorch keeps a device's index in a signed byte.
_MOST_GPUS = 128


class Saver:
    def __init__(self, run: Run, strategy: Strategy, stored_once: Collection[str]) -> None:
        self._run = run
        self._frozen = FrozenWeights(run.attempt.run, stored_once)
        self._strategy = strategy
        self._model = model = strategy.model
        # Such as an attention mask that holds minus infinity by design.
        self._never_finite = non_finite(plainly_named(model.state_dict()))
        self._writing: Future[None] | None = None

    def save(
        self, step: int, cost: float | None, add_files: Callable[[Path], None], state: Callable[[], dict[str, Any]]
    ) -> None:
        if self._strategy.process_group.rank:
            # Rank 0 writes, and these are where it asks the others for their parts.
            state()
            self._strategy.save(None)
            return
        # One at a time, which bounds the memory that copies take.
        self.wait()
        scratch = self._run.checkpoints.scratch()
        try:
            add_files(scratch)
            is_small = sum(each.nbytes for each in self._model.parameters()) <= _MOST_PINNED_WEIGHT_BYTES
            weights, rest = copy_weights(self._model, non_blocking=is_small)
            copied = copy.deepcopy({**state(), "model": rest})
            copied["strategy"] = to_cpu(self._strategy.save(scratch), non_blocking=is_small)
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        mark, arrived = self._run.mark(step, cost), Stamp(self._strategy.process_group.device)
        # A thread that stayed would keep OpenMP threads of its own, and with more threads than cores OpenMP sleeps
        # between operations. That slowed all later steps of a small network by a sixth.
        writer = ThreadPoolExecutor(1, thread_name_prefix="stoker-checkpoint")
        self._writing = writer.submit(self._write, scratch, weights, copied, mark, arrived)
        writer.shutdown(wait=False)

    def raise_if_failed(self) -> None:
        if self._writing and self._writing.done():
            self.wait()

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self.wait()

    def read(self, folder: Path) -> dict[str, Any]:
        # A pickle, since a trial's own state may be anything. Only the run that wrote it ever reads it.
        return self._load(folder / STATE)

    def of_other_ranks(self, own: Callable[[], dict[str, Any]]) -> list[bytes]:
        """What each rank after the first has to save of its own."""
        process_group, packed = self._strategy.process_group, io.BytesIO()
        if process_group.rank:
            torch.save(own(), packed)
        return process_group.all_gather(packed.getvalue())[1:]

    def own_part(self, state: dict[str, Any]) -> dict[str, Any]:
        """A rank that the checkpoint did not have starts from rank 0's."""
        rank, others = self._strategy.process_group.rank, state.get("other_ranks", [])
        return self._load(io.BytesIO(others[rank - 1])) if 0 < rank <= len(others) else state

    def _load(self, source: Path | io.BytesIO) -> dict[str, Any]:
        device = self._strategy.process_group.device
        # What was on a GPU goes to this rank's, and never to that of the rank that saved it. A function could say so
        # too, but PyTorch refuses one for tensor subclasses, such as quantized weights.
        places = {f"{kind}:{index}": str(device) for kind in ("cuda", device.type) for index in range(_MOST_GPUS)}
        state: dict[str, Any] = torch.load(source, map_location=places, weights_only=False)
        return state

    def load_weights(self, folder: Path, state: dict[str, Any]) -> None:
        self._model.load_state_dict(named_for(self._model, {**read_weights(folder), **state["model"]}))

    def _write(
        self, scratch: Path, weights: dict[str, Tensor], state: dict[str, Any], mark: Mark, arrived: Stamp
    ) -> None:
        with self._run.writing(scratch, _tensor_bytes([weights, state])):
            arrived.wait()
            weights = self._frozen.store(weights, scratch)
            if broken := sorted(non_finite(weights) - self._never_finite):
                raise Diverged(f"Weights were NaN or infinite after step {mark.step} ({some(broken)})")
            save_file(weights, scratch / WEIGHTS)
            # Through a Python file, so that a full disk raises the system's own error.
            with (scratch / STATE).open("wb") as file:
                torch.save(state, file)
            self._run.commit(scratch, mark)


def _tensor_bytes(value: Any) -> int:
    if isinstance(value, (dict, list, tuple)):
        return sum(map(_tensor_bytes, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, Tensor) and value.layout == torch.strided else 0
