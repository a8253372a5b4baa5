"""Imported datasets."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from stoker.api.blocks import Block


class DatasetRequest(TypedDict):
    data: dict[str, Any]
    name: NotRequired[Annotated[str, Field(pattern=r"^[^/@\x00-\x1f]+$", max_length=200)]]


class DatasetView(TypedDict):
    id: str
    name: str
    version: int
    source: str
    added: float
    user: str
    # The job that is importing it. Until that ends, there are no task, classes or counts.
    job: str | None
    task: str | None
    input: Literal["image", "text"]
    # What a model is to answer, such as "5 classes".
    target: str
    # Empty for a task that has none, whose `counts` are of "all".
    classes: list[str]
    counts: dict[str, dict[str, int]]


class SkippedFile(TypedDict):
    path: str
    reason: str


class DatasetDetail(DatasetView):
    # Whether a model's chat template shapes its examples, which `/tokens` shows.
    templated: bool
    size: int | None
    channels: int | None
    skipped: list[SkippedFile]
    duplicates: list[list[str]]
    # Each list holds one picture, saved again, resized, brightened, mirrored or turned.
    near_duplicates: list[list[str]]
    notes: list[str]
    blocks: list[Block]


class TextPart(TypedDict):
    # Such as a column's or a speaker's. A part with none goes on from the one before it.
    name: str
    text: str
    # Whether a model is to learn to write it.
    marked: bool


class TextExample(TypedDict):
    index: int
    path: str
    label: str
    parts: list[TextPart]


class TextPage(TypedDict):
    total: int
    texts: list[TextExample]


class TokenizedExample(TypedDict):
    """An example as a language model gets it."""

    model: str
    path: str
    # Several where it is too long, or where the template rewrites earlier turns.
    sequences: list[list[TextPart]]
    tokens: int
    learnt: int
    notes: list[str]
