"""How a run is spread over several processes."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stoker.spec import deepspeed
from stoker.spec.base import Count, KeyProblem, Positive, Section, Whole

ONLY_FOR = {"sync_every": "easgd", "alpha": "easgd", "config": "deepspeed"}


class ParallelSpec(Section):
    strategy: Literal["ddp", "easgd", "deepspeed"] | None = None
    """How the workers keep their weights together. Default: ddp."""
    workers: Annotated[Whole, Field(ge=1, le=256)] | None = None
    """Processes that train. Default: one for each GPU."""
    sync_every: Count | None = None
    """For easgd: a worker's steps between two exchanges with the centre. Default: 10."""
    alpha: Annotated[Positive, Field(le=1)] | None = None
    """For easgd: how far a worker and the centre move toward each other in an exchange. Default: 0.9 / workers."""
    config: dict[str, Any] | None = None
    """For deepspeed: its config, written out or as the path of a JSON file. Default: ZeRO stage 2."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"strategy": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_have_effect(self) -> Self:
        for key, strategy in ONLY_FOR.items():
            if getattr(self, key) is not None and self.strategy != strategy:
                raise KeyProblem(key, f"has an effect only when parallel.strategy is {strategy}")
        deepspeed.check(self.config or {})
        return self

    def completed(self, workers: int) -> Self:
        workers = self.workers or workers
        elastic = {"sync_every": 10, "alpha": 0.9 / workers} if self.is_elastic else {}
        return self.parse({"strategy": "ddp", "workers": workers, **elastic, **self.dump()})

    @property
    def settings(self) -> dict[str, Any]:
        """Keys of the spec that `config` stands for."""
        return deepspeed.as_settings(self.config or {}, self.workers or 1)

    @property
    def is_elastic(self) -> bool:
        return self.strategy == "easgd"

    @property
    def ranks(self) -> int:
        """Elastic averaging has one more, which keeps the centre."""
        return (self.workers or 1) + self.is_elastic
