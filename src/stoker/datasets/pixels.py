"""From a file to pixels."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from stoker.runtime.errors import StokerError


class UnreadableImage(StokerError):
    """The file gives no picture. The message is a short reason."""


@dataclass(frozen=True)
class Preparation:
    size: int
    channels: int
    resize: str = "crop"

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(**stored)

    def prepare(self, file: Path | BinaryIO) -> NDArray[np.uint8]:
        try:
            with Image.open(file) as opened:
                image = ImageOps.exif_transpose(opened).convert("L" if self.channels == 1 else "RGB")
        except Exception as error:
            raise UnreadableImage(str(error)) from None
        return np.array(ImageOps.fit(image, (self.size, self.size))).reshape(self.size, self.size, self.channels)
