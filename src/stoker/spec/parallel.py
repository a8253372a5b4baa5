"""How a run is spread over several processes."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field

from stoker.spec.base import Section, Whole


class ParallelSpec(Section):
    strategy: Literal["ddp"] | None = None
    """How the workers keep their weights together. Default: ddp."""
    workers: Annotated[Whole, Field(ge=1, le=256)] | None = None
    """Processes that train. Default: one for each GPU."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"strategy": value} if isinstance(value, str) else value

    def completed(self, workers: int) -> Self:
        return self.parse({"strategy": "ddp", "workers": workers, **self.dump()})

    @property
    def ranks(self) -> int:
        return self.workers or 1
