# mypy: allow-subclassing-any, disable-error-code="import-not-found"
"""PyTorch-Ignite: `GpuInfo`, and one call that attaches the usual handlers."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence, Sized
from functools import partial
from typing import Any

import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint, ParamScheduler, ProgressBar, TerminateOnNan
from ignite.metrics import Metric, RunningAverage

from stoker.integrations import ranks
from stoker.integrations.link import Link
from stoker.integrations.position import Position
from stoker.integrations.readings import new_monitor
from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run

_FILE = "checkpoint.pt"
_DRIVER_START_SECONDS = 10


class GpuInfo(Metric):
    """Replaces `ignite.metrics.GpuInfo`: keeps the integers `gpu:N mem(%)` and `gpu:N util(%)` in `state.metrics`.

    `N` counts the GPUs that the process can see. A figure that the driver does not give is left out.

    Raises:
        StokerError: If `nvidia-ml-py` or `psutil` is not installed.

    Example:
        >>> GpuInfo().attach(trainer)
    """

    def __init__(self) -> None:
        self._monitor = new_monitor(every=0.5)
        from stoker.hardware.gpus import GpuReader

        self._gpus = list(GpuReader().read(_DRIVER_START_SECONDS).devices.values())
        super().__init__()

    def reset(self) -> None:
        """Each reading stands alone.

        :meta private:
        """

    def update(self, output: Any) -> None:
        """Readings come from the monitor's thread.

        :meta private:
        """

    def compute(self) -> dict[str, float | None]:
        latest = self._monitor.window("now").peaks
        figures = {}
        for gpu in self._gpus:
            used, total = latest.get(f"gpu/{gpu.number}/memory"), gpu.memory_total
            figures[f"{gpu.number} mem(%)"] = 100 * used / total if used is not None and total else None
            figures[f"{gpu.number} util(%)"] = latest.get(f"gpu/{gpu.number}/utilization")
        return figures

    def completed(self, engine: Engine, name: str) -> None:
        for figure, value in self.compute().items():
            if value is None:
                engine.state.metrics.pop(f"{name}:{figure}", None)
            else:
                engine.state.metrics[f"{name}:{figure}"] = int(value)

    def attach(self, engine: Engine, name: str = "gpu", event_name: Any = Events.ITERATION_COMPLETED) -> None:
        """Keep an engine's figures up to date.

        Args:
            engine: Whose `state.metrics` gets them.
            name: Stands in the place of `gpu` in their names.
            event_name: When they are updated.
        """
        engine.add_event_handler(event_name, self.completed, name)


def setup_common_training_handlers(
    trainer: Engine,
    *,
    to_save: Mapping[str, Any],
    evaluators: Mapping[str, Engine] | None = None,
    lr_scheduler: Any = None,
    train_sampler: Any = None,
    output_names: Sequence[str] = ("loss",),
    save_every_iters: int | None = None,
    log_every_iters: int = 100,
    stop_on_nan: bool = True,
    with_pbars: bool = True,
    with_gpu_stats: bool = False,
    clear_cuda_cache: bool = False,
) -> Run:
    """As Ignite's function of this name, with curves, progress, pause and resume.

    Call it before attaching handlers of your own that save, so that a NaN stops the run ahead of them.

    Args:
        trainer: The training engine.
        to_save: Everything with a `state_dict` that a resume needs. The trainer and `lr_scheduler` are saved anyway.
        evaluators: Engines by name. Each one's metrics are recorded under it, as `val/accuracy`. You still run them.
        lr_scheduler: A torch or Ignite scheduler, stepped at each iteration.
        train_sampler: Told the epoch.
        output_names: Names the step's outputs. Each is a `train/` curve, and a running average in `state.metrics`.
        save_every_iters: Iterations between checkpoints. By default, one every 5 minutes.
        log_every_iters: Iterations between updates of the progress bar and of `GpuInfo`.
        stop_on_nan: Fail the run at the first output that is not finite.
        with_pbars: Show a progress bar.
        with_gpu_stats: Attach a `GpuInfo`.
        clear_cuda_cache: Empty PyTorch's cache after each epoch.

    Returns:
        The `Run`.

    Raises:
        StokerError: If something in `to_save` has no `state_dict`.
    """
    link = Link.open(save_every_iters)
    saved = {name: each for name, each in to_save.items() if each is not trainer}
    for name, each in saved.items():
        if not hasattr(each, "state_dict"):
            raise StokerError(f"to_save[{name!r}] is a {type(each).__name__}, which has no state_dict. Leave it out.")
    optimizer = next((each for each in saved.values() if isinstance(each, torch.optim.Optimizer)), None)

    def record() -> None:
        link.run.step = trainer.state.iteration
        outputs = {name: _output(trainer.state.output, index, name) for index, name in enumerate(output_names)}
        outputs["lr"] = optimizer and optimizer.param_groups[0]["lr"]
        link.log({"train": outputs})

    def fail_on_nan(check: TerminateOnNan) -> None:
        if not trainer.should_terminate:
            check(trainer)
            # Left to Ignite, the event's other handlers would still save, and the run would count as finished.
            if trainer.should_terminate:
                raise link.diverged("training step's output")

    trainer.add_event_handler(Events.ITERATION_COMPLETED, record)
    if stop_on_nan:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, fail_on_nan, TerminateOnNan())
    if isinstance(lr_scheduler, ParamScheduler):
        trainer.add_event_handler(Events.ITERATION_STARTED, lr_scheduler)
    elif lr_scheduler:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: lr_scheduler.step())
    if lr_scheduler:
        saved["lr_scheduler"] = lr_scheduler
    if train_sampler is not None:
        trainer.add_event_handler(Events.EPOCH_STARTED, lambda: train_sampler.set_epoch(trainer.state.epoch - 1))
    if clear_cuda_cache:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: torch.cuda.empty_cache())
    for index, name in enumerate(output_names):
        saved[f"running {name}"] = RunningAverage(output_transform=partial(_output, index=index, name=name))
        saved[f"running {name}"].attach(trainer, name)
    if with_gpu_stats:
        GpuInfo().attach(trainer, event_name=Events.ITERATION_COMPLETED(every=log_every_iters))
    if with_pbars and ranks.rank() == 0:
        ProgressBar().attach(trainer, "all", event_name=Events.ITERATION_COMPLETED(every=log_every_iters))
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: link.end("epoch"))
    for name, evaluator in (evaluators or {}).items():
        _record_evaluator(link, name, evaluator)
    trainer.add_event_handler(Events.STARTED, _Resume(link, trainer, saved).start)
    return link.run


def _output(output: Any, index: int, name: str) -> Any:
    return output[name] if isinstance(output, Mapping) else output[index] if isinstance(output, Sequence) else output


def _record_evaluator(link: Link, name: str, evaluator: Engine) -> None:
    phase = "validation" if name == "val" else name
    evaluator.add_event_handler(Events.STARTED, lambda: link.begin(phase))
    evaluator.add_event_handler(
        Events.COMPLETED, lambda: link.log({f"{name}/{key}": value for key, value in evaluator.state.metrics.items()})
    )
    evaluator.add_event_handler(Events.COMPLETED, lambda: link.end(phase))


class _Resume:
    """Saves just before a batch is fetched, when every handler of the one before has had its turn."""

    def __init__(self, link: Link, trainer: Engine, to_save: Mapping[str, Any]) -> None:
        self._link, self._trainer, self._to_save = link, trainer, to_save
        self._position = Position()
        self._is_behind = False

    def start(self) -> None:
        link, trainer, state = self._link, self._trainer, self._trainer.state
        link.begin_only_training()
        self._length = state.max_epochs, state.max_iters
        if state.dataloader is None:
            # With no data, Ignite fires no events for batches.
            state.dataloader = itertools.repeat(None)
        if link.saved:
            self._load_objects()
            vars(state).update(link.saved["engine"])
            if link.has_ended(self._length):
                trainer.terminate()
                return
        link.plan(state.max_iters or (state.max_epochs or 0) * (state.epoch_length or 0), state.epoch_length)
        # Added now, so that they come after the script's own.
        trainer.add_event_handler(Events.EPOCH_STARTED(once=state.epoch + 1), self._before_first_pass)
        trainer.add_event_handler(Events.DATALOADER_STOP_ITERATION, self._before_next_pass)
        trainer.add_event_handler(Events.GET_BATCH_STARTED, self._before_batch)
        trainer.add_event_handler(Events.GET_BATCH_COMPLETED, self._after_fetch)
        trainer.add_event_handler(Events.COMPLETED, lambda: self._save(done=True))

    def _before_first_pass(self) -> None:
        self._position.begin_pass([self._trainer.state.dataloader])
        if self._link.saved:
            if not self._link.saved["done"]:
                # This epoch's first handlers have now run a second time, and may have stepped a scheduler.
                self._load_objects()
            self._position.rewind(self._link.saved["position"])
            self._link.check_workers([self._trainer.state.dataloader])
            self._is_behind = True

    def _before_next_pass(self) -> None:
        self._position.begin_pass([self._trainer.state.dataloader])
        if self._link.is_save_due():
            self._save(done=False)

    def _before_batch(self) -> None:
        data = self._trainer.state.dataloader
        if self._is_behind:
            self._is_behind = False
            for _ in range(self._position.batches):
                next(self._trainer._dataloader_iter)
            self._position.catch_up()
        # A checkpoint at the end of a pass waits for the next, so that the resume has no batches to drop.
        is_at_an_end = self._position.batches in (0, len(data) if _has_length(data) else None)
        if not is_at_an_end and self._link.is_save_due():
            self._save(done=False)

    def _after_fetch(self) -> None:
        self._position.batches += 1
        self._link.begin("epoch", self._trainer.state.epoch)

    def _save(self, *, done: bool) -> None:
        state = self._trainer.state
        kept = ("iteration", "epoch_length", *self._trainer.state_dict_user_keys)
        engine = {**{key: getattr(state, key) for key in kept}, "epoch": state.epoch - (not done)}
        bare = {
            name: each.module
            if isinstance(each, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel))
            else each
            for name, each in self._to_save.items()
        }
        objects = {name: each.state_dict() for name, each in bare.items()}
        weights = (
            weight for each in bare.values() if isinstance(each, torch.nn.Module) for weight in each.parameters()
        )
        if done:
            self._link.end("epoch")
        own = {"engine": engine, "position": self._position.state(), "done": done, "length": self._length}
        with self._link.checkpoint(own, weights) as to:
            if ranks.rank() == 0:
                torch.save(objects, to / _FILE)

    def _load_objects(self) -> None:
        assert self._link.run.restored
        Checkpoint.load_objects(self._to_save, torch.load(self._link.run.restored / _FILE, "cpu", weights_only=False))


def _has_length(data: Any) -> bool:
    """A DataLoader always has `__len__`, even when its dataset does not."""
    return isinstance(data, Sized) and isinstance(getattr(data, "dataset", data), Sized)
