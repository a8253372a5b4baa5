"""Build a trial's parts in order, and settle every automatic choice once."""

import math
import os
import platform
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json, write_json
from stoker.runtime.run import Run
from stoker.spec.defaults import with_defaults
from stoker.spec.run import Spec
from stoker.spec.units import parse_interval
from stoker.training.data import Data, read_data
from stoker.training.ddp import DataParallel
from stoker.training.feeds import Feed, Loading, is_stream, open_feed
from stoker.training.seeds import seed_all
from stoker.training.strategy import Strategy
from stoker.training.team import Ranks, Team
from stoker.training.trial import Trial
from stoker.training.weights import whole_model
from stoker.training.zero import Zero


@dataclass(frozen=True)
class Parts:
    trial: Trial
    data: Data
    feed: Feed
    # As `build_optimizers` returned them.
    optimizers: Any
    total_steps: int | None


def join_team(run: Run, spec: Spec) -> tuple[Team, type[Strategy]]:
    device = choose_device(run)
    if spec.team and spec.team.strategy == "deepspeed":
        return Ranks(run, device), Zero
    return (Ranks(run, device), DataParallel) if run.ranks > 1 else (Team(run, device), Strategy)


def _settle(trial_class: type[Trial], asked: Spec, run: Run, device: torch.device) -> tuple[Trial, Data]:
    settings_file = run.attempt.run.settings_file
    is_settled = settings_file.exists()
    seed_all(run.seed, device)
    if asked.team and asked.team.settings:
        asked = Spec.parse(_merged(asked.team.settings, asked.dump()))
    trial = trial_class.create(Spec.parse(read_json(settings_file)) if is_settled else asked, run, device)
    if not is_settled:
        trial.spec = with_defaults(asked, trial.defaults(), {"loader_workers": _default_workers(device)})
        trial.params = {**(trial.spec.params or {}), **trial.params}
    _set_determinism(bool(trial.spec.deterministic))

    seed_all(run.seed, device)
    data = read_data(trial.build_data())
    if not is_settled:
        if data.validation:
            trial.spec = with_defaults(trial.spec, {"best": {"metric": f"{next(iter(data.validation))}loss"}})
        write_json(settings_file, trial.spec.dump())
    # A resume may change these two.
    trial.spec = trial.spec.model_copy(update={"resources": asked.resources, "parallel": asked.team})
    return trial, data


def _merged(configured: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """They were checked to agree wherever both speak."""
    optimizer = configured.get("optimizer", {}) | given.get("optimizer", {})
    return configured | given | ({"optimizer": optimizer} if optimizer else {})


def assemble(trial_class: type[Trial], asked: Spec, team: Team, strategy: type[Strategy]) -> Parts:
    run, device = team.run, team.device
    with team.leader_first():
        trial, data = _settle(trial_class, asked, run, device)
    spec = trial.spec
    run.event("settings", spec=spec.dump())
    loading = Loading(
        trial.collate if trial.overrides("collate") or "collate" in vars(trial) else None,
        run.seed,
        spec.batch_size or 1,
        bool(spec.shuffle),
        spec.loader_workers or 0,
        device.type == "cuda",
        team.rank,
        team.size,
        strategy.in_lockstep,
    )
    feed = open_feed(data.train, loading, spec.accumulate or 1)
    total_steps = spec.steps
    if spec.epochs and feed.batches_per_epoch:
        total_steps = max(1, math.ceil(spec.epochs * feed.batches_per_epoch - 1e-9))
    _require_possible(trial, asked, data, feed, total_steps)
    run.event("plan", total_steps=total_steps, steps_per_epoch=feed.batches_per_epoch, device=device_name(device))

    seed_all(run.seed, device)
    trial.model = trial.build_model()
    model = whole_model(trial.model).to(device).train()
    if run.warm_start and not run.restored:
        trial.warm_start(trial.model, run.warm_start)
    optimizers = trial.build_optimizers(trial.model)
    trial.strategy = strategy(model, _listed(optimizers), spec, team)
    trial.metrics = dict(trial.build_metrics().items())
    for metric in trial.metrics.values():
        if isinstance(metric, nn.Module):
            metric.to(device)
            for part in metric.modules():
                # Each rank's metric gets all samples, so torchmetrics must not add the ranks' states together.
                if hasattr(part, "sync_on_compute"):
                    vars(part).update(sync_on_compute=False, _to_sync=False)
    return Parts(trial, data, feed, optimizers, total_steps)


def choose_device(run: Run) -> torch.device:
    if torch.cuda.is_available():
        if run.ranks > 1:
            # Where one more rank keeps a centre, it shares a card with the last worker.
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        torch.cuda.init()
        return torch.device("cuda", torch.cuda.current_device())
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        run.notice(
            f"This run holds a GPU that PyTorch {torch.__version__} cannot use, so it trains on the CPU. "
            "Install a CUDA build of PyTorch that matches the driver."
        )
    return torch.device("cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"


def _default_workers(device: torch.device) -> int:
    # On the CPU, workers would take cores from the arithmetic.
    return min(8, torch.get_num_threads() - 1) if device.type == "cuda" else 0


def _set_determinism(deterministic: bool) -> None:
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.benchmark = False
        torch.use_deterministic_algorithms(True)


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
    if trial.overrides("update") and feed.loading.in_lockstep:
        raise StokerError("parallel.strategy: deepspeed makes the updates, so the trial cannot have its own. Use ddp.")
    if asked.best and not data.validation and not (asked.best.metric or "").startswith("train/"):
        raise StokerError("best: there is no validation data to judge by. Add some, or remove best.")
    if not is_stream(data.train):
        return
    if spec.parallel and spec.parallel.is_elastic:
        raise StokerError("parallel.strategy: easgd hands out batches by index, so the dataset needs __getitem__.")
    if asked.loader_workers or asked.shuffle:
        raise StokerError("loader_workers and shuffle have no effect on an iterable dataset, which sets its own order.")
    if total_steps is None and spec.schedule and spec.schedule.needs_length:
        raise StokerError("schedule: needs the run's length, but the dataset has no __len__. Give steps, not epochs.")
    intervals = [parse_interval(text or "never") for text in (spec.validate_every, spec.checkpoint_every)]
    in_epochs = [each.amount for each in intervals if each and each.unit == "epochs"] + [spec.epochs or 1]
    if feed.size is None and not all(float(amount).is_integer() for amount in in_epochs):
        raise StokerError("A fraction of an epoch needs a dataset with __len__. Use whole epochs, or steps.")
