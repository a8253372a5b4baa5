"""The Transformers Trainer: a callback for curves, progress, phases, pause and resume."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from stoker.integrations import ranks
from stoker.integrations.link import Link, curve_name
from stoker.integrations.position import Position
from stoker.runtime.run import Run


def attach(trainer: Any, save_every_steps: int | None = None) -> Run:
    """Give a `Trainer` curves, progress, phases and pause, and make its `train()` go on from the run's checkpoint.

    Args:
        trainer: A `transformers.Trainer`, before `train()`.
        save_every_steps: Steps between checkpoints, beside the Trainer's own. By default, one every 5 minutes.

    Returns:
        The `Run`.
    """
    link = Link.open(save_every_steps)
    trainer.add_callback(_StokerCallback(link, _Batches(trainer, link)))
    train = trainer.train
    if link.run.restored:
        # Such as early stopping's patience.
        trainer.args.restore_callback_states_from_checkpoint = True

    def train_on(resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        return train(str(link.run.restored) if link.run.restored else resume_from_checkpoint, *args, **kwargs)

    trainer.train = train_on
    return link.run


class _Batches:
    """Gives a resumed Trainer the batches that it would have had, where loading them draws random numbers.

    Its loader is one batch ahead, so the step before the checkpoint is loaded again, with the generators as they were.
    Workers have generators of their own, so with them the whole epoch so far is.
    """

    def __init__(self, trainer: Any, link: Link) -> None:
        self._trainer, self._link, self._saved = trainer, link, link.saved or {}
        self._pass, self._step = Position(), Position()
        self._iterator: Any = None
        self.are_over = False
        # How many batches of the resumed epoch were passed over without loading them.
        self._skipped: int | None = None
        self._after_fetch: dict[str, Any] | None = None
        # An older Trainer lacks these, and resumes in its own way.
        if fetch := getattr(trainer, "get_batch_samples", None):
            trainer.get_batch_samples = partial(self._fetch, fetch)
        if skip := getattr(trainer, "get_resumed_dataloader", None):
            trainer.get_resumed_dataloader = partial(self._skip, skip)

    def state(self) -> dict[str, Any]:
        return {"pass": self._pass.state(), "step": self._step.state()}

    def begin_step(self) -> None:
        """The Trainer sets the generators back to the checkpoint's after it has fetched the first batches."""
        if self._after_fetch:
            self._step.set_generators(self._after_fetch)
            self._after_fetch = None

    def _skip(self, skip: Callable[[Any, int], Any], loader: Any, count: int) -> Any:
        passes, arguments = self._saved.get("pass", ()), self._trainer.args
        if len(passes) != arguments.world_size or passes[0][0] != count:
            self._link.resumed_inexactly("random numbers that loading draws start from another place")
            return skip(loader, count)
        self._skipped = 0 if arguments.dataloader_num_workers else max(0, count - self._saved["step"][0][0] - 1)
        return skip(loader, self._skipped) if self._skipped else loader

    def _fetch(self, fetch: Callable[..., Any], iterator: Any, count: int, *args: Any, **kwargs: Any) -> Any:
        if self.are_over:
            return fetch(iter(()), count, *args, **kwargs)
        if iterator is not self._iterator:
            self._iterator = iterator
            self._pass.begin_pass()
        if is_resuming := self._skipped is not None:
            self._catch_up(iterator)
        self._step.begin_pass()
        fetched = fetch(iterator, count, *args, **kwargs)
        self._step.batches = len(fetched[0])
        self._pass.batches += self._step.batches
        if is_resuming:
            self._after_fetch = self._step.generators()
        return fetched

    def _catch_up(self, iterator: Any) -> None:
        last = self._saved["step"][0][0]
        self._pass.rewind(self._saved["pass"])
        for _ in range(self._pass.batches - last - (self._skipped or 0)):
            next(iterator)
        self._step.rewind(self._saved["step"])
        for _ in range(last):
            next(iterator)
        self._step.catch_up()
        self._skipped = None


class _StokerCallback(TrainerCallback):
    """Each checkpoint that the Trainer writes becomes the run's. It asks for more when Stoker needs one."""

    def __init__(self, link: Link, batches: _Batches) -> None:
        self._link, self._batches = link, batches
        self._is_training = self._has_asked = False
        self._wanted_there: Path | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._link.begin_only_training()
        self._is_training = True
        self._link.plan(state.max_steps)
        # Left alone, the Trainer would go on after an early stop, or make one more step after `max_steps`.
        if self._link.has_ended(state.max_steps):
            control.should_training_stop = self._batches.are_over = True
        elif self._link.saved is not None:
            loader = kwargs["train_dataloader"]
            self._link.check_workers([getattr(loader, "base_dataloader", loader)])

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._batches.begin_step()
        self._link.begin("epoch", int(state.epoch or 0) + 1)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._link.run.step = state.global_step
        # A checkpoint at an epoch's last step waits for that epoch's evaluation.
        if state.epoch % 1:
            self._ask_if_due(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._link.end("epoch")
        if self._batches.are_over:
            control.should_log = control.should_evaluate = control.should_save = False
        elif control.should_training_stop:
            self._ask(control)
        else:
            self._ask_if_due(control)

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._link.begin("validation")

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._link.end("validation")
        if self._is_training and state.epoch:
            self._ask_if_due(control)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **kwargs: Any) -> None:
        self.on_log(args, state, control, metrics)
        self._link.end("validation")

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        # The last one sums up this attempt alone, with a mean loss that is no point of the curve.
        if "train_runtime" not in logs:
            self._link.log({_name(name): value for name, value in logs.items() if name != "epoch"})

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        source = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if not self._has_asked or args.save_total_limit or state.best_model_checkpoint == str(source):
            self._wanted_there = source
        # One step can be saved twice: for the script, and again at the epoch's end.
        is_wanted_there = source == self._wanted_there
        self._has_asked = False
        ranks.wait_for_all()
        own = {**self._batches.state(), "done": control.should_training_stop, "length": state.max_steps}
        with self._link.checkpoint(own, kwargs["model"].parameters()) as folder:
            if ranks.rank() == 0:
                # No hard links, since the Trainer may write over its files.
                transfer = shutil.copy if is_wanted_there else shutil.move
                shutil.copytree(source, folder, copy_function=transfer, dirs_exist_ok=True)
                if not is_wanted_there:
                    shutil.rmtree(source)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._is_training = False

    def _ask_if_due(self, control: Any) -> None:
        if not control.should_training_stop and self._link.is_save_due():
            self._ask(control)

    def _ask(self, control: Any) -> None:
        self._has_asked |= not control.should_save
        control.should_save = True


def _name(name: str) -> str:
    if name.endswith(("_runtime", "_per_second", "_time")):
        return f"speed/{name}"
    if name.startswith("eval_"):
        return f"val/{name.removeprefix('eval_')}"
    return "train/lr" if name == "learning_rate" else curve_name(name, "train/")
