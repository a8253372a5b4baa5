"""In a fork of a command: loading the parent's optimizer would silently undo a new learning rate or weight decay."""

import math
import os
import sys
from contextlib import suppress
from functools import wraps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The numbers that the fork was given. It is set while the run has only its parent's checkpoint.
FORK = "STOKER_FORK"
_RATES = ("initial_lr", "max_lr", "min_lr")


def start() -> "dict[str, Any]":
    return {"torch.optim": _load_and_watch, "keras.src.optimizers.base_optimizer": _load_and_watch_keras}


def _load_and_watch(load: "Any", optim: "Any") -> None:
    load(optim)
    with suppress(Exception):
        optim.Optimizer.load_state_dict = keeping_settings(optim.Optimizer.load_state_dict)
        for kind in vars(optim.lr_scheduler).values():
            if isinstance(kind, type) and kind is not optim.Optimizer and "load_state_dict" in vars(kind):
                kind.load_state_dict = keeping_base_rates(kind.load_state_dict)  # type: ignore[attr-defined]


def _load_and_watch_keras(load: "Any", module: "Any") -> None:
    load(module)
    with suppress(Exception):
        module.BaseOptimizer.load_own_variables = keeping_rate(module.BaseOptimizer.load_own_variables)


def keeping_rate(load: "Any") -> "Any":
    """A Keras optimizer's `load_own_variables`. A fixed rate is one of those variables, in 32 bits."""

    @wraps(load)
    def load_own_variables(self: "Any", store: "Any") -> None:
        is_fixed = any(each is getattr(self, "_learning_rate", None) for each in self.variables)
        built = float(self.learning_rate.numpy()) if is_fixed else math.nan
        load(self, store)
        is_given = any(math.isclose(built, float(each), rel_tol=1e-6) for each in os.environ[FORK].split())
        saved = float(self.learning_rate.numpy()) if is_given else built
        if saved != built:
            self.learning_rate = built
            print(f"stoker: the optimizer goes on with learning_rate {built:g} in place of {saved:g}.", file=sys.stderr)

    return load_own_variables


def keeping_settings(load: "Any") -> "Any":
    """An optimizer's `load_state_dict`, after which it has the saved moments and the fork's settings."""

    @wraps(load)
    def load_state_dict(self: "Any", *args: "Any", **options: "Any") -> "Any":
        built = [dict(group) for group in self.param_groups]
        result, told = load(self, *args, **options), set()
        with suppress(Exception):
            for group in self.param_groups:
                changes = _changes(built.pop(0), group)
                told |= {f"{key} {changes[key]} in place of {group[key]}" for key in changes.keys() - _RATES}
                group.update(changes)
            if told:
                print(f"stoker: the optimizer goes on with {', '.join(sorted(told))}.", file=sys.stderr)
        return result

    return load_state_dict


def _changes(built: "dict[str, Any]", saved: "dict[str, Any]") -> "dict[str, Any]":
    """A saved value may differ only because the script has moved it since, as in a decay by hand. That one stays."""
    given = set(map(float, os.environ[FORK].split()))

    def is_given(value: "Any") -> bool:
        return any(map(is_given, value)) if type(value) is tuple else type(value) in (int, float) and value in given

    changes = {key: value for key, value in built.items() if is_given(value) and saved.get(key, value) != value}
    rate = built.get("initial_lr", built["lr"])
    if "initial_lr" in saved:
        # A schedule has moved the rate, which goes on from the same place in it.
        changes.pop("lr", None)
        if ("initial_lr" in built or is_given(rate)) and rate != saved["initial_lr"]:
            changes.update({key: built[key] for key in _RATES if key in built}, initial_lr=rate)
            changes["lr"] = _scaled(saved["lr"], saved["initial_lr"], rate)
    return changes


def keeping_base_rates(load: "Any") -> "Any":
    """The same for a scheduler, which has its own copy of the rates."""

    @wraps(load)
    def load_state_dict(self: "Any", *args: "Any", **options: "Any") -> "Any":
        built = getattr(self, "base_lrs", None)
        result = load(self, *args, **options)
        with suppress(Exception):
            if built and built != self.base_lrs:
                self._last_lr, self.base_lrs = list(map(_scaled, self._last_lr, self.base_lrs, built)), built
        return result

    return load_state_dict


def _scaled(rate: float, old: float, new: float) -> float:
    return new * (rate / old) if old else new
