"""A run's spec as the server holds it: what was asked for, with the choices that the worker has made since."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from stoker.spec.best import BestSpec
from stoker.spec.parallel import ParallelSpec
from stoker.spec.resources import ResourcesSpec
from stoker.spec.units import parse_seconds


class ResolvedSpec(BaseModel, frozen=True, defer_build=True, coerce_numbers_to_str=True):
    """The keys that the server acts on, named as in `Spec`. The rest are left out, so it is quick to read.

    It is no valid request: a run that began outside the queue, for one, names no command.
    """

    command: Any = None
    model: Any = None
    resources: Annotated[ResourcesSpec, BeforeValidator(lambda value: value or {})] = ResourcesSpec.model_construct()
    parallel: ParallelSpec | None = None
    best: BestSpec | None = None
    after: str | None = None
    share: Any = None
    # In seconds.
    time_limit: Annotated[float | None, BeforeValidator(parse_seconds)] = None
    max_restarts: int | None = None
    resume_args: Any = None
    checkpoints: Any = None
    stop_signal: Any = None
    batch_size: int | None = None
    loader_workers: int | None = None
    validate_every: str | None = None
    checkpoint_every: str | None = None
