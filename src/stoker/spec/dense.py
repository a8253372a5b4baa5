"""The keys of a spec for the tasks whose labels are masks or boxes."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from stoker.spec.base import Number, Section


class DenseRunKeys(Section):
    scale: Annotated[Number, Field(ge=1 / 32, le=8)] | None = None
    """The share of their size at which the network sees images. Default: the least that keeps small objects."""


class DenseKeys(Section):
    ignore: list[str] | None = None
    """Classes, mask values or colours that are neither learnt nor scored. `none` keeps those that are by default."""
    unlabelled: Literal["background", "skip"] | None = None
    """What becomes of an image that has no labels. By default it is background for boxes, and skipped for masks."""
    drawn_on: Literal["upright", "stored"] | None = None
    """Which pixels of a photo with an EXIF rotation were labelled. By default the labels show it, or else upright."""

    @field_validator("ignore", mode="before")
    @classmethod
    def _as_texts(cls, value: Any) -> Any:
        values = [value] if isinstance(value, int | str) else value
        return [str(each) if isinstance(each, int) else each for each in values] if isinstance(values, list) else values
