"""The hardware that a run asks for."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from stoker.spec.base import Count, KeyProblem, Section, Whole
from stoker.spec.units import SizeText


def _count_or_gpus(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("GPU-", "MIG-")):
        return [value]
    gpus = value if isinstance(value, list) else [value]
    named = isinstance(value, list)
    if not gpus or not all((type(gpu) is int and gpu >= 0) or (named and isinstance(gpu, str)) for gpu in gpus):
        raise ValueError(
            f"expected a count such as 2, or a list of indices or UUIDs such as [0,1], but found {value!r}"
        )
    if len(set(gpus)) < len(gpus):
        raise ValueError(f"a GPU is named twice in {value}")
    return value


class ResourcesSpec(Section):
    gpus: Annotated[int | list[int | str], BeforeValidator(_count_or_gpus)] | None = None
    """A count, or a list of indices or UUIDs. Default: one, where there are any."""
    gpu_memory: SizeText | None = None
    """Share a GPU with other runs, taking this much of it."""
    cpus: Count | None = None
    """CPU slots. Thread counts are set to match."""
    memory: SizeText | None = None
    """RAM to set aside on each machine. A run that holds more is ended. Default: no limit."""
    machine: str | None = None
    """The name of the machine to run on. Default: any."""
    machines: Annotated[Whole, Field(ge=1, le=256)] | None = None
    """Span this many machines, and take the GPUs and CPU slots on each. Default: 1."""

    @property
    def gpu_count(self) -> int:
        """Over all machines."""
        return (len(self.gpus) if isinstance(self.gpus, list) else self.gpus or 0) * (self.machines or 1)

    @model_validator(mode="after")
    def _memory_needs_a_gpu(self) -> Self:
        if self.gpu_memory and self.gpus == 0:
            raise KeyProblem("gpu_memory", "has no effect with resources.gpus: 0. Remove one of them")
        return self

    @model_validator(mode="after")
    def _names_allow_a_span(self) -> Self:
        names_gpus = isinstance(self.gpus, list) and any(isinstance(gpu, str) for gpu in self.gpus)
        if (self.machines or 1) > 1 and (self.machine or names_gpus):
            raise KeyProblem("machines", "a named machine or a GPU's UUID ties the run to one machine. Remove one")
        return self
