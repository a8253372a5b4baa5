"""What a user writes: a `Trial`, and perhaps a few callbacks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import default_collate

from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run
from stoker.spec.run import Spec
from stoker.training.loss_weights import as_weight
from stoker.training.optimizers import can_fuse, make_optimizer
from stoker.training.process_group import ProcessGroup
from stoker.training.strategies.base import Strategy
from stoker.training.usage import defaults_for
from stoker.training.weights import compile_in_place, load_matching, whole_model


class Metric(Protocol):
    """The part of a torchmetrics metric that the loop uses."""

    def reset(self) -> None: ...
    def update(self, *args: Any) -> None: ...
    def compute(self) -> Any: ...


class Callback:
    """Hooks into Stoker's loop. Override any of them, and return the callback from `Trial.build_callbacks`.

    Of several ranks, each has its own callbacks, and only rank 0 gets `on_checkpoint` and `on_end`.

    Example:
        >>> class GoodEnough(stoker.Callback):
        ...     def on_validation(self, trial, step, metrics):
        ...         if metrics["val/loss"] < 0.01:
        ...             trial.stop("Good enough.")
    """

    def on_start(self, trial: "Trial") -> None:
        """Before each attempt's first step, with its first or restored weights in the model.

        Args:
            trial: The running trial.
        """

    def on_step(self, trial: "Trial", step: int) -> None:
        """After each update.

        Args:
            trial: The running trial.
            step: The number of updates so far.
        """

    def on_validation(self, trial: "Trial", step: int, metrics: Mapping[str, float]) -> None:
        """After each validation, with the model still in evaluation mode.

        Args:
            trial: The running trial.
            step: The number of updates so far.
            metrics: The results under their full names, such as `val/loss`.
        """

    def on_checkpoint(self, trial: "Trial", folder: Path) -> None:
        """While a checkpoint is being saved.

        Args:
            trial: The running trial.
            folder: Files written into it become part of the checkpoint.
        """

    def on_test(self, trial: "Trial", checkpoint: Path) -> None:
        """Before the test, with the best weights in the model.

        Args:
            trial: The running trial.
            checkpoint: The folder of those weights, with what `on_checkpoint` wrote into it.
        """

    def on_end(self, trial: "Trial") -> None:
        """After the test, with the best weights in the model, which is in evaluation mode.

        Args:
            trial: The finished trial.
        """

    def state_dict(self) -> Any:
        """Called for each checkpoint.

        Returns:
            What the callback needs after a resume.
        """
        return None

    def load_state_dict(self, state: Any) -> None:
        """Called at a resume.

        Args:
            state: What `state_dict` returned.
        """


class Trial:
    """Your model, Stoker's loop. Subclass it: `build_model`, `build_data` and `step` are enough.

    Run it with `stoker train file.py:Class`, or with `stoker.fit`. A run that lacks one of the three fails with a
    `StokerError` that names it. The first five attributes are there from the start, in `__init__` too.

    Attributes:
        spec: The run's spec, with its keys as attributes.
        params: The spec's `params`.
        run: The `Run`, as for `log_image` and `output`.
        device: Where the model and the batches are put.
        compute_capability: That of the oldest GPU among the run's ranks, such as `(8, 0)`. None on the CPU.
        model: What `build_model` returned, once it has.
        training: False while validating and testing.

    Example:
        >>> class Mine(stoker.Trial):
        ...     def build_model(self):
        ...         return Net(self.params["width"])
        ...
        ...     def build_data(self):
        ...         return train_set, val_set
        ...
        ...     def step(self, model, batch):
        ...         x, y = batch
        ...         return {"loss": F.cross_entropy(model(x), y)}
    """

    # Set before `__init__` runs.
    spec: Spec
    params: dict[str, Any]
    run: Run
    device: torch.device
    compute_capability: tuple[int, int] | None = None
    # Set once they are built.
    model: Any
    metrics: Mapping[str, Metric]
    strategy: Strategy
    training = True
    stop_reason: str | None = None
    # A promise that a training `step` depends on nothing but the model and its batch, whose tensors are all on the
    # device, and that it changes nothing on the host. On a GPU it may then be replayed as a CUDA graph.
    replayable = False
    # The names of weights that training leaves alone. Checkpoints then share one file of them, beside that of the rest.
    stored_once: Collection[str] = ()

    @classmethod
    def create(cls, spec: Spec, process_group: ProcessGroup) -> Self:
        """Make one whose attributes are set before its `__init__` runs.

        :meta private:
        """
        trial = cls.__new__(cls)
        trial.spec, trial.run, trial.device = spec, process_group.run, process_group.device
        trial.params = {} if spec.params is None else spec.params
        trial.compute_capability = process_group.capability
        cls.__init__(trial)
        return trial

    def build_model(self) -> nn.Module | Mapping[str, nn.Module]:
        """Make the model. Stoker moves it to the device. Tied weights are saved under each of their names.

        Returns:
            A module, or a dict of modules, whose weights are saved as `name.weight` and so on.
        """
        raise self._missing("build_model(self)")

    def build_data(self) -> Any:
        """Make the datasets. The test is scored once, at the end, with the best weights.

        Returns:
            `train, val` or `train, val, test`. The last two may be None, or dicts of named sets, which log as
                `val/NAME/loss`.
        """
        raise self._missing("build_data(self)")

    def step(self, model: Any, batch: Any) -> Mapping[str, Any]:
        """Compute the loss of one batch, in training, validation and the test alike.

        Values are averaged by sample count and logged under `train/`, `val/` or `test/`. Where the loss is not a mean
        over samples, also return `weight`: what it was divided by, such as the number of tokens. The update and the
        logged means are then the same however the batch is cut.

        Args:
            model: The model that `build_model` made.
            batch: A batch or micro-batch, on the device.

        Returns:
            The batch's mean `loss`, and other values to log. Nested values become `a/b`, and arrays of up to 1,000
                values `a/0`, `a/1`. `preds` and `target` go to the metrics of `build_metrics` instead.
        """
        raise self._missing("step(self, model, batch)")

    def defaults(self) -> Mapping[str, Any]:
        """Choose settings that suit this trial. It is asked once, so a resumed run keeps the answers.

        Returns:
            Keys of the spec, such as `{"batch_size": 256}`. The user's spec wins.
        """
        return {}

    def collate(self, samples: Any) -> Any:
        """Join samples into a batch. By default, as PyTorch's `default_collate` does.

        Args:
            samples: A list of samples, or whatever the dataset's `__getitems__` returned.

        Returns:
            A tensor, a tuple, any mapping, or a nesting of them.
        """
        return default_collate(samples)

    def prepare_batch(self, batch: Any, seeds: Tensor) -> Any:
        """Change a batch on the device, as for augmentation, before `step` gets it.

        Args:
            batch: What `collate` made, now on the device.
            seeds: A CPU tensor with one seed for each sample in this epoch.

        Returns:
            The batch.
        """
        return batch

    def build_optimizers(self, model: Any) -> Optimizer | Mapping[str, Optimizer]:
        """Make the optimizers. The default is the spec's, and Adam and AdamW are fused, as by `fused=True`.

        If you make your own, a key of `optimizer` that it neither reads from `self.spec` nor has anyway stops the run
        at its start. So does one that every parameter group overrides. The schedule scales the rate of every group.

        Args:
            model: The model that `build_model` made.

        Returns:
            An optimizer, or a dict of them.
        """
        assert self.spec.optimizer
        modules, parameters = whole_model(model).modules(), list(whole_model(model).parameters())
        # Under float16, only a fused optimizer skips a step that overflowed without the host waiting to be told.
        is_scaled = self.spec.precision == "float16" and not any(getattr(each, "sparse", False) for each in modules)
        # Fusing needs dense gradients, as only Adam does anyway, laid out as the backward pass leaves them.
        is_dense = is_scaled or self.spec.optimizer.name in ("adam", "adamw")
        fused = is_dense and not self.overrides("update") and can_fuse(parameters)
        return self.make_optimizer(parameters, fused=fused)

    def update(self, model: Any, optimizers: Any, batch: Any) -> Mapping[str, Any]:
        """Override to make a whole update yourself, as in a GAN, with `optimize`. It excludes `accumulate`.

        Args:
            model: The model that `build_model` made.
            optimizers: What `build_optimizers` returned.
            batch: A batch, on the device.

        Returns:
            Values to log.
        """
        raise NotImplementedError

    def build_metrics(self) -> Mapping[str, Metric]:
        """Make metrics, which get the `preds` and `target` of `step` and are computed over each whole validation set.

        Returns:
            Metrics by name, from torchmetrics, which you install yourself.

        Example:
            >>> def build_metrics(self):
            ...     return {"accuracy": torchmetrics.classification.MulticlassAccuracy(10)}
        """
        return {}

    def build_callbacks(self) -> Sequence[Callback]:
        """Make the callbacks.

        Returns:
            A list of `Callback`s.
        """
        return []

    def compile_model(self, model: Any) -> None:
        """For `compile=true`: compile the model in place. By default, with `torch.compile`.

        Compiled this way or by hand, weights are saved under their plain names.

        Args:
            model: The model that `build_model` made.
        """
        compile_in_place(whole_model(model))

    def reduce_memory(self) -> None:
        """Override to save GPU memory in a way of your own, as by activation checkpointing.

        It is called when micro-batches of one sample do not fit. The step is then tried again.

        Raises:
            StokerError: Raise it when nothing is left to try, to fail the run with your own advice.
        """
        raise NotImplementedError

    def warm_start(self, model: Any, folder: Path) -> None:
        """Load first weights for `model: run:ID`. By default, all that fit by name and shape, with a report of the
        rest.

        Args:
            model: The model that `build_model` made.
            folder: The checkpoint that the spec named.
        """
        self.run.notice(load_matching(whole_model(model), folder))

    def state_dict(self) -> Any:
        """Called for each checkpoint. Stoker itself saves the model, the optimizers and the place in the data.

        Returns:
            Anything else that a resumed run needs.
        """
        return None

    def load_state_dict(self, state: Any) -> None:
        """Called at a resume.

        Args:
            state: What `state_dict` returned.
        """

    def make_optimizer(self, parameters: Iterable[Any], *, fused: bool = False) -> Optimizer:
        """For `build_optimizers`: make the spec's optimizer.

        Args:
            parameters: Parameters, or parameter groups.
            fused: Faster, but only for dense gradients.

        Returns:
            The optimizer.
        """
        assert self.spec.optimizer
        groups = list(parameters)
        return make_optimizer(defaults_for(groups, self.spec.optimizer), groups, self.device, fused=fused)

    def optimize(self, optimizer: Optimizer, loss: Tensor, weight: float | Tensor | None = None) -> None:
        """For `update`: clear gradients, go backward, clip and step, in the spec's precision.

        Args:
            optimizer: The one to step.
            loss: A mean loss.
            weight: What it was divided by, if not by the number of samples. It matters with several ranks.
        """
        with torch.autocast(self.device.type, enabled=False):
            self.strategy.optimize(optimizer, loss, None if weight is None else as_weight(weight))

    def stop(self, reason: str = "The trial asked to stop.") -> None:
        """Finish the run after this step.

        Args:
            reason: Shown with the run.
        """
        self.stop_reason = reason

    def overrides(self, method: str) -> bool:
        """Whether the subclass has its own method of this name.

        :meta private:
        """
        return getattr(type(self), method) is not getattr(Trial, method)

    def _missing(self, signature: str) -> StokerError:
        return StokerError(f"{type(self).__name__} has no method {signature}. Add one.")
