"""Reads a version of a dataset of texts with one label each."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from stoker.api.datasets import TextPart
from stoker.datasets.text.store import TextVersion


class LabelledTexts(TextVersion):
    """A row's content is a list: of one text, or of a pair."""

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)
        # Those of the table that hold the texts. Empty where each text was a file.
        self.columns: list[str] = self.manifest["text_columns"]

    def truths(self, split: str) -> NDArray[Any]:
        return self.target.encode(self.labels(split))

    def parts(self, content: list[str]) -> list[TextPart]:
        names = self.columns if len(content) > 1 else [""]
        return [{"name": name, "text": text, "marked": False} for name, text in zip(names, content, strict=True)]

    def caption(self, label: str) -> str:
        return self.target.caption(self.target.encode([label])[0])
