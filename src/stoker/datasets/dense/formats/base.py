"""What a format's reader is given, and what it gives."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import BinaryIO, Protocol, TextIO

from stoker.datasets.dense.shapes import Annotation
from stoker.datasets.sources.sheets import Sheet
from stoker.runtime.errors import StokerError

_HEAD = 1 << 16
# It is in no format, and not empty either.
_UNREADABLE = "?"


@dataclass
class LabelFile:
    path: str
    open: Callable[[], BinaryIO]
    encoding: str | None = None
    """The one that the user named."""
    group: str | None = None
    """The spec's."""
    names: dict[int, str] = field(default_factory=dict)
    """What the dataset's class numbers stand for."""
    has_keypoints: bool = False

    @cached_property
    def head(self) -> str:
        """Its beginning, of which only the ASCII can be relied on."""
        try:
            with self.open() as file:
                head = file.read(_HEAD).replace(b"\0", b"").decode("ascii", "ignore")
            return re.sub(r"\r\n?", "\n", head)
        except (OSError, StokerError):
            return _UNREADABLE

    @cached_property
    def sheet(self) -> Sheet:
        return Sheet(self.path, self.encoding, opener=self.open, headings=("filename", "xmin", "class", "label"))

    def stream(self) -> TextIO:
        encoding = self.sheet.encoding
        return io.TextIOWrapper(self.open(), "utf-8-sig" if encoding == "utf-8" else encoding, "replace")

    def text(self) -> str:
        with self.stream() as stream:
            return stream.read().strip()


class Format(Protocol):
    """A module."""

    @property
    def NAME(self) -> str: ...

    @property
    def SUFFIXES(self) -> tuple[str, ...]: ...

    @property
    def PER_IMAGE(self) -> bool:
        """Whether each image has a file of its own, which is named after it."""

    @property
    def LISTS_IMAGES(self) -> bool:
        """Whether a file lists the images that show no object too."""

    def matches(self, file: LabelFile) -> bool:
        """From a glance."""

    def read(self, file: LabelFile, classes: set[str]) -> Iterator[Annotation]:
        """`classes` gains those that the file declares. A damaged file raises one of `MALFORMED`, or a SyntaxError."""
