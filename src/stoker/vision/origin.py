"""From `model:` in a spec to a network with its first weights."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from stoker.datasets.packed import PackedDataset
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.spec.model import RUN_PREFIX, ModelSpec
from stoker.vision import networks, recipes
from stoker.vision.anatomy import Anatomy, examine, layout_for
from stoker.vision.card import CODE_FOLDER, Network
from stoker.vision.first_weights import clear_heads, load_first_weights
from stoker.vision.saved import Saved, read_card, read_checkpoint, read_file


@dataclass(frozen=True)
class Origin:
    # With every choice made.
    spec: ModelSpec
    network: Network
    model: nn.Module
    anatomy: Anatomy
    code: Path | None
    # What was loaded from saved weights, and what was not.
    report: str | None = None


def begin(asked: ModelSpec, dataset: PackedDataset, task: recipes.Task, folder: RunFolder) -> Origin:
    sources = [
        read_file(folder.path / "inputs" / f"{number}-{Path(path).name}", Path(path).name)
        for number, path in enumerate(asked.weight_files)
    ]
    if asked.warm_start:
        sources.append(read_checkpoint(folder.warm_start, f"run {asked.warm_start}"))
    spec, network = _settle(asked, dataset, task, sources)
    origin = _build(spec, network, dataset, folder, pretrained=spec.weights == "pretrained")
    if spec.weights == "pretrained":
        clear_heads(origin.model, origin.anatomy.heads)
    if not sources:
        return origin
    return replace(origin, report=load_first_weights(origin.model, origin.anatomy.heads, dataset.classes, sources))


def resume(spec: ModelSpec, dataset: PackedDataset, folder: RunFolder, checkpoint: Path) -> Origin:
    """The loop loads the weights, so neither the hub nor the first weights are needed."""
    card = read_card(checkpoint)
    assert card
    return _build(spec, card.network, dataset, folder, pretrained=False)


def _build(spec: ModelSpec, network: Network, dataset: PackedDataset, folder: RunFolder, *, pretrained: bool) -> Origin:
    code = folder.code if spec.code_reference else folder.warm_start / CODE_FOLDER
    model = networks.build(network, len(dataset.classes), code, pretrained=pretrained)
    anatomy = examine(model, network, len(dataset.classes))
    model.to(memory_format=layout_for(network))  # type: ignore[call-overload]
    return Origin(spec, network, model, anatomy, code if network.is_code else None)


def _settle(
    asked: ModelSpec, dataset: PackedDataset, task: recipes.Task, sources: list[Saved]
) -> tuple[ModelSpec, Network]:
    name, weights, freeze = asked.name, asked.weights, asked.freeze
    brings_network = asked.bundle or (name or "").startswith(RUN_PREFIX) or (sources and not name)
    if brings_network:
        network = sources[-1].require_card().network
    else:
        name = name or recipes.choose_network(task, may_be_pretrained=weights != "none")
        if not asked.name and (weights == "pretrained" or freeze is True):
            name = recipes.BACKBONE
        weights = weights or ("pretrained" if networks.is_from_timm(name) else "none")
        if freeze is None and not asked.name and weights == "pretrained":
            freeze = recipes.should_freeze(task)
        if freeze is True and weights == "none":
            raise StokerError(
                f"model.freeze: {name} starts from random weights, which freezing would keep. "
                "Give it trained ones with model.weights, or remove model.freeze."
            )
        network = networks.describe(name, dataset, native_size=freeze is True)
        # Weights only make sense with the size and scale of input that they were trained on.
        trained = [each.card.network for each in sources if each.card]
        if trained and (trained[-1].name == network.name or (trained[-1].is_code and network.is_code)):
            network = replace(trained[-1], name=network.name)
    network = replace(network, size=asked.size or network.size)
    spec = ModelSpec(name=name, weights=weights, freeze=freeze or False, size=network.size)
    return spec, network
