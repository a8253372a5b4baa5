"""From `model:` in a spec, or from what was saved, to a network with its weights and its tokenizer."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from stoker.datasets.labels import Target
from stoker.datasets.text.labelled import LabelledTexts
from stoker.models.text.hub import Pinned, pin
from stoker.models.text.network import Classifier
from stoker.models.text.recipes import default_length, default_model
from stoker.models.text.saved import Metadata, Saved
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.spec.model import RUN_PREFIX, ModelSpec
from stoker.training.weights import some

# It would report the new last layer as a fault, and each long text.
logging.set_verbosity_error()  # type: ignore[no-untyped-call]
logging.disable_progress_bar()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Origin:
    metadata: Metadata
    network: Classifier
    tokenizer: Any
    # Whether the last layer has learnt this target.
    is_fitted: bool = False
    report: str | None = None


def begin(asked: ModelSpec, dataset: LabelledTexts, device: torch.device, folder: RunFolder) -> Origin:
    if asked.code_reference or (asked.weight_files and not asked.bundle):
        raise StokerError(
            "model: for texts, give a name on the Hugging Face hub, a folder that Transformers loads, run:ID, or a "
            ".safetensors file from `stoker export`. For a network of your own, write a trial."
        )
    if asked.bundle:
        name = Path(asked.bundle).name
        origin = restore(Saved.from_bundle(folder.inputs / f"0-{name}", name), dataset.target)
    elif asked.warm_start:
        if asked.name and not asked.name.startswith(RUN_PREFIX):
            raise StokerError(f"model.name: has no effect, since run {asked.warm_start} brings its own network.")
        origin = restore(Saved.from_checkpoint(folder.warm_start, f"run {asked.warm_start}"), dataset.target)
    else:
        base = pin(asked, asked.name or default_model(dataset, device))
        origin = pretrained(base, dataset.target, with_weights=asked.weights != "none")
    limit = most_tokens(origin)
    if asked.max_length and asked.max_length > limit:
        raise StokerError(f"model.max_length: {origin.metadata.base.name} reads at most {limit:,} tokens. Lower it.")
    max_length = asked.max_length or origin.metadata.max_length or min(limit, default_length(device))
    return replace(origin, metadata=Metadata(dataset.target, origin.metadata.base, max_length, dataset.columns))


def restore(saved: Saved, target: Target | None = None) -> Origin:
    """For another `target` than its own, it gets a new last layer."""
    own = saved.metadata.target
    is_same = target is None or (target.task, target.names) == (own.task, own.names)
    _configure(saved.config, saved.tokenizer, target or own)
    transformer = AutoModelForSequenceClassification.from_config(  # type: ignore[no-untyped-call]
        saved.config, trust_remote_code=saved.metadata.base.trust_remote_code, dtype=torch.float32
    )
    network = _classifier(transformer, saved.tokenizer)
    new = {} if is_same else network.output.state_dict(prefix="output.")
    try:
        network.load_state_dict(saved.tensors | new)
    except RuntimeError as error:
        raise StokerError(
            f"The weights of {saved.name} do not fit {saved.metadata.base.name}: {error!s:.300}. "
            "Use the versions of Stoker and transformers that trained it."
        ) from None
    report = f"Started from {saved.name}{'' if is_same else ', with a new last layer for these labels'}."
    return Origin(saved.metadata, network, saved.tokenizer, is_same, report)


def pretrained(base: Pinned, target: Target, *, with_weights: bool) -> Origin:
    config, tokenizer = base.load(AutoConfig), base.load(AutoTokenizer)
    # Without its files, Transformers makes a tokenizer that knows no word.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise StokerError(f"model: {base.name} has no tokenizer. Save one beside it, with save_pretrained.")
    _configure(config, tokenizer, target)
    options = {"config": config, "dtype": torch.float32, "ignore_mismatched_sizes": True, "output_loading_info": True}
    transformer, loading = base.load(AutoModelForSequenceClassification, **options)
    if not with_weights:
        transformer = type(transformer)(transformer.config)
    network, report = _classifier(transformer, tokenizer), None
    inner = [name for name in loading["missing_keys"] if name.startswith(f"{transformer.base_model_prefix}.")]
    if lacking := sorted(name for name in inner if "pooler" not in name):
        report = f"{base.name} lacks some weights, which start at random: {some(lacking)}."
    for name, layer in transformer.named_modules():
        # A new layer between the encoder and the last one then passes on all that the encoder knows. It is the same
        # for every seed, so that runs share frozen features and weights.
        if isinstance(layer, nn.Linear) and f"{name}.weight" in loading["missing_keys"]:
            nn.init.orthogonal_(layer.weight, generator=torch.Generator().manual_seed(0))
    return Origin(Metadata(target, base, 0, []), network, tokenizer, report=report)


def _configure(config: Any, tokenizer: Any, target: Target) -> None:
    config.id2label = dict(enumerate(target.names))
    config.label2id = {name: place for place, name in enumerate(target.names)}
    config.problem_type, config.use_cache = None, False
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token or tokenizer.convert_ids_to_tokens(0)
    # A decoder finds a text's end by this. An encoder's positions may depend on the one that it has.
    if getattr(config, "pad_token_id", None) is None or tokenizer.pad_token == tokenizer.eos_token:
        config.pad_token_id = tokenizer.pad_token_id
    tokenizer.padding_side = tokenizer.truncation_side = "right"


def _classifier(transformer: Any, tokenizer: Any) -> Classifier:
    kinds = getattr(transformer.config, "type_vocab_size", 0)
    takes_types = "token_type_ids" in tokenizer.model_input_names and kinds > 1
    tokenizer.model_input_names = ["input_ids", *["token_type_ids"] * takes_types, "attention_mask"]
    return Classifier(transformer, takes_types=takes_types)


def most_tokens(origin: Origin) -> int:
    positions = getattr(origin.network.transformer.config, "max_position_embeddings", -1)
    return int(positions - origin.network.first_position if positions > 0 else origin.tokenizer.model_max_length)
