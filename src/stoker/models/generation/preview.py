"""One example of a dataset as a model gets it. Only the model's tokenizer is fetched."""

from itertools import islice
from pathlib import Path

from stoker.api.datasets import TokenizedExample
from stoker.datasets.chats.dataset import SMALL_MODEL, ChatDataset
from stoker.models.generation.examples import encode, losses, parts
from stoker.models.generation.recipes import LONGEST
from stoker.models.generation.templates import Template, template_for
from stoker.models.text.hub import load_tokenizer
from stoker.runtime.errors import NotFoundError
from stoker.spec.model import ModelSpec


def preview_example(folder: Path, split: str, index: int, model: ModelSpec) -> TokenizedExample:
    dataset, name = ChatDataset(folder), model.name or SMALL_MODEL
    if not (chats := list(islice(dataset.contents(split), index, index + 1))):
        raise NotFoundError(f"The {split} split has no example {index}.")
    tokenizer, limit = load_tokenizer(name, model.revision), model.max_length or LONGEST
    template = Template(tokenizer, template_for(tokenizer, dataset.form, dataset.usual_system))
    (result,) = encode(template, chats, limit)
    path = dataset.paths(split)[index]
    return {
        "model": name,
        "path": path,
        "sequences": [parts(template, example) for example in result.examples],
        "tokens": sum(len(example.tokens) for example in result.examples),
        "learnt": sum(int(example.learnt.sum()) for example in result.examples),
        "notes": losses([result], [path], limit, split),
    }
