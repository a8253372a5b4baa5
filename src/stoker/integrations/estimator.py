# mypy: allow-subclassing-any, disable-error-code="import-not-found, import-untyped"
"""TensorFlow's Estimator, which was last in TensorFlow 2.15: a hook for curves, progress, pause and resume."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops import iterator_ops

from stoker.integrations.estimator_calls import Call, Calls
from stoker.integrations.link import Link

_MODEL, _INPUT = "model.ckpt", "input.ckpt"


class StokerHook(tf.train.SessionRunHook):
    """An Estimator hook for curves, progress, pause and resume.

    Args:
        total_steps: Gives the run a progress bar.
        save_every_steps: Steps between checkpoints. By default, one every 5 minutes.

    Attributes:
        run: The `Run`.

    Example:
        >>> estimator.train(train_input, max_steps=10_000, hooks=[StokerHook(total_steps=10_000)])
    """

    def __init__(self, total_steps: int | None = None, save_every_steps: int | None = None) -> None:
        self._link = Link.open(save_every_steps)
        self.run = self._link.run
        self._link.plan(total_steps)
        self._calls = _calls_of(self._link)

    def evaluate(self, estimator: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Call `estimator.evaluate`, whose results no hook is shown, and record them under `val/`.

        Args:
            estimator: The Estimator.
            *args: For its `evaluate`.
            **kwargs: For its `evaluate`.

        Returns:
            Its results.
        """
        with self.run.phase("validation"):
            results: dict[str, Any] = estimator.evaluate(*args, **kwargs)
        # A resumed script passes again through evaluations that its curves already hold.
        if not self._calls.ahead or (self._link.saved and self._link.saved["done"] and not self._link.trainings):
            self._link.log({f"val/{name}": value for name, value in results.items() if name != "global_step"})
        return results

    def begin(self) -> None:
        self._link.trainings += 1
        self._stopper = _stopper()
        self._global_step = tf.train.get_global_step()
        summaries = (each.op for each in tf.get_collection(tf.GraphKeys.SUMMARIES) if each.op.type == "ScalarSummary")
        # The Estimator adds one for the loss.
        self._scalars = {f"train/{_tag(op)}": op.inputs[1] for op in summaries}
        self._model_saver = tf.train.Saver(max_to_keep=None)
        # The input's place, with its shuffle buffer, is saved as tf.data's CheckpointInputPipelineHook does it.
        ignore_outside_state = tf.data.experimental.ExternalStatePolicy.IGNORE
        inputs = [
            iterator_ops._IteratorSaveable(iterator, f"input_{number}", ignore_outside_state)
            for number, iterator in enumerate(tf.get_collection(iterator_ops.GLOBAL_ITERATORS))
        ]
        self._input_saver = tf.train.Saver(inputs, max_to_keep=None) if inputs else None

    def after_create_session(self, session: Any, coord: Any) -> None:
        if resumes := bool(self._calls.ahead):
            assert self.run.restored
            self._model_saver.restore(session, str(self.run.restored / _MODEL))
        self.run.step = int(session.run(self._global_step))
        steps, last = (self._stopper._num_steps, self._stopper._last_step) if self._stopper else (None, None)
        self._trains = self._calls.begin(Call(self.run.step, steps, None if steps else last))
        if not self._trains:
            coord.request_stop()
        elif resumes:
            self._resume(session)

    def _resume(self, session: Any) -> None:
        assert self.run.restored and self._link.saved
        if self._stopper:
            self._stopper._last_step = self._calls.made[-1].last_step
        if self._input_saver and (self.run.restored / f"{_INPUT}.index").exists():
            self._input_saver.restore(session, str(self.run.restored / _INPUT))
        elif not self._link.saved["done"]:
            self._link.resumed_inexactly("the input starts again")
        if any(op.type.startswith("Random") and "Initializer" not in op.name for op in session.graph.get_operations()):
            self._link.resumed_inexactly("the graph's random operations, such as dropout, start again")

    def before_run(self, run_context: Any) -> Any:
        if self._link.is_save_due():
            self._save(run_context.session, done=False)
        self._link.begin("training")
        return tf.train.SessionRunArgs(self._scalars)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        # Fetched with the step itself, it could be from before or after the update.
        self.run.step = int(run_context.session.run(self._global_step))
        self._link.log(run_values.results)

    def end(self, session: Any) -> None:
        if self._trains:
            self._link.end("training")
            self._save(session, done=True)

    def _save(self, session: Any, *, done: bool) -> None:
        state = {"done": done, "calls": [tuple(each) for each in self._calls.made]}
        with self._link.checkpoint(state, session.run(tf.trainable_variables())) as folder:
            self._model_saver.save(session, str(folder / _MODEL), write_meta_graph=False, write_state=False)
            # The next call of `train` makes a new input.
            if self._input_saver and not done:
                try:
                    self._input_saver.save(session, str(folder / _INPUT), write_meta_graph=False, write_state=False)
                except (tf.errors.UnimplementedError, tf.errors.FailedPreconditionError) as error:
                    self._input_saver = None
                    reason = error.message.strip().splitlines()[-1]
                    self.run.notice(f"A resume starts the input again, since TensorFlow cannot save it: {reason}")


@cache
def _calls_of(link: Link) -> Calls:
    """A script may make a new hook for each call."""
    return Calls(link.saved)


def _stopper() -> Any:
    """The hook that `train` made of `steps` or `max_steps`, if any. Only the session that calls `begin` knows it."""
    hooks = next(each.frame.f_locals["hooks"] for each in inspect.stack(0) if "hooks" in each.frame.f_locals)
    return next((each for each in reversed(hooks) if hasattr(each, "_last_step")), None)


def _tag(summary: Any) -> str:
    return str(tf.get_static_value(summary.inputs[0]).item().decode())
