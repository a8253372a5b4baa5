"""A trained text model to take away: as ONNX with its tokenizer, as a folder for Transformers, or as a bundle."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save_file
from torch import Tensor, nn

from stoker.datasets.exported_history import history_entry, write_history
from stoker.models.familiarity import FAMILIARITY_KEY
from stoker.models.families import METADATA_KEY
from stoker.models.onnx_files import Runner, write_onnx
from stoker.models.text.grafting import as_transformer
from stoker.models.text.network import Classifier
from stoker.models.text.saved import DESCRIPTION, describe
from stoker.models.text.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.training.weights import copy_weights

TOKENIZER_FILE = "tokenizer.json"


def export_bundle(trained: Trained, target: Path) -> None:
    if trained.metadata.base.trust_remote_code:
        raise StokerError(
            f"{trained.metadata.base.name} needs its own code, which a bundle cannot hold. Export a folder."
        )
    with tempfile.TemporaryDirectory() as folder:
        describe(Path(folder), trained.network.transformer.config, trained.tokenizer)
        files = (path for path in Path(folder).iterdir() if path.is_file())
        entries = {f"{DESCRIPTION}/{path.name}": path.read_bytes().decode("latin-1") for path in files}
    entries |= {FAMILIARITY_KEY: trained.familiarity.dumps()} if trained.familiarity else {}
    entries |= history_entry(trained.source)
    save_file(copy_weights(trained.network)[0], target, {**_metadata(trained), **entries, "format": "pt"})


def export_folder(trained: Trained, folder: Path) -> None:
    """Its logits are calibrated, or in the labels' own unit, so a pipeline gives what `predict` does."""
    transformer = as_transformer(trained.network, *trained.head.rescaling())
    transformer.config.problem_type = trained.head.problem_type
    # Such as a threshold for each label.
    transformer.config.update({key: json.loads(text) for key, text in trained.head.export_entries().items()})
    transformer.save_pretrained(folder)
    _limited(trained).save_pretrained(folder)
    write_history(trained.source, folder)


def export_onnx(trained: Trained, target: Path, samples: Sequence[Sequence[str]]) -> float:
    """Writes the tokenizer beside it too. Returns the largest difference from the trained model, on `samples`."""
    head, tokenizer = trained.head, _limited(trained)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise StokerError(
            f"The tokenizer of {trained.metadata.base.name} cannot be written as one file. Export a folder."
        )

    def encoded(texts: Sequence[Sequence[str]]) -> dict[str, Tensor]:
        inputs = tokenizer(*map(list, zip(*texts, strict=True)), padding=True, truncation=True, return_tensors="pt")
        return {name: inputs[name] for name in ("input_ids", "attention_mask", "token_type_ids") if name in inputs}

    def difference(run: Runner) -> float:
        differences = [
            run(encoded(batch))[0] - head.finish()(trained.infer(trained.tokens(batch)).outputs).numpy()
            for batch in (samples, samples[:1])
        ]
        return float(np.abs(np.concatenate(differences) / head.tolerance()).max())

    example = encoded(samples)
    # That call has left it padding and truncating.
    described = tokenizer.backend_tokenizer.to_str()
    target.with_name(TOKENIZER_FILE).write_text(described, encoding="utf-8")
    return write_onnx(
        _Whole(trained.network, head.finish()),
        target,
        name=trained.metadata.base.name,
        example=example,
        axes=["batch", "tokens"],
        outputs=[head.gives],
        doc=f"Takes int64 tensors of shape [batch, tokens], from the tokenizer in the metadata entry 'tokenizer'. "
        f"Returns {head.gives}, in the order of the metadata entry '{head.target.noun}'.",
        metadata={**_metadata(trained), "tokenizer": described},
        difference=difference,
        # The example has padding, and these encoders ask about nothing else.
        branches_alike=trained.network.packs,
    )


class _Whole(nn.Module):
    def __init__(self, network: Classifier, finish: nn.Module) -> None:
        super().__init__()
        self.network, self.finish = network, finish

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor | None = None) -> Any:
        return self.finish(self.network(self.network.read(ids, types, mask)))


def _limited(trained: Trained) -> Any:
    """The tokenizer, which then truncates as training did."""
    trained.tokenizer.model_max_length = trained.metadata.max_length
    # Its file keeps the limit of the last call.
    trained.tokenizer("a", truncation=True)
    return trained.tokenizer


def _metadata(trained: Trained) -> dict[str, str]:
    return {**trained.head.export_entries(), METADATA_KEY: trained.metadata.dumps()}
