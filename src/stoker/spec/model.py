"""Which network a run trains, and the weights that it starts from."""

from typing import Any

from stoker.spec.base import Section

RUN_PREFIX = "run:"


class ModelSpec(Section):
    name: str | None = None
    """auto, lenet, a timm name, or run:ID for the network and weights of an earlier run."""
    weights: str | None = None
    """pretrained, none, or run:ID."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def warm_start(self) -> str | None:
        """The run that the weights come from, as `ID`, `ID@last` or `ID@STEP`."""
        for value in (self.weights, self.name):
            if isinstance(value, str) and value.startswith(RUN_PREFIX):
                return value.removeprefix(RUN_PREFIX)
        return None
