"""The half of a dense model that belongs to its task: what a map of outputs means, and how it is learnt and judged."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.api.models import OutputView
from stoker.datasets.dense.framing import Tile
from stoker.datasets.dense.packed import DenseDataset, DenseSplit, Window
from stoker.datasets.labels import Target
from stoker.tasks.registry import part

Shape = tuple[int, int]


class Overlay(NamedTuple):
    """The arguments of `overlays.draw` that show some labels."""

    mask: Any = None
    boxes: Any = None
    scores: Any = None


class Warps(NamedTuple):
    """For each window of a batch, a 2x2 matrix about its centre. The sides of a window and of a crop are at ±1."""

    to_window: Tensor
    to_crop: Tensor

    def grid(self, cells: int) -> Tensor:
        """What `affine_grid` gives for a crop of this side, in a fraction of its time."""
        centres = (2 * torch.arange(cells, device=self.to_window.device) + 1) / cells - 1
        across, down = self.to_window[:, None, None].unbind(-1)
        return across * centres.view(1, 1, -1, 1) + down * centres.view(1, -1, 1, 1)


class DenseHead(ABC):
    """A network gives it `[images, outputs, rows, columns]`. What it makes of a whole image is called a *finding*.

    Attributes:
        threshold: The score from which a found object counts. None for a task that has no scores.
    """

    # Of the built-in network: the pixels of one cell of its outputs, and the convolutions before its last layer.
    stride: ClassVar[int]
    depth: ClassVar[int]
    # The side in pixels at which that network still learns a small object well.
    least_side: ClassVar[int]
    # The names of what `finish` gives, and a sentence on them.
    gives: ClassVar[tuple[str, ...]]
    about_outputs: ClassVar[str]
    # The keys of `figures`, with the headline first.
    figure_names: ClassVar[tuple[str, ...]]
    threshold: float | None = None

    @staticmethod
    def of(target: Target) -> "DenseHead":
        head: DenseHead = part(target.task, "head").Head(target)
        return head

    def __init__(self, target: Target) -> None:
        self.target, self.names = target, target.names

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number for each cell."""

    def initialize(self, layer: nn.Conv2d) -> None:  # noqa: B027
        """May give a new last layer better first weights."""

    def small_objects(self, dataset: DenseDataset) -> tuple[float, float]:
        """Their side in pixels, and as a share of their image's longer side."""
        return dataset.objects["sides"][0], dataset.objects["shares"][0]

    @abstractmethod
    def anchors(self, split: DenseSplit, index: int) -> list[NDArray[Any]]:
        """For each class in an image, some places (y, x) at which it is."""

    @abstractmethod
    def labels_in(self, split: DenseSplit, index: int, window: Window, level: int) -> NDArray[Any]:
        """Those of a square window, which may reach beyond the image."""

    @abstractmethod
    def stack(self, labels: Sequence[NDArray[Any]]) -> Tensor:
        """A batch of windows' labels. It should take few different shapes, since each needs its own CUDA graph."""

    @abstractmethod
    def move(self, labels: Tensor, warps: Warps, size: int, cells: int) -> Tensor:
        """From windows' labels to those of crops with `size` pixels and `cells` outputs on a side."""

    @abstractmethod
    def regions(self, labels: Tensor, size: int, cells: int) -> Tensor:
        """From what `move` gave to `[crops, classes, cells, cells]`: true where a class is."""

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor, size: int) -> Tensor: ...

    @abstractmethod
    def finish(self, outputs: Tensor, tile: Shape) -> tuple[Tensor, ...]:
        """From outputs to what an export gives."""

    @abstractmethod
    def assemble(self, tiles: Iterable[tuple[Tile, Tensor]], scaled: Shape, shape: Shape) -> Any:
        """From each tile's outputs to the finding for an image, in the pixels of `shape`."""

    @abstractmethod
    def labelled_shape(self, split: DenseSplit, index: int) -> Shape:
        """That in whose pixels an image is scored."""

    @abstractmethod
    def compare(self, finding: Any, split: DenseSplit, index: int) -> Any:
        """The few numbers that the figures need of one image."""

    def choose_threshold(self, comparisons: Sequence[Any]) -> None:  # noqa: B027
        """May set `threshold` from the validation split."""

    @abstractmethod
    def figures(self, comparisons: Sequence[Any]) -> dict[str, float]: ...

    @abstractmethod
    def report(self, comparisons: Sequence[Any]) -> dict[str, Any]:
        """The task's keys of an evaluation, with its `blocks` and `warnings`."""

    @abstractmethod
    def faults(self, comparison: Any) -> tuple[float, dict[str, str]]:
        """How bad an image's answer is, and that in a few cells by their columns."""

    @abstractmethod
    def truth(self, split: DenseSplit, index: int, level: int) -> Overlay:
        """An image's labels, to draw over one of its levels."""

    @abstractmethod
    def overlay(self, finding: Any, shape: Shape, drawn: Shape) -> Overlay:
        """A finding in the pixels of `shape`, to draw over an image of the shape `drawn`."""

    @abstractmethod
    def answer(self, finding: Any) -> dict[str, Any]:
        """A prediction's keys, but for those that name files."""

    def files(self, finding: Any) -> dict[str, bytes]:
        """PNG files that belong to an answer, by their keys."""
        return {}

    @abstractmethod
    def annotations(self, finding: Any) -> list[dict[str, Any]]:
        """As in a COCO file, without their own ids and their image's. The first class is category 1."""

    @abstractmethod
    def ranking(self, answer: dict[str, Any]) -> list[OutputView]:
        """What the web UI shows of an answer."""


def padded(part: NDArray[Any], window: Window, fill: int) -> NDArray[Any]:
    """From what an image has of a window to all of the window."""
    top, left, height, width = window
    if part.shape[:2] == (height, width):
        return part
    whole = np.full((height, width, *part.shape[2:]), fill, part.dtype)
    down, across = max(0, -top), max(0, -left)
    whole[down : down + part.shape[0], across : across + part.shape[1]] = part
    return whole
