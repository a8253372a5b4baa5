"""All that a checkpoint needs, beside its tensors, to answer on its own."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from transformers import AutoTokenizer

from stoker.datasets.chats.family import FAMILY, TASK
from stoker.datasets.chats.shapes import Form
from stoker.models.families import METADATA_FILE
from stoker.models.generation.templates import Template
from stoker.models.text.hub import Pinned
from stoker.runtime.errors import StokerError
from stoker.runtime.files import require_format

_FORMAT = 1


@dataclass(frozen=True)
class Metadata:
    base: Pinned
    form: Form
    template: str
    rank: int
    """The adapter's. With 0, the checkpoint holds all weights."""
    max_length: int
    most_tokens: int
    """Of an answer."""
    columns: list[str]
    """Those of a table that hold a prompt, if the spec named them."""

    @classmethod
    def read(cls, checkpoint: Path) -> Self:
        try:
            stored = json.loads((checkpoint / METADATA_FILE).read_text(encoding="utf-8"))
        except FileNotFoundError:
            stored = {}
        if stored.get("family") != FAMILY:
            raise StokerError("model: that run did not train a language model. Name one whose task is generation.")
        require_format(stored["format"], _FORMAT, checkpoint)
        return cls(**stored["model"] | {"base": Pinned(**stored["model"]["base"])})

    def write(self, checkpoint: Path) -> None:
        exports = ["folder", "adapter"] if self.rank else ["folder"]
        offers = {"input": "text", "exports": exports, "fields": ["Prompt"], "base": True}
        stored = {"format": _FORMAT, "family": FAMILY, "task": TASK, "offers": offers, "model": asdict(self)}
        (checkpoint / METADATA_FILE).write_text(json.dumps(stored, indent=2), encoding="utf-8")
        self.base.mark(checkpoint)

    def load_template(self) -> Template:
        return Template(self.base.load(AutoTokenizer), self.template)
