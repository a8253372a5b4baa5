"""The order of train, validate, checkpoint and test."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from stoker.spec.best import BestSpec
from stoker.spec.schedule import ScheduleSpec
from stoker.training import devices
from stoker.training.assembly import Parts
from stoker.training.cadence import Cadence
from stoker.training.forks import Fork
from stoker.training.judge import Judge
from stoker.training.recorder import RATE, Recorder
from stoker.training.saver import Saver
from stoker.training.seeds import Use, derive, seed_all
from stoker.training.stepper import Stepper, StopRequested


class Loop:
    def __init__(self, parts: Parts) -> None:
        self.trial, self.data, self.feed, self.total_steps = parts.trial, parts.data, parts.feed, parts.total_steps
        self.settings, spec, asked = parts.settings, parts.settings.spec, parts.settings.asked
        self.process_group = process_group = self.trial.strategy.process_group
        self.run = run = process_group.run
        self.callbacks = list(self.trial.build_callbacks())
        self.stepper = Stepper(self.trial, parts.optimizers, self.feed)
        self.recorder = Recorder(process_group)
        self.saver = Saver(run, self.trial.strategy, self.trial.stored_once)
        self.judge = Judge(spec.best or BestSpec(), required=asked.best is not None)
        schedule = spec.schedule or ScheduleSpec()
        self.rate_factor = schedule.curve(self.total_steps, self.trial.strategy.base_rate)
        if self.total_steps and (schedule.warmup_steps or 0) > self.total_steps:
            run.notice(
                f"schedule.warmup is {schedule.warmup}, but the run has only {self.total_steps:,}, "
                "so the rate never reaches optimizer.lr."
            )
        self.validations = Cadence(
            spec.validate_every if self.data.validation or asked.best else None, process_group.clock
        )
        self.checkpoints = Cadence(spec.checkpoint_every, process_group.clock)
        self.step = self.validated_step = 0
        self.validation_is_owed = False
        # The newest value of each validation and test metric.
        self.scores: dict[str, float] = {}
        if run.restored:
            self._restore(run.restored, self.saver.read(run.restored))
        self.recorder.stopwatch.switch("compute")
        for callback in self.callbacks:
            callback.on_start(self.trial)
        self._agree()
        self._saved = (self.step, self.validated_step)
        self._epoch_began = time.time()

    def train(self) -> bool:
        """True at the run's end; False after a stop, with a checkpoint to go on from."""
        self.run.event("phase", name="training")
        with closing(self.feed), closing(self.saver), closing(self.stepper):
            try:
                while not self._settle():
                    if self.process_group.should_stop():
                        raise StopRequested
                    self._update()
                self._conclude()
                finished = True
            except StopRequested:
                self._save()
                self.recorder.report_speed(now=True)
                finished = False
        self.process_group.leave()
        return finished

    def _settle(self) -> bool:
        """Validate and save as due after the last step, and say whether that was the final one."""
        new_best = self._validate_if_due()
        is_done = self._is_done()
        if new_best is not None or is_done or self.checkpoints.is_due(*self._position):
            self._save(new_best)
        return is_done

    @property
    def _position(self) -> tuple[int, float]:
        return self.step, self.feed.epochs_done

    def _is_done(self) -> bool:
        epochs = self.trial.spec.epochs
        return bool(
            self.trial.stop_reason
            or (self.total_steps and self.step >= self.total_steps)
            or (epochs and self.feed.epoch >= epochs)
        )

    def _agree(self) -> None:
        """After the trial's code has run: if it stopped the run on one rank, it has on all."""
        self.trial.stop_reason = next(filter(None, self.recorder.pass_on(self.trial.stop_reason)), None)

    def _update(self) -> None:
        self.saver.raise_if_failed()
        self.recorder.stopwatch.switch("data")
        self.recorder.report_speed()
        epoch = self.feed.epoch
        micro_batches = self.feed.take()
        self.recorder.stopwatch.switch("compute")
        if micro_batches:
            self.run.step = step = self.step + 1
            rate = self.trial.strategy.scale_rates(self.rate_factor(step, epoch + 1))
            values, weight = self.stepper.update(step, micro_batches)
            self.step = step
            self.recorder.add(step, self.feed.own_samples, {RATE: rate, **values}, weight)
            for callback in self.callbacks:
                callback.on_step(self.trial, step)
            self._agree()
        if self.feed.epoch > epoch:
            self._end_epoch()

    def _end_epoch(self) -> None:
        self.run.event("span", name="epoch", number=self.feed.epoch, step=self.step, began=self._epoch_began)
        self._epoch_began = time.time()

    def _validate_if_due(self) -> float | None:
        """The cost of a new best, if this made one."""
        if self.validations.is_due(*self._position) or (self.validations.interval and self._is_done()):
            self.validation_is_owed = self.validated_step < self.step
            self.validations.restart(*self._position)
        if not self.validation_is_owed:
            return None
        with self.stepper.evaluating():
            values = self._validate()
            self.validated_step, self.validation_is_owed = self.step, False
            self.validations.restart(*self._position)
            new_best = self.judge.judge({**self.recorder.latest, **values})
            if self.judge.reason_to_stop and not self._is_done():
                self.trial.stop(self.judge.reason_to_stop)
            for callback in self.callbacks:
                callback.on_validation(self.trial, self.step, values)
        self._agree()
        self.run.event("phase", name="training")
        return new_best

    def _validate(self) -> dict[str, float]:
        return self._evaluate("validation", self.data.validation)

    def _evaluate(self, phase: str, sets: dict[str, Any]) -> dict[str, float]:
        self.recorder.stopwatch.switch("validation")
        self.recorder.drain()
        self.run.event("phase", name=phase)
        began = time.time()
        values = self.stepper.evaluate(sets)
        self.run.points(values, self.step)
        self.run.event("span", name=phase, step=self.step, began=began)
        self.scores.update(values)
        return values

    def _save(self, new_best: float | None = None) -> None:
        if self._saved != (self.step, self.validated_step):
            self.recorder.stopwatch.switch("checkpoint")
            self.recorder.drain()
            self.saver.save(self.step, new_best, self._add_files, self._state)
            self._saved = (self.step, self.validated_step)
        self.checkpoints.restart(*self._position)

    def _conclude(self) -> None:
        self.saver.wait()
        self.recorder.stopwatch.switch("validation")
        # The other ranks may look at the checkpoints only when rank 0 has written the last.
        self.process_group.all_gather()
        self.recorder.report_speed(now=True)
        chosen = self.run.checkpoints.select("best")
        if damage := chosen.damage():
            self.run.notice(f"The best checkpoint is damaged ({damage}), so the last weights are tested instead.")
            chosen = self.run.checkpoints.select("last")
        elif chosen.mark.step != self.step:
            self.saver.load_weights(chosen.path, self.saver.read(chosen.path))
        with self.stepper.evaluating():
            if self.data.test:
                for callback in self.callbacks:
                    callback.on_test(self.trial, chosen.path)
                self._evaluate("test", self.data.test)
            seed_all(derive(self.run.seed, Use.STEP, self.step + 1), self.trial.device)
            for callback in () if self.process_group.rank else self.callbacks:
                callback.on_end(self.trial)
        if not self.run.rank:
            self.settings.mark_unused(has_updated=self.stepper.has_updated)
        self.run.event("finished", reason=self.trial.stop_reason)

    def _add_files(self, folder: Path) -> None:
        for callback in self.callbacks:
            callback.on_checkpoint(self.trial, folder)

    def _state(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "validated_step": self.validated_step,
            "validation_is_owed": self.validation_is_owed,
            "stop_reason": self.trial.stop_reason,
            "latest": self.recorder.latest,
            "scores": self.scores,
            "judge": (self.judge.lowest, self.judge.since_best),
            "sizes": self.data.sizes,
            "platform": self._platform(),
            "other_ranks": self.saver.of_other_ranks(self._own_state),
            **self._own_state(),
        }

    def _own_state(self) -> dict[str, Any]:
        return {
            "feed": self.feed.state_dict(),
            "trial": self.trial.state_dict(),
            "callbacks": [callback.state_dict() for callback in self.callbacks],
        }

    def _restore(self, folder: Path, state: dict[str, Any]) -> None:
        self.data.require_sizes(state["sizes"])
        fork = Fork.beginning(self.run, self.trial.strategy.optimizers, self.feed)
        self.saver.load_weights(folder, state)
        self.trial.strategy.load(state["strategy"], folder)
        own = self.saver.own_part(state)
        self.feed.load_state_dict(own["feed"])
        self.step, self.validated_step = state["step"], state["validated_step"]
        self.validation_is_owed, self.trial.stop_reason = state["validation_is_owed"], state["stop_reason"]
        self.recorder.latest, self.scores = state["latest"], state["scores"]
        self.judge.lowest, self.judge.since_best = state["judge"]
        self.trial.load_state_dict(own["trial"])
        # A data run's last callbacks are for speed. They hold no state, and come and go with its settings.
        for callback, saved in zip(self.callbacks, own["callbacks"], strict=not (fork and self.trial.spec.data)):
            callback.load_state_dict(saved)
        if fork:
            self._begin_fork(fork)
        self.validations.restart(*self._position)
        self.checkpoints.restart(*self._position)
        changes = self._why_inexact(state)
        self.run.event("resumed", exact=not changes, because="; ".join(changes))

    def _begin_fork(self, fork: Fork) -> None:
        fork.apply(self.judge)
        if fork.trains_otherwise:
            self.trial.stop_reason = None
        if not self._is_done() and (before := self.recorder.latest.get(RATE)) is not None:
            rate = self.trial.strategy.base_rate * self.rate_factor(self.step + 1, self.feed.epoch + 1)
            self.run.notice(f"Going on from step {self.step:,} at a learning rate of {rate:.3g}. It was {before:.3g}.")

    def _why_inexact(self, state: dict[str, Any]) -> list[str]:
        changes = [
            f"{key} went from {was} to {now}"
            for key, now in self._platform().items()
            if (was := state["platform"].get(key, now)) != now
        ]
        if devices.is_accelerator(self.trial.device) and not self.trial.spec.deterministic:
            changes.append("GPU kernels may vary without deterministic: true")
        if self.trial.spec.compile:
            changes.append("compiled kernels may vary")
        return changes

    def _platform(self) -> dict[str, Any]:
        """What must stay the same for the arithmetic to."""
        return {
            "PyTorch": str(torch.__version__),
            "the device": devices.name(self.trial.device),
            "the thread count": torch.get_num_threads(),
            "the number of ranks": self.process_group.size,
        }
