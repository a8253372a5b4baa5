"""Which images a `data` run learns from, and how they are imported."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from stoker.spec.base import Number, Section, Whole

Share = Annotated[Number, Field(ge=0, lt=1)]


class DataSpec(Section):
    PATH_KEYS: ClassVar[tuple[str, ...]] = ("path",)

    path: str = Field(min_length=1)
    """A folder of class folders, or the name of an imported dataset."""
    size: Annotated[Whole, Field(ge=4, le=2048)] | None = None
    """The side, in pixels, at which images are stored."""
    resize: Literal["crop"] | None = None
    """How an image is made square."""
    val: Share | None = None
    """The share of images set aside for validation."""
    test: Share | None = None
    """The share of images set aside for the final test."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value
