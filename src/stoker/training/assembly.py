"""Build a trial's parts in order."""

from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Optimizer

from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run
from stoker.spec.run import Spec
from stoker.spec.units import parse_interval
from stoker.training import devices
from stoker.training.data import Data
from stoker.training.devices import choose_device
from stoker.training.feeds import Feed, Loading, is_stream, open_feed
from stoker.training.forks import steps_for
from stoker.training.seeds import seed_all
from stoker.training.settings import Settings
from stoker.training.strategies.base import Strategy
from stoker.training.strategies.choice import strategy_for
from stoker.training.trial import Trial
from stoker.training.weights import whole_model


@dataclass(frozen=True)
class Parts:
    trial: Trial
    data: Data
    feed: Feed
    # As `build_optimizers` returned them.
    optimizers: Any
    total_steps: int | None
    settings: Settings


def assemble(trial_class: type[Trial], asked: Spec, run: Run, strategy: type[Strategy] | None = None) -> Parts:
    strategy, device = strategy or strategy_for(asked, run), choose_device(run)
    process_group = strategy.group_type(run, device)
    with process_group.leader_first():
        settings = Settings(trial_class, asked, process_group)
    trial, data, spec = settings.trial, settings.data, settings.spec
    loading = Loading(
        settings.collate,
        run.seed,
        spec.batch_size or 1,
        bool(spec.shuffle),
        spec.loader_workers or 0,
        devices.pins_memory(device),
        process_group.rank,
        process_group.size,
        strategy.in_lockstep,
    )
    feed = open_feed(data.train, loading, spec.accumulate or 1)
    total_steps = spec.steps
    if spec.epochs and feed.batches_per_epoch:
        total_steps = steps_for(spec.epochs, feed.batches_per_epoch, run)
    strategy.require_suited(updates_itself=trial.overrides("update"), is_stream=is_stream(data.train))
    _require_possible(trial, asked, data, feed, total_steps)
    run.event("plan", total_steps=total_steps, steps_per_epoch=feed.batches_per_epoch, device=devices.name(device))

    seed_all(run.seed, device)
    trial.model = trial.build_model()
    model = whole_model(trial.model).to(device).train()
    if run.warm_start and not run.restored:
        trial.warm_start(trial.model, run.warm_start)
    optimizers = trial.build_optimizers(trial.model)
    settings.record_optimizer(_listed(optimizers))
    if spec.compile:
        trial.compile_model(trial.model)
    trial.strategy = strategy(model, _listed(optimizers), spec, process_group)
    trial.metrics = dict(trial.build_metrics().items())
    for metric in trial.metrics.values():
        if isinstance(metric, nn.Module):
            metric.to(device)
            for part in metric.modules():
                # The loop brings the ranks' samples together, so torchmetrics must not do so again.
                if hasattr(part, "sync_on_compute"):
                    vars(part).update(sync_on_compute=False, _to_sync=False)
    return Parts(trial, data, feed, optimizers, total_steps, settings)


def _listed(optimizers: Any) -> list[Optimizer]:
    if isinstance(optimizers, dict):
        optimizers = list(optimizers.values())
    listed = list(optimizers) if isinstance(optimizers, list | tuple) else [optimizers]
    if not listed or not all(isinstance(each, Optimizer) for each in listed):
        raise StokerError(
            f"build_optimizers should return an optimizer or a dict of them, but returned {optimizers!r:.60}. "
            "The learning-rate schedule comes from the spec."
        )
    return listed


def _require_possible(trial: Trial, asked: Spec, data: Data, feed: Feed, total_steps: int | None) -> None:
    spec = trial.spec
    if trial.overrides("update") and feed.accumulate > 1:
        raise StokerError("accumulate: has no effect, since this trial makes its own updates. Remove it.")
    if asked.best and not data.validation and not (asked.best.metric or "").startswith("train/"):
        raise StokerError("best: there is no validation data to judge by. Add some, or remove best.")
    if not is_stream(data.train):
        return
    if asked.loader_workers or asked.shuffle:
        raise StokerError("loader_workers and shuffle have no effect on an iterable dataset, which sets its own order.")
    if total_steps is None and spec.schedule and spec.schedule.needs_length:
        raise StokerError("schedule: needs the run's length, but the dataset has no __len__. Give steps, not epochs.")
    intervals = [parse_interval(text or "never") for text in (spec.validate_every, spec.checkpoint_every)]
    in_epochs = [each.amount for each in intervals if each and each.unit == "epochs"] + [spec.epochs or 1]
    if feed.size is None and not all(float(amount).is_integer() for amount in in_epochs):
        raise StokerError("A fraction of an epoch needs a dataset with __len__. Use whole epochs, or steps.")
