"""From `model:` in a spec to a dense network with its first weights."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from stoker.datasets.dense.packed import DenseDataset
from stoker.models.dense import networks, recipes
from stoker.models.dense.head import DenseHead
from stoker.models.dense.metadata import FAMILY, DenseMetadata
from stoker.models.dense.unet import UNet
from stoker.models.vision.anatomy import freeze
from stoker.models.vision.first_weights import load_first_weights
from stoker.models.vision.metadata import Network
from stoker.models.vision.networks import BUILT_IN, timm_config
from stoker.models.vision.origin import first_sources, with_weights
from stoker.models.vision.saved import Saved, read_metadata
from stoker.runtime.checkpoints import CODE_FOLDER
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.spec.model import RUN_PREFIX, ModelSpec
from stoker.spec.run import Spec


@dataclass(frozen=True)
class Origin:
    # With every choice made.
    spec: ModelSpec
    metadata: DenseMetadata
    model: nn.Module
    cost: recipes.Cost
    # The side of a crop's outputs.
    cells: int
    # The modules that stay in evaluation mode.
    frozen: list[nn.Module]
    code: Path | None
    # What was loaded from saved weights, and what was not.
    report: str | None = None


def begin(spec: Spec, dataset: DenseDataset, head: DenseHead, device: torch.device, folder: RunFolder) -> Origin:
    asked = spec.model or ModelSpec()
    sources = first_sources(asked, folder)
    earlier = sources[-1] if sources else None
    if earlier and (asked.bundle or not asked.name or asked.name.startswith(RUN_PREFIX)):
        name = earlier.require_metadata().network.name
    else:
        name = asked.name or recipes.BACKBONE
        asked = with_weights(asked.model_copy(update={"name": name}))
    network = _describe(name, dataset)
    maps, size = recipes.choose_maps(network.name, dataset, device), asked.size and recipes.rounded_up(asked.size)
    one_size = networks.takes_one_size(name)
    known = earlier and earlier.metadata
    if known and known.family == FAMILY and known.network.is_like(network):
        # Weights only make sense with the layers and the scale of input that they were trained with.
        network, maps = replace(known.network, name=network.name), DenseMetadata.of(known).maps
        size = size or (network.size if one_size else None)
    framing, size = recipes.choose_framing(spec, dataset, head, device, size, one_size=one_size)
    metadata = DenseMetadata(dataset.target, dataset.preparation, replace(network, size=size), maps, framing)
    chosen = asked.model_copy(update={"freeze": asked.freeze or False, "size": size})
    return _start(chosen, metadata, head, folder, sources)


def resume(spec: ModelSpec, head: DenseHead, folder: RunFolder, checkpoint: Path) -> Origin:
    """The loop loads the weights, so neither the hub nor the first weights are needed."""
    stored = read_metadata(checkpoint)
    assert stored
    return _build(spec, DenseMetadata.of(stored), head, folder, first=False)


def _start(
    spec: ModelSpec, metadata: DenseMetadata, head: DenseHead, folder: RunFolder, sources: list[Saved]
) -> Origin:
    if spec.weights == "pretrained" and metadata.network.is_code:
        raise StokerError(f"model.weights: there are no pretrained weights for {spec.name}. Give a file, or none.")
    # A classifier's weights, or a file from timm, are those of the backbone alone.
    alone = [
        each
        for each in sources
        if not metadata.network.is_code and not any(key.startswith("backbone.") for key in each.tensors)
    ]
    first = {key: value for each in alone for key, value in each.tensors.items()} or spec.weights == "pretrained"
    origin = _build(spec, metadata, head, folder, first=first)
    if not (whole := [each for each in sources if all(each is not other for other in alone)]):
        return replace(origin, report=f"The backbone starts from {alone[-1].name}.") if alone else origin
    last = networks.last_layer(origin.model, head)
    report = load_first_weights(origin.model, [last] if last else [], metadata.target, whole)
    if last and not (layer := origin.model.get_submodule(last)).get_parameter("weight").any():
        head.initialize(layer)  # type: ignore[arg-type]
    return replace(origin, report=report)


def _build(
    spec: ModelSpec,
    metadata: DenseMetadata,
    head: DenseHead,
    folder: RunFolder,
    *,
    first: bool | dict[str, torch.Tensor],
) -> Origin:
    network = metadata.network
    code = folder.code if spec.code_reference else folder.warm_start / CODE_FOLDER
    model = networks.build(network, metadata.maps, head, code, first)
    with FlopCounterMode(display=False) as counter:
        outputs = networks.outputs_of(networks.try_batch(model, network, model))
    # The counter takes a multiplication for two operations, and there were two images.
    layers = sum(isinstance(each, nn.Conv2d | nn.Linear) for each in model.modules())
    cost = recipes.Cost(counter.get_total_flops() / 4, layers)
    which = ["backbone"] if spec.freeze is True and isinstance(model, UNet) else spec.freeze or False
    frozen = freeze(model, which, [name] if (name := networks.last_layer(model, head)) else [])
    return Origin(spec, metadata, model.train(), cost, outputs.shape[-1], frozen, code if network.is_code else None)


def _describe(name: str, dataset: DenseDataset) -> Network:
    """Its size is yet to be chosen."""
    if name in BUILT_IN:
        raise StokerError(
            f"model: {name} gives one answer for a whole image, and {dataset.target.task} needs a map of them. "
            "Use auto, a timm name such as resnet18, or net.py:build."
        )
    if ":" in name:
        return Network(name, 0, dataset.mean, dataset.std)
    config = timm_config(name)
    return Network(f"{config.architecture}.{config.tag}".removesuffix(".None"), 0, [*config.mean], [*config.std])
