"""What every integration needs of a run: curves, phases, and when to save and stop."""

from __future__ import annotations

import math
import os
import pickle
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from stoker.integrations import ranks
from stoker.integrations.readings import record_hardware
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import ATTEMPT_VARIABLE
from stoker.runtime.run import Run, as_cost
from stoker.runtime.start import current, init
from stoker.runtime.values import flatten

_SAVE_SECONDS = 300
_STATE = "stoker-state.pkl"


class Link:
    """A process has one, which its callback and its logger share."""

    _shared: ClassVar[Link | None] = None

    @classmethod
    def open(cls, save_every: int | None = None) -> Link:
        """Joins the run that the script opened with `stoker.init`, or else opens one."""
        if save_every is not None and not (isinstance(save_every, int) and save_every > 0):
            raise StokerError(f"Expected a whole number of steps above 0 between saves, but found {save_every!r}.")
        link, run = cls._shared, current()
        if not link or link.run is not run:
            link = cls(run or init(), owns_run=not run and ATTEMPT_VARIABLE not in os.environ)
        elif link._owns_run and link.trainings:
            # A notebook cell that is run again starts a new run.
            link = cls(init(), owns_run=True)
        link._save_every = save_every or link._save_every
        cls._shared = link
        return link

    def __init__(self, run: Run, *, owns_run: bool) -> None:
        self.run = run
        # How many times the script has begun to train.
        self.trainings = 0
        self._owns_run = owns_run
        self._save_every: int | None = None
        self._saved_step, self._saved_at = run.step, time.monotonic()
        self._is_stopping = False
        self._goal: dict[str, str] = run.record.spec.get("best", {})
        best = run.checkpoints.best()
        self._best_cost, self._best_step = best.mark.cost if best else None, -1
        self._phases: dict[str, ExitStack] = {}
        self._refused: set[str] = set()
        if ATTEMPT_VARIABLE not in os.environ:
            record_hardware(run)

    @cached_property
    def saved(self) -> dict[str, Any] | None:
        """The `state` of the checkpoint that this attempt goes on from."""
        return dict(pickle.loads((self.run.restored / _STATE).read_bytes())) if self.run.restored else None

    def has_ended(self, length: Any) -> bool:
        """Whether the checkpoint ends a training of this planned `length`. A fork may plan a longer one."""
        return bool(self.saved and self.saved.get("done") and self.saved.get("length", length) == length)

    def begin_only_training(self) -> None:
        self.trainings += 1
        if self.trainings > 1:
            raise StokerError(
                "This run has already trained, and a resume could not tell two trainings' checkpoints apart. "
                "Queue the second as a run of its own, or leave Stoker's callback off it."
            )

    def plan(self, total_steps: float | None, steps_per_epoch: float | None = None) -> None:
        if total_steps and 0 < total_steps < math.inf:
            per_epoch = int(steps_per_epoch) if steps_per_epoch and steps_per_epoch < math.inf else None
            self.run.event("plan", total_steps=int(total_steps), steps_per_epoch=per_epoch)

    def log(self, values: Mapping[str, Any]) -> None:
        """At `run.step`. A framework also reports things that are no numbers, which must not end its training."""
        flat = {}
        for name, value in values.items():
            try:
                flat.update(flatten({name: value}))
            except StokerError as error:
                if name not in self._refused:
                    self._refused.add(name)
                    self.run.notice(f"{error} It is left out of the curves.")
        self.run.log(flat, self.run.step)
        cost = as_cost(flat.get(self._goal.get("metric", ""), math.nan), self._goal.get("goal"))
        if cost is not None and (self._best_cost is None or cost < self._best_cost):
            self._best_cost, self._best_step = cost, self.run.step

    def begin(self, phase: str, number: int | None = None) -> None:
        """Does nothing while that phase is open."""
        if phase not in self._phases:
            self._phases[phase] = ExitStack()
            self._phases[phase].enter_context(self.run.phase(phase, number))

    def end(self, phase: str) -> None:
        if phase in self._phases:
            self._phases.pop(phase).close()

    def is_save_due(self) -> bool:
        """At a stop, a new best, or the end of an interval. Every rank must ask, and gets the first one's answer."""
        restart_rnn_dropout()
        is_due = False
        if ranks.rank() == 0:
            step, every = self.run.step, self._save_every
            self._is_stopping = self.run.should_stop()
            is_late = step - self._saved_step >= every if every else time.monotonic() - self._saved_at > _SAVE_SECONDS
            is_due = self._is_stopping or (step > self._saved_step and (is_late or step == self._best_step))
        is_due, self._is_stopping = ranks.agree(is_due, self._is_stopping)
        return is_due

    @contextmanager
    def checkpoint(self, state: Mapping[str, Any], weights: Iterable[Any] = ()) -> Iterator[Path]:
        """After a stop the process exits, so that what follows training in the script is not done too early."""
        if not all((abs(weight) < math.inf).all() for weight in weights):
            raise self.diverged("weights")
        if self._is_stopping:
            for phase in reversed(list(self._phases)):
                self.end(phase)
        with self.run.checkpoint(self.run.step) as folder:
            if ranks.rank() == 0:
                (folder / _STATE).write_bytes(pickle.dumps(dict(state)))
            yield folder
        self._saved_step, self._saved_at = self.run.step, time.monotonic()
        if self._is_stopping:
            ranks.leave()
            raise SystemExit(0)

    def exit_if_stopped(self) -> None:
        """For places where the framework cannot save. The resume then does the work since the last checkpoint again."""
        if ranks.agree(ranks.rank() == 0 and self.run.should_stop())[0]:
            ranks.leave()
            raise SystemExit(0)

    def resumed_inexactly(self, because: str) -> None:
        """Only this is ever reported, since a script may hold state that nobody saved."""
        self.run.event("resumed", exact=False, because=because)
        self.run.notice(f"This resume may not end on the weights of an unbroken run: {because}.")

    def check_workers(self, loaders: Iterable[Any]) -> None:
        """Call it at a resume."""
        if any(getattr(loader, "persistent_workers", False) for loader in loaders):
            self.resumed_inexactly("persistent loader workers start with new random generators")

    def diverged(self, what: str) -> StokerError:
        return StokerError(
            f"Found NaN or infinity in the {what} at step {self.run.step}, so training stopped and nothing more was "
            "saved. Lower the learning rate, or clip the gradients."
        )


def restart_rnn_dropout() -> None:
    """Call it after each step. It only acts where the script asked PyTorch for deterministic algorithms.

    cuDNN keeps an RNN's dropout state out of reach of any checkpoint, and builds it anew whenever the generator is
    set, as at a resume. Setting the generator to itself at every step makes each step start as a resumed one does.
    """
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and torch.are_deterministic_algorithms_enabled():
        torch.cuda.set_rng_state(torch.cuda.get_rng_state())


def curve_name(name: str, default: str = "") -> str:
    """`val_loss` becomes `val/loss`, which is how Stoker's web UI groups curves and what a sweep looks for."""
    if match := re.fullmatch(r"(train|val|test)_(.+)", name):
        return "/".join(match.groups())
    return default + name
