"""Results as blocks. A task makes them, and the terminal, the web UI and the report each draw every kind once.

Values are text, as they are to be shown. An `index` is an input's place in the split that was evaluated.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict


class Figure(TypedDict):
    label: str
    value: str
    note: str


class FiguresBlock(TypedDict):
    kind: Literal["figures"]
    figures: list[Figure]


class _Titled(TypedDict):
    title: str
    about: str


class TableBlock(_Titled):
    kind: Literal["table"]
    # The first names the row, and the others are figures.
    columns: list[str]
    rows: list[list[str]]
    # For each row, the parts of a bar that is drawn beside its name.
    bars: NotRequired[list[list[int]]]


class Cell(TypedDict):
    row: int
    column: int
    # The most confident first.
    indices: list[int]


class MatrixBlock(_Titled):
    """Rows are the truth, and columns the answers."""

    kind: Literal["matrix"]
    names: list[str]
    counts: list[list[int]]
    cells: list[Cell]


class PlotBlock(_Titled):
    """Points, and the diagonal that they are judged against."""

    kind: Literal["plot"]
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    indices: list[int]


class Curve(TypedDict):
    name: str
    # Beside its name in the legend, such as its area.
    note: str
    x: list[float]
    y: list[float]


class CurvesBlock(_Titled):
    """Lines in the square from 0 to 1."""

    kind: Literal["curves"]
    x_label: str
    y_label: str
    curves: list[Curve]
    diagonal: bool


class ThresholdRow(TypedDict):
    name: str
    positives: int
    negatives: int
    threshold: float
    # How many of the positives and of the negatives are called positive at `threshold`.
    called: list[int]
    # The same at 0, 0.01 and so on up to 1.
    called_by_percent: list[list[int]]


class ThresholdsBlock(_Titled):
    """Counts, from which a drawer shows sensitivity, specificity and precision wherever the user puts the threshold."""

    kind: Literal["thresholds"]
    rows: list[ThresholdRow]


class GalleryItem(TypedDict):
    """It is shown as its `text`, or as its `picture`, or else as the dataset's input at `index`."""

    index: int
    path: str
    # Where `index` is not of the split that was evaluated.
    split: NotRequired[Literal["train", "val", "test"]]
    # A `data:` address, as from `datasets.images.thumbnails.thumbnail`.
    picture: NotRequired[str]
    text: NotRequired[str]
    # One for each column.
    cells: list[str]


class LegendEntry(TypedDict):
    name: str
    # As CSS writes one.
    colour: str


class GalleryBlock(_Titled):
    kind: Literal["gallery"]
    columns: list[str]
    items: list[GalleryItem]
    # Whether the cells are texts of any length, to be compared with each other.
    side_by_side: NotRequired[bool]
    # Where masks or boxes are drawn on the pictures.
    legend: NotRequired[list[LegendEntry]]


Block = FiguresBlock | TableBlock | MatrixBlock | PlotBlock | CurvesBlock | ThresholdsBlock | GalleryBlock
