"""Which images a `data` run learns from, and how they are imported."""

import re
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from stoker.runtime.folds import Fold
from stoker.spec.base import Count, KeyProblem, Number, Section, Whole
from stoker.spec.task_keys import with_task_keys
from stoker.tasks.registry import TASKS

DEFAULT_SHARE = 0.1

Share = Annotated[Number, Field(ge=0, lt=1)]
Text = Annotated[str, Field(min_length=1)]
Resize = Literal["crop", "squash", "pad", "half-crop"]
if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[TASKS]


class DataSpec(Section):
    PATH_KEYS: ClassVar[tuple[str, ...]] = ("path", "labels", "root", "val_list", "test_list")

    path: Text
    """A folder of class folders, a zip or tar archive, a table, an S3 prefix, or an imported dataset's name."""
    task: TaskName | None = None
    """What is to be learnt. By default it is recognised from the labels."""
    size: Annotated[Whole, Field(ge=4, le=2048)] | None = None
    """The side, in pixels, at which images are stored. By default the images' median side, up to 224."""
    resize: Resize | None = None
    """How an image is made square. By default all of it is kept: snapshots are squashed, and others padded."""
    val: Share | None = None
    """The share of images set aside for validation."""
    test: Share | None = None
    """The share of images set aside for the final test."""
    folds: Annotated[Whole, Field(ge=2, le=100)] | None = None
    """Cross-validate: this many runs as one sweep, which tests on every input once and gives the mean and spread."""
    fold: Count | None = None
    """Run only this one of the folds, counted from 1."""
    seed: Annotated[Whole, Field(ge=0)] | None = None
    """Another seed draws other splits."""
    group: Text | None = None
    """Keeps a patient's or a site's images in one split: a regular expression on the path, a column, or none."""
    page: Count | None = None
    """The page to take from a multi-page TIFF or DICOM file, counted from 1."""
    channel: list[Count] | None = None
    """One channel to take as grey, or three to take as red, green and blue, counted from 1."""
    intensity: list[Number] | None = None
    """The values of 16-bit and floating-point images that become black and white. By default they are measured."""
    labels: Text | None = None
    """A folder's table of labels, or a file that names a list's classes. By default both are looked for."""
    text_column: Text | Annotated[list[Text], Field(min_length=1, max_length=2)] | None = None
    """The column of a table that holds the texts, or two for pairs. By default they are recognised."""
    label_column: Text | Annotated[list[Text], Field(min_length=1)] | None = None
    """The column of a CSV manifest that holds the labels, or a list of columns."""
    encoding: Text | None = None
    """The encoding of a table, or of the names in a zip, that is not UTF-8, such as gbk. By default it is guessed."""
    root: Text | None = None
    """The folder at which a list's paths start. The default is the list's own."""
    val_list: Text | None = None
    """A second list file, which holds the validation images."""
    test_list: Text | None = None
    """A further list file, which holds the test images."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @property
    def is_source(self) -> bool:
        """Whether it names files, and not a dataset that is imported already."""
        return self.path.startswith(("/", "s3://"))

    @property
    def held_out(self) -> Fold | None:
        return Fold(self.fold, self.folds) if self.fold and self.folds else None

    @field_validator("channel", mode="before")
    @classmethod
    def _one_channel(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.val or 0) + (self.test or 0) >= 1:
            raise KeyProblem("test", f"val ({self.val}) and test ({self.test}) leave nothing to train on. Lower one.")
        if self.fold and self.fold > (self.folds or 0):
            raise KeyProblem("fold", f"needs data.folds of {max(2, self.fold)} or more")
        if self.folds and self.test:
            raise KeyProblem("test", "has no effect with folds, each of which is the test split in turn. Remove it")
        if self.channel is not None and len(self.channel) not in (1, 3):
            raise KeyProblem("channel", f"expected one channel or three, such as [3,2,1], but found {self.channel}")
        if self.intensity is not None and not (len(self.intensity) == 2 and self.intensity[0] < self.intensity[1]):
            raise KeyProblem("intensity", f"expected [black,white], such as [0,4095], but found {self.intensity}")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise KeyProblem("encoding", f"expected one such as cp1252 or gbk, but found {self.encoding!r}") from None
        try:
            re.compile(self.group or "")
        except re.error as error:
            raise KeyProblem("group", f"{self.group!r} is not a regular expression: {error}") from None
        return self


DataSpec = with_task_keys(DataSpec, "DataKeys")  # type: ignore[misc]
