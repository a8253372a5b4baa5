"""From `budget` to a number of steps. It is worked out from the kind of device and never timed, so that the same spec
trains the same model on a busy machine as on an idle one."""

from typing import Any

import torch

from stoker.spec.run import Spec
from stoker.spec.units import parse_seconds
from stoker.training import devices

# Multiplications a second that a network keeps up: on one core and on a GPU, in 16 bits and in 32.
_SPEEDS = {(False, True): 115e9, (False, False): 40e9, (True, True): 25e12, (True, False): 4e12}
# What a layer costs however small it is, on a CPU and on a GPU.
_SECONDS_A_LAYER = {False: 400e-6, True: 150e-6}
# The rest goes to loading, validation and checkpoints.
_SHARE_OF_STEPS = 0.85
# Beyond this many times the usual length, a model only learns its examples by heart.
_MOST_STRETCH = 20
_VALIDATIONS = 5


def seconds_of(spec: Spec) -> float | None:
    """The spec's budget, if it has one."""
    return parse_seconds(spec.budget)


def forward_seconds(multiplications: float, device: torch.device, precision: str) -> float:
    """Roughly how long a rank takes over this many."""
    on_gpu = devices.is_accelerator(device)
    cores = 1 if on_gpu else torch.get_num_threads() ** 0.8
    return float(multiplications / _SPEEDS[on_gpu, precision != "float32"] / cores)


def step_seconds(spec: Spec, multiplications: float, layers: int, device: torch.device, precision: str) -> float:
    """Roughly how long an update takes. `multiplications` are those of the whole batch's forward pass."""
    workers = (spec.parallelism and not spec.parallelism.is_elastic and spec.parallelism.workers) or 1
    on_gpu = devices.is_accelerator(device)
    # The backward pass costs twice the forward one. A GPU computes while the host launches.
    costs = 3 * forward_seconds(multiplications / workers, device, precision), layers * _SECONDS_A_LAYER[on_gpu]
    return max(costs) if on_gpu else sum(costs)


def steps_within(seconds: float, a_step: float, most: float) -> int:
    return max(1, int(min(seconds * _SHARE_OF_STEPS / a_step, most)))


def within_budget(
    spec: Spec, defaults: dict[str, Any], a_step: float, usual_steps: int, spent: float = 0
) -> dict[str, Any]:
    """Give a trial's defaults the length that the spec's budget pays for. Without one, they stay as they are.

    Args:
        spec: The run's.
        defaults: With `epochs` or `steps`.
        a_step: The seconds that an update takes.
        usual_steps: The length that the run would have without a budget.
        spent: The seconds that go to other work before the first step.
    """
    if not (seconds := seconds_of(spec)) or spec.steps or spec.epochs:
        return defaults
    steps = steps_within(max(seconds - spent, seconds / 10), a_step, _MOST_STRETCH * usual_steps)
    others = {key: value for key, value in defaults.items() if key != "epochs"}
    return others | {"steps": steps, "validate_every": f"{-(-steps // _VALIDATIONS)} steps"}
