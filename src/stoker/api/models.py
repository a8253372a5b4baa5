"""What a trained model is asked, and what it answers.

`model` is always a run (`RUN`, `RUN@last`, `RUN@STEP`) or the absolute path of an exported .safetensors file.
A `picture` is a PNG in base64.
"""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from stoker.api.blocks import Block, LegendEntry
from stoker.api.datasets import SkippedFile

SplitName = Literal["train", "val", "test"]
ExportFormat = Literal["onnx", "safetensors", "folder", "adapter"]
_open = with_config(ConfigDict(extra="allow"))


class ModelOffers(TypedDict):
    """What can be done with a run's model. One of texts has this in its metadata, as `offers`."""

    input: Literal["image", "text"]
    exports: list[ExportFormat]
    # What each of the texts that it takes is called.
    fields: list[str]
    # Whether it can also answer as it did before its training.
    base: bool


class EvaluationRequest(TypedDict):
    model: str
    # As `data` in a spec. Without it, the run's own dataset.
    data: NotRequired[dict[str, Any] | None]
    split: NotRequired[SplitName | None]
    # The probability from which an input counts as positive, for sensitivity and specificity.
    threshold: NotRequired[Annotated[float, Field(ge=0, le=1)] | None]


@_open
class Evaluation(TypedDict):
    """And the task's own figures, such as `accuracy` or `mae`."""

    task: str
    step: int | None
    # The id of the dataset that indices refer to. None for images that were not imported.
    dataset: str | None
    split: SplitName | Literal["all"]
    images: int
    # The headline, as a sentence.
    verdict: NotRequired[str]
    warnings: list[str]
    blocks: list[Block]
    skipped: list[SkippedFile]


class PredictionInput(TypedDict):
    # A file or folder that the server can read.
    path: str
    # What the answers call it.
    name: str


class PredictionRequest(TypedDict):
    model: str
    inputs: NotRequired[list[PredictionInput]]
    # Each is a text, or a pair of texts.
    texts: NotRequired[list[str | tuple[str, str]]]
    # The score from which a detector gives a box, instead of the one that its validation chose.
    threshold: NotRequired[Annotated[float, Field(ge=0, le=1)] | None]
    # Whether an answer with a mask or boxes also has its drawing among its `files`, and its part of a COCO file.
    drawings: NotRequired[bool]


class TextRequest(TypedDict):
    model: str
    text: str
    # The second text, for a model that learnt from pairs.
    pair: NotRequired[str | None]
    # Also ask a language model as it was before its training.
    base: NotRequired[bool]


@_open
class Prediction(TypedDict):
    """And the task's own answer, such as `label` and `probabilities`, or `values`."""

    # An image's, or the file and line of a text that came from a file.
    path: NotRequired[str]
    text: NotRequired[str]
    pair: NotRequired[str]
    task: str
    # Whether it is unlike what the model was trained on. None where that is unknown.
    unfamiliar: NotRequired[bool | None]
    # Images in base64, such as `mask.png`. The client writes each, and puts its path under its name: `mask`.
    files: NotRequired[dict[str, str]]
    # For a file that cannot be read.
    error: NotRequired[str]


@_open
class TextPrediction(TypedDict):
    """And the task's own answer."""

    text: str
    pair: NotRequired[str]
    task: str
    unfamiliar: NotRequired[bool | None]
    # Those worth showing, with the answer first.
    outputs: NotRequired[list["OutputView"]]
    # Whether the model read only the text's beginning.
    truncated: NotRequired[bool]
    # What a language model wrote, after its training and before.
    answer: NotRequired[str]
    base: NotRequired[str]


class ExportRequest(TypedDict):
    model: str
    # `folder` is for Transformers, and `adapter` for PEFT. Both come as zip archives.
    format: ExportFormat


class Exported(TypedDict):
    step: int | None
    file: str
    bytes: int
    # The file of the tokenizer that goes with an ONNX file of a model of texts.
    tokenizer: NotRequired[str]
    # For ONNX, the largest difference between onnxruntime and the trained model.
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


class OutputView(TypedDict):
    name: str
    value: str
    # From 0 to 1, where the value is a share.
    share: float | None


@_open
class Inspection(TypedDict):
    """And the task's own answer."""

    path: str
    task: str
    step: int | None
    unfamiliar: NotRequired[bool | None]
    # Those worth showing, with the answer first.
    outputs: list[OutputView]
    # The image as the model was given it.
    picture: str
    # Where a mask or boxes are drawn on it.
    legend: NotRequired[list[LegendEntry]]
    # None for a network with no layer that has places in the image.
    grad_cam: GradCam | None
    layers: list[LayerView]
