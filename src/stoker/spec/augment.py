"""Random changes to training images."""

from typing import Annotated, Any, Literal

from pydantic import Field

from stoker.spec.base import Number, Section, Whole

Strength = Annotated[Number, Field(ge=0, le=1)]


class AugmentSpec(Section):
    """Only what is named is applied, so an empty one is `augment: none`."""

    flip: Literal["horizontal", "vertical", "both"] | None = None
    """Mirror half of the images."""
    turns: bool | None = None
    """Turn each image by 0, 90, 180 or 270 degrees."""
    rotate: Annotated[Number, Field(ge=0, le=180)] | None = None
    """Rotate each image by up to this many degrees, either way."""
    shift: Annotated[Whole, Field(ge=0, le=2048)] | None = None
    """Move each image by up to this many pixels."""
    crop: Annotated[Number, Field(gt=0, le=1)] | None = None
    """Enlarge a random part of each image, which holds at least this share of its area."""
    shrink: Annotated[Number, Field(ge=0, lt=1)] | None = None
    """Shrink each image by up to this share of its side and put it at a random place, so that all of it stays."""
    color: Strength | None = None
    """Change brightness, contrast and saturation by up to this share."""
    noise: Strength | None = None
    """Add Gaussian noise with this standard deviation, where white is 1."""
    mixup: Annotated[Number, Field(ge=0, le=100)] | None = None
    """Blend pairs of images and their labels, by a share drawn from Beta(mixup, mixup)."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: None if each == "none" else each for key, each in value.items()}
        return {} if value == "none" else value

    @property
    def changes_images(self) -> bool:
        return any(self.dump().values())
