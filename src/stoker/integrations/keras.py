# mypy: allow-subclassing-any, disable-error-code="import-not-found"
"""Keras 3: a callback for curves, progress, phases, pause and resume."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from typing import Any

import keras

from stoker.integrations.keras_passes import Leg, Passes
from stoker.integrations.link import Link, curve_name
from stoker.integrations.position import Position

_FILE = "model.weights.h5"
# What EarlyStopping, ReduceLROnPlateau and ModelCheckpoint remember.
_MEMORY = ("best", "best_epoch", "best_weights", "wait", "cooldown_counter")


class StokerCallback(keras.callbacks.Callback):
    """A Keras callback for curves, progress, phases, pause and resume. Put it last.

    Given to `evaluate`, it records `test/` values.

    Args:
        save_every_steps: Steps between checkpoints. By default, one every 5 minutes. Backends other than torch save at
            every epoch.
        keep: Callbacks whose patience and best value must outlast a pause, beside those that `fit` was given.

    Attributes:
        run: The `Run`.

    Example:
        >>> model.fit(x, y, callbacks=[early_stopping, StokerCallback()])
    """

    def __init__(self, save_every_steps: int | None = None, keep: Sequence[Any] = ()) -> None:
        super().__init__()
        self._link = Link.open(save_every_steps)
        self.run = self._link.run
        self._keep = keep
        self._position = Position()
        # On other backends the compiled step takes its batch by itself, so batches cannot be dropped.
        self._resumes_mid_epoch = keras.backend.backend() == "torch"
        self._to_load: dict[str, Any] | None = None
        self._was_done = self._is_fitting = False
        self._epoch = self._shuffles = self._steps_before = 0
        self._logs: dict[str, Any] = {}

    def on_train_begin(self, logs: Any = None) -> None:
        self._link.trainings += 1
        saved, fit = self._link.saved, self._link.trainings
        self._is_fitting = True
        fitting = _locals_of_fit()
        self._batches, self._passes = fitting["epoch_iterator"], Passes(fitting["epoch_iterator"])
        self._kept = [*self._keep, *fitting["callbacks"].callbacks]
        self._to_load = saved if saved and saved["fit"] == fit else None
        has_ended = self._to_load is not None and self._link.has_ended(self.params["epochs"])
        self._was_done = has_ended or (saved is not None and saved["fit"] > fit)
        # As BackupAndRestore does, since a callback has no other way to choose the first epoch.
        if self._was_done:
            self.model._initial_epoch = self.params["epochs"]
        elif self._to_load:
            self.model._initial_epoch = self._to_load["epoch"]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch
        self._position.begin_pass(self._passes.loaders)
        # It seeds each shuffle with its own count of epochs, which ignores `initial_epoch`.
        adapter = self._batches.data_adapter
        if self._to_load:
            self._passes.replay(legs := [Leg(*each) for each in self._to_load.get("legs", ())])
            self._report_inexact(is_in_pass=bool(legs))
        self._passes.begin_epoch()
        self._shuffles = adapter._epoch = self._to_load["shuffles"] if self._to_load else getattr(adapter, "_epoch", 0)
        if saved := self._to_load:
            self._position.rewind(saved["position"])
            if self._position.batches:
                self._train_function = self.model.train_function
                self.model.train_function = lambda data: saved["logs"]
            else:
                self._load(saved)
        elif self.run.step and (self._link.is_save_due() or not self._resumes_mid_epoch):
            self._save(done=False)
        self._steps_before = self.run.step - self._position.batches
        if steps := self.params["steps"]:
            self._link.plan(self._steps_before + (self.params["epochs"] - epoch) * steps, steps)
        self._link.begin("epoch", epoch + 1)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._to_load:
            if batch + 1 >= self._position.batches:
                self.model.train_function = self._train_function
                self._load(self._to_load)
            return
        self._position.batches, self._logs = batch + 1, logs
        self.run.step = self._steps_before + min(batch + 1, self.params["steps"] or batch + 1)
        self._link.log({f"train/{name}": value for name, value in logs.items()})
        if not self._resumes_mid_epoch:
            self._link.exit_if_stopped()
        elif not self.model.stop_training and self._link.is_save_due():
            self._save(done=False)

    def on_test_begin(self, logs: Any = None) -> None:
        self._link.begin("validation" if self._is_fitting else "test")

    def on_test_end(self, logs: Any = None) -> None:
        if not self._is_fitting:
            self._link.log({f"test/{name}": value for name, value in logs.items()})
        self._link.end("validation" if self._is_fitting else "test")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        values = {curve_name(name, "train/"): value for name, value in logs.items() if name not in self._logs}
        values.pop("train/learning_rate", None)
        self._link.log({**values, "train/lr": keras.ops.convert_to_numpy(self.model.optimizer.learning_rate)})
        self._link.end("epoch")

    def on_train_end(self, logs: Any = None) -> None:
        self.model._initial_epoch, self._is_fitting = None, False
        if not (self._was_done or self._to_load):
            self._position.begin_pass()
            self._save(done=True)
        elif self._to_load:
            self._position.rewind(self._to_load["position"])
            self._load(self._to_load)

    def _report_inexact(self, *, is_in_pass: bool) -> None:
        adapter = self._batches.data_adapter
        dataset = getattr(adapter, "py_dataset", None)
        self._link.check_workers(self._passes.loaders)
        if self._epoch and self._batches.steps_per_epoch and not is_in_pass:
            self._link.resumed_inexactly("with steps_per_epoch, this data starts again from its beginning")
        elif self._epoch and dataset and type(dataset).on_epoch_end is not keras.utils.PyDataset.on_epoch_end:
            self._link.resumed_inexactly("what the PyDataset did at the end of earlier epochs is lost")
        elif self._epoch and type(adapter).__name__ == "TFDatasetAdapter":
            self._link.resumed_inexactly("a tf.data dataset that shuffles starts with its first order")

    def _save(self, *, done: bool) -> None:
        state = {
            "fit": self._link.trainings,
            "done": done,
            "length": self.params["epochs"],
            "epoch": self._epoch + done,
            "shuffles": self._shuffles + done,
            "position": self._position.state(),
            "legs": [] if done else [tuple(leg) for leg in self._passes.before],
            "logs": self._logs,
            "variables": [variable.numpy() for variable in self._unsaved_variables()],
            "kept": [{key: getattr(each, key) for key in _MEMORY if hasattr(each, key)} for each in self._kept],
        }
        with self._link.checkpoint(state, (weight.numpy() for weight in self.model.trainable_weights)) as folder:
            self.model.save_weights(folder / _FILE)

    def _load(self, saved: dict[str, Any]) -> None:
        assert self.run.restored
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        self.model.load_weights(self.run.restored / _FILE)
        for index, variable in enumerate(self._unsaved_variables()):
            variable.assign(saved["variables"][index])
        for each, memory in zip(self._kept, saved["kept"]):
            vars(each).update(memory)
        self._position.catch_up()
        self._to_load, self._logs = None, saved["logs"]

    def _unsaved_variables(self) -> list[Any]:
        """The seeds of dropout and the like, and the epoch's running metrics."""
        weights = {id(weight) for weight in self.model.weights}
        return [each for each in (*self.model.variables, *self.model.metrics_variables) if id(each) not in weights]


def _locals_of_fit() -> dict[str, Any]:
    """A callback is shown neither the data nor the other callbacks."""
    fit = next(frame for frame, _ in traceback.walk_stack(None) if "epoch_iterator" in frame.f_code.co_varnames)
    return dict(fit.f_locals)
