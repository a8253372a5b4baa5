"""Fill in what a spec leaves open: first from what the trial suggests, then from Stoker's own defaults."""

from collections.abc import Mapping
from typing import Any

from stoker.runtime.params import merged
from stoker.spec.optimizer import OptimizerSpec
from stoker.spec.run import Spec
from stoker.spec.schedule import ScheduleSpec

LOOP_DEFAULTS: dict[str, Any] = {
    "epochs": 10,
    "batch_size": 64,
    "accumulate": 1,
    "shuffle": True,
    "deterministic": False,
    "precision": "float32",
    "loader_workers": 0,
    "validate_every": "1 epoch",
    "checkpoint_every": "5 minutes",
}
# With fewer, a GPU mostly waits for the others, and batch statistics are noise.
_LEAST_SAMPLES_A_GPU = 32
# Set to 0, it keeps a data run from replaying its steps as CUDA graphs.
GRAPHS_VARIABLE = "STOKER_CUDA_GRAPHS"
DATA_RUN_SCHEDULE = {"name": "cosine", "warmup": 5}
# By the dataset's family.
DATA_RUN_SCHEDULES = {
    "vision": DATA_RUN_SCHEDULE,
    "dense": DATA_RUN_SCHEDULE,
    "text": {"name": "linear", "warmup": 10},
    "generation": {"name": "linear", "warmup": 5},
}
# Defaults that a data run replaces by choices of its own, once it has seen the images and the device.
DATA_RUN_CHOOSES = (
    *("epochs", "batch_size", "accumulate", "precision", "loader_workers", "validate_every"),
    *("optimizer.lr", "optimizer.weight_decay"),
)
# A suggested section is dropped when the user names another one: AdamW's rate would not suit SGD.
_NAMED_BY = {"optimizer": "name", "schedule": "name", "model": "name", "best": "metric"}


def precision_for(capability: tuple[int, int]) -> str:
    """A data run's default on a GPU of this compute capability: the narrowest type that it has tensor cores for."""
    return "bfloat16" if capability >= (8, 0) else "float16" if capability >= (7, 0) else "float32"


def batch_size_for(usual: int, spec: Spec) -> int:
    """A default batch is shared among the GPUs, so it grows where they would each get too few samples."""
    gpus = spec.resources.gpu_count if spec.resources else 0
    return usual if spec.parallelism and spec.parallelism.is_elastic else max(usual, gpus * _LEAST_SAMPLES_A_GPU)


def with_defaults(spec: Spec, *suggestions: Mapping[str, Any]) -> Spec:
    """Earlier suggestions win over later ones, and the spec wins over all."""
    values = spec.dump()
    for suggestion in (*suggestions, LOOP_DEFAULTS):
        for key, value in suggestion.items():
            if key in ("epochs", "steps") and values.keys() & {"epochs", "steps"}:
                continue
            if section := Spec.section(key):
                value = section.expand(value)
            given = values.setdefault(key, value)
            if name := _NAMED_BY.get(key):
                if given.get(name) in (None, value.get(name)):
                    values[key] = {**value, **given}
            elif key == "params":
                values[key] = merged(value, given)
    # Whether min_lr has an effect is known only now, and as part of a spec its error has the whole key.
    Spec.parse(values | {"schedule": {"name": "fixed", **values.get("schedule", {})}})
    values["optimizer"] = OptimizerSpec.parse(values.get("optimizer", {})).completed().dump()
    values["schedule"] = ScheduleSpec.parse(values.get("schedule", {})).completed().dump()
    return Spec.parse(values)
