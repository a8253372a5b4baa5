"""What a trained model is asked, and what it answers.

`model` is always a run (`RUN`, `RUN@last`, `RUN@STEP`) or the absolute path of an exported .safetensors file.
A `picture` is a PNG in base64.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from stoker.api.datasets import SkippedFile

SplitName = Literal["train", "val", "test"]
ExportFormat = Literal["onnx", "safetensors"]


class EvaluationRequest(TypedDict):
    model: str
    # As `data` in a spec. Without it, the run's own dataset.
    data: NotRequired[dict[str, Any] | None]
    split: NotRequired[SplitName | None]


class Example(TypedDict):
    # Its place in the split.
    index: int
    path: str
    truth: str
    label: str
    probability: float


class ClassReport(TypedDict):
    images: int
    # None where the model never gave this answer, and where the class has no images.
    precision: float | None
    recall: float | None
    top_images: list[Example]


class Cell(TypedDict):
    row: int
    column: int
    # The most confident first.
    indices: list[int]


class Evaluation(TypedDict):
    step: int | None
    # The id of the dataset that indices refer to. None for images that were not imported.
    dataset: str | None
    split: SplitName | Literal["all"]
    images: int
    accuracy: float
    accuracy_interval: list[float]
    top5_accuracy: float
    balanced_accuracy: float
    majority_baseline: float
    classes: list[str]
    # Rows are the truth.
    confusion: list[list[int]]
    per_class: dict[str, ClassReport]
    mistakes: list[Example]
    cells: list[Cell]
    skipped: list[SkippedFile]


class PredictionInput(TypedDict):
    # A file or folder that the server can read.
    path: str
    # What the answers call it.
    name: str


class PredictionRequest(TypedDict):
    model: str
    inputs: list[PredictionInput]


class Prediction(TypedDict):
    path: str
    # None, with an `error`, for a file that cannot be read.
    label: str | None
    probabilities: dict[str, float]
    error: NotRequired[str]


class ExportRequest(TypedDict):
    model: str
    format: ExportFormat


class Exported(TypedDict):
    step: int | None
    file: str
    bytes: int
    # For ONNX, the largest difference in probability between onnxruntime and the trained model.
    difference: float | None


class TensorView(TypedDict):
    shape: list[int]
    mean: float
    std: float
    min: float
    max: float
    # The share of values that are exactly zero.
    zeros: float
    # Counts in equal bins from min to max.
    histogram: list[int]
    picture: str


class LayerView(TypedDict):
    name: str
    kind: str
    parameters: int
    activations: TensorView
    weights: TensorView | None


class GradCam(TypedDict):
    layer: str
    label: str
    heat: list[list[float]]
    picture: str


class Inspection(TypedDict):
    path: str
    step: int | None
    label: str
    probabilities: dict[str, float]
    # The image as the model was given it.
    picture: str
    # None for a network with no layer that has places in the image.
    grad_cam: GradCam | None
    layers: list[LayerView]
