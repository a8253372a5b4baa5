"""The keys of a spec that only generation takes."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from stoker.spec.base import Section, Whole

# The metric that lists show for a run. Exact match says nothing where answers are free.
SCORE = "loss"
SHARES = ("exact_match",)


def _off_is_zero(value: Any) -> Any:
    return 0 if value is False or value == "none" else value


class RunKeys(Section):
    lora: Annotated[Whole, Field(ge=0, le=1024), BeforeValidator(_off_is_zero)] | None = None
    """For generation: the rank of the LoRA adapter. 0 trains all weights. Default: 16."""
    activation_checkpointing: bool | None = None
    """For generation: compute activations again going backward, to save memory. Default: when nothing else fits."""
