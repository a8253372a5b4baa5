"""Random changes to training images."""

from typing import Annotated, Any, Literal

from pydantic import Field

from stoker.spec.base import Section, Whole


class AugmentSpec(Section):
    """Only what is named is applied, so an empty one is `augment: none`."""

    flip: Literal["horizontal", "vertical", "both"] | None = None
    """Mirror half of the images."""
    shift: Annotated[Whole, Field(ge=0)] | None = None
    """Move each image by up to this many pixels."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {} if value == "none" else value
