"""Makes a trial, settles every automatic choice once, and records those that were used."""

import copy
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.optim import Optimizer

from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json, write_json
from stoker.runtime.params import merged
from stoker.runtime.provenance import Lineage
from stoker.spec.changes import with_choices
from stoker.spec.defaults import LOOP_DEFAULTS, batch_size_for, precision_for, with_defaults
from stoker.spec.optimizer import OptimizerSpec
from stoker.spec.run import Spec
from stoker.training import devices
from stoker.training.data import read_data
from stoker.training.loader_workers import choose_workers
from stoker.training.process_group import ProcessGroup
from stoker.training.seeds import seed_all
from stoker.training.trial import Trial
from stoker.training.usage import optimizer_as_used, watched


class Settings:
    def __init__(self, trial_class: type[Trial], asked: Spec, process_group: ProcessGroup) -> None:
        self._run = run = process_group.run
        self.asked, self._updates_itself = asked, trial_class.update is not Trial.update
        # The keys that the trial has read, of the spec and of its optimizer.
        self._read: set[str] = set()
        file, device = run.attempt.run.settings_file, process_group.device
        lineage = Lineage.read(run.attempt.run)
        seed_all(run.seed, device)
        if asked.parallelism and asked.parallelism.settings:
            asked = Spec.parse(_merged(asked.parallelism.settings, asked.dump()))
        if lineage and lineage.choices and not file.exists():
            keeps_workers = not lineage.has_changed("loader_workers")
            write_json(file, with_choices(asked, lineage.choices, keeps_workers=keeps_workers).dump())
        is_settled = file.exists()
        spec = Spec.parse(read_json(file)) if is_settled else asked
        # Making a trial may already compute something that a choice depends on.
        _set_determinism(bool(spec.deterministic))
        self.trial = trial = trial_class.create(self._watched(spec), process_group)
        workers = asked.loader_workers
        if not is_settled:
            suggested = trial.defaults()
            workers = suggested.get("loader_workers") if workers is None else workers
            batch_size = batch_size_for(LOOP_DEFAULTS["batch_size"], asked)
            spec = with_defaults(asked, suggested, {"batch_size": batch_size})
            trial.params = run.watched(merged(copy.deepcopy(spec.params or {}), _changed(trial.params, asked.params)))
            trial.spec = self._watched(spec)
        _set_determinism(bool(spec.deterministic))

        seed_all(run.seed, device)
        self.data = data = read_data(trial.build_data())
        if not is_settled:
            best = {"best": {"metric": f"{next(iter(data.validation))}loss"}} if data.validation else {}
            workers = choose_workers(workers, data, self.collate, device)
            spec = with_defaults(spec.model_copy(update={"loader_workers": workers}), best)
            write_json(file, spec.dump())
        # A resume may change these two.
        self.spec = spec.model_copy(update={"resources": asked.resources, "parallel": asked.parallelism})
        trial.spec = self._watched(self.spec)
        run.event("settings", spec={key: value for key, value in self.spec.dump().items() if key != "optimizer"})
        _note_emulation(self.spec, process_group)

    @property
    def collate(self) -> Callable[[Any], Any] | None:
        """None for PyTorch's default."""
        return self.trial.collate if self.trial.overrides("collate") or "collate" in vars(self.trial) else None

    def record_optimizer(self, optimizers: Sequence[Optimizer]) -> None:
        """A setting that the trial's own optimizer ignores stops a new run, and is marked in one that has trained."""
        assert self.spec.optimizer
        asked = self.asked.optimizer or OptimizerSpec()
        used = optimizer_as_used(self.spec.optimizer, asked, self._read, optimizers)
        ignored = [f"optimizer.{key}" for key in asked.dump() if key not in used]
        why = f"{type(self.trial).__name__}.build_optimizers chooses its own"
        if ignored and not self._run.restored:
            raise StokerError(
                f"{', '.join(ignored)}: would have no effect, since {why}. There, leave it to "
                f"self.make_optimizer(parameters), or read self.spec.{ignored[0]}. Or remove the key."
            )
        self._run.mark_unused(ignored, why)
        if used and not ignored:
            # A setting such as momentum is only valid beside a name that takes it.
            named = {} if used.keys() <= {"lr", "weight_decay"} else {"name": self.spec.optimizer.name}
            self._run.event("settings", spec=self.spec.dump() | {"optimizer": named | used})

    def mark_unused(self, *, has_updated: bool) -> None:
        """At the run's end. Only then is it known that the trial will not come to them."""
        self._run.mark_unused(self._run.unread_params())
        is_used = self.trial.strategy.has_stepped or "clip_grad_norm" in self._read
        if self.asked.clip_grad_norm and has_updated and not is_used:
            self._run.mark_unused(["clip_grad_norm"], "the trial's update does not call self.optimize")

    def _watched(self, spec: Spec) -> Spec:
        """What a trial reads of it is noted."""
        params = spec.params and self._run.watched(copy.deepcopy(spec.params))
        optimizer = spec.optimizer and watched(spec.optimizer, self._read)
        spec = spec.model_copy(update={"params": params, "optimizer": optimizer})
        return watched(spec, self._read) if self._updates_itself and spec.clip_grad_norm else spec


def _changed(params: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
    """By the trial's `__init__`. They are compared in a way that does not count as reading them."""
    return {key: value for key, value in dict.items(params) if (key, value) not in (before or {}).items()}


def _merged(configured: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """They were checked to agree wherever both speak."""
    optimizer = configured.get("optimizer", {}) | given.get("optimizer", {})
    return configured | given | ({"optimizer": optimizer} if optimizer else {})


def _set_determinism(deterministic: bool) -> None:
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.benchmark = False
        torch.use_deterministic_algorithms(True)


def _note_emulation(spec: Spec, process_group: ProcessGroup) -> None:
    if (
        spec.precision == "bfloat16"
        and process_group.capability
        and (native := precision_for(process_group.capability)) != "bfloat16"
    ):
        gpu = (
            devices.name(process_group.device)
            if devices.capability(process_group.device) == process_group.capability
            else "One of the GPUs"
        )
        process_group.run.notice(
            f"{gpu} only emulates bfloat16, which is slow. "
            f"Choose newer GPUs with resources.gpus, or start a new run with precision={native}."
        )
