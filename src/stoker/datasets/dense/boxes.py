"""An image's boxes, and the values that stand for no class."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

# A mask's value where the class is unknown. Such pixels count in neither the loss nor the scores.
IGNORE = 255
# A box's flag. Any but the first marks a region in which a detection is neither right nor wrong.
PLAIN, CROWD, DIFFICULT, DONT_CARE = range(4)
# The class of a DONT_CARE box.
NO_CLASS = -1
STORED_BOX = np.dtype([("corners", "<f4", 4), ("class", "<i4"), ("flag", "u1")])


class Boxes(NamedTuple):
    corners: NDArray[np.float32]
    """[boxes, 4]: left, top, right and bottom, from the image's top left corner."""
    classes: NDArray[np.int64]
    flags: NDArray[np.uint8]

    @classmethod
    def parse(cls, stored: NDArray[np.void]) -> Self:
        return cls(stored["corners"].copy(), stored["class"].astype(np.int64), stored["flag"].copy())

    def scaled(self, across: float, down: float) -> Self:
        return self._replace(corners=self.corners * np.array([across, down] * 2, np.float32))
