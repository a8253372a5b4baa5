"""Imported datasets."""

from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict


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
    # The job that is importing it. Until that ends, there are no classes or counts.
    job: str | None
    classes: list[str]
    counts: dict[str, dict[str, int]]


class SkippedFile(TypedDict):
    path: str
    reason: str


class DatasetDetail(DatasetView):
    size: int | None
    channels: int | None
    skipped: list[SkippedFile]
    duplicates: list[list[str]]
    notes: list[str]
