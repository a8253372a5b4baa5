# mypy: allow-subclassing-any, disable-error-code="import-not-found"
"""Lightning: a callback for progress, phases, pause and resume, and a logger for curves."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from stoker.integrations import ranks
from stoker.integrations.link import Link, curve_name
from stoker.integrations.position import Position

# Lightning has two names, and a Trainer takes only callbacks from its own.
if TYPE_CHECKING or "lightning" in sys.modules or "pytorch_lightning" not in sys.modules:
    import lightning.pytorch as pl
else:
    import pytorch_lightning as pl

_FILE = "lightning.ckpt"


class StokerLogger(pl.loggers.Logger):
    """A Lightning logger that sends all that is logged with `self.log` to the run's curves.

    It also works without the callback, or in a list with other loggers.

    Attributes:
        run: The `Run`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._link = Link.open()
        self.run = self._link.run

    @property
    def name(self) -> str:
        return "stoker"

    @property
    def version(self) -> str:
        return self.run.id

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """A run's settings are its spec's params, and those given to `stoker.init`.

        :meta private:
        """

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if not self._link.trainings and step is not None:
            # There is no callback to keep the step, and Lightning counts from 0.
            self.run.step = int(step) + 1
        self._link.log({curve_name(name): value for name, value in metrics.items()})


class StokerCallback(pl.Callback):
    """A Lightning callback for progress, phases, pause and resume. It resumes by itself, in place of any `ckpt_path`.

    Args:
        save_every_steps: Steps between checkpoints. By default, one every 5 minutes.

    Attributes:
        run: The `Run`.

    Example:
        >>> trainer = Trainer(callbacks=[StokerCallback()], logger=StokerLogger())
    """

    def __init__(self, save_every_steps: int | None = None) -> None:
        self._link = Link.open(save_every_steps)
        self.run = self._link.run
        self._position = Position()
        self._has_begun = False
        self._has_stepped = False
        # Of values that the paused epoch logged, and that have not been logged again since.
        self._logged_sums: dict[str, dict[str, Any]] = {}

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        self._link.begin_only_training()
        # Lightning has no hook for any of these three moments: choosing the checkpoint, making an epoch's
        # iterator, and the gap between two batches.
        loop, connector = trainer.fit_loop.epoch_loop, trainer._checkpoint_connector
        loop.on_run_start = partial(self._begin_pass, trainer, loop.on_run_start)
        loop.advance = partial(self._advance, trainer, loop.advance)
        if self._link.saved:
            connector.resume_start = partial(self._open_checkpoint, connector)
            trainer.should_stop = self._link.has_ended(_length(trainer))
            warnings.filterwarnings("ignore", "You're resuming from a checkpoint that ended before the epoch ended")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._link.plan(
            trainer.estimated_stepping_batches, -(-trainer.num_training_batches // trainer.accumulate_grad_batches)
        )

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        self._position.batches += 1
        self._link.begin("epoch", trainer.current_epoch + 1)
        # Unlike global_step, this counts once for a batch that steps several optimizers.
        self.run.step = trainer.fit_loop.epoch_loop._batches_that_stepped + 1

    def on_train_epoch_end(self, *_: Any) -> None:
        self._link.end("epoch")
        self._logged_sums.clear()

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._link.begin("validation")

    def on_validation_end(self, *_: Any) -> None:
        self._link.end("validation")

    def on_test_start(self, *_: Any) -> None:
        self._link.begin("test")

    def on_test_end(self, *_: Any) -> None:
        self._link.end("test")

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._save(trainer, done=True)

    def _open_checkpoint(self, connector: Any, *_: Any, **__: Any) -> None:
        assert self.run.restored
        # Only this once, so that a later test can name a checkpoint of its own.
        del connector.resume_start
        connector.resume_start(self.run.restored / _FILE, weights_only=False)

    def _begin_pass(self, trainer: Any, begin: Callable[[Any], None], fetcher: Any) -> None:
        loaders = fetcher.combined_loader.flattened
        self._position.begin_pass(loaders)
        begin(fetcher)
        if self._has_begun:
            return
        self._has_begun = True
        # Lightning needs no help to go on from the end of a training.
        if (saved := self._link.saved) and not saved["done"]:
            self._position.rewind(saved["position"])
            self._link.check_workers(loaders)
            if "sums" in saved:
                self._restore_sums(trainer, saved["sums"][ranks.rank()])
            # Else Lightning would go on making up for the restart, and skip a plateau scheduler's step.
            for loop in (trainer.fit_loop, trainer.fit_loop.epoch_loop, trainer.fit_loop.epoch_loop.val_loop):
                loop.on_iteration_done()
        # Lightning gives a loader that can save its own place that place back.
        if not any(hasattr(loader, "load_state_dict") for loader in loaders):
            # The first iterator was made long ago, with generators in a state that nobody noted.
            iter(fetcher)
            for _ in range(self._position.batches):
                next(fetcher)
        self._position.catch_up()

    def _advance(self, trainer: Any, advance: Callable[[Any], None], fetcher: Any) -> None:
        # Gradients that are still being accumulated are in no checkpoint.
        if self._has_stepped and self._link.is_save_due():
            self._save(trainer, done=False)
        advance(fetcher)
        self._has_stepped = not trainer.fit_loop._should_accumulate()

    def _sums(self, trainer: Any) -> Any:
        """The epoch's metrics so far, which Lightning's checkpoint lacks: the logged values', and torchmetrics'."""
        results = trainer.fit_loop.epoch_loop._results.items()
        logged = {key: _state_of(each) for key, each in results if each.is_tensor and not each.has_reset}
        modules = trainer.lightning_module.named_modules()
        metrics = {name: _state_of(each) for name, each in modules if hasattr(each, "metric_state")}
        return pl.utilities.move_data_to_device((self._logged_sums | logged, metrics), "cpu")

    def _restore_sums(self, trainer: Any, sums: Any) -> None:
        self._logged_sums, metrics = pl.utilities.move_data_to_device(sums, trainer.lightning_module.device)
        for name, state in metrics.items():
            vars(trainer.lightning_module.get_submodule(name)).update(state)
        results = trainer.fit_loop.epoch_loop._results
        update = results.update_metrics

        def go_on(key: str, *args: Any) -> None:
            # A value's sums only come to be when it is first logged.
            vars(results[key]).update(self._logged_sums.pop(key, {}))
            update(key, *args)

        results.update_metrics = go_on

    def _save(self, trainer: Any, *, done: bool) -> None:
        state = {"position": self._position.state(), "sums": ranks.gather(self._sums(trainer)), "done": done}
        with self._link.checkpoint(
            {**state, "length": _length(trainer)}, trainer.lightning_module.parameters()
        ) as folder:
            trainer.save_checkpoint(folder / _FILE, weights_only=False)


def _length(trainer: Any) -> tuple[int, int]:
    return trainer.max_epochs, trainer.max_steps


def _state_of(metric: Any) -> dict[str, Any]:
    return {**metric.metric_state, "_update_count": metric._update_count}
