"""From `model:` in a spec to a network with its first weights."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from stoker.datasets.packed import PackedDataset
from stoker.models.vision import networks, recipes
from stoker.models.vision.anatomy import Anatomy, examine, freeze, layout_for
from stoker.models.vision.first_weights import clear_heads, load_first_weights
from stoker.models.vision.metadata import Network
from stoker.models.vision.saved import Saved, read_checkpoint, read_file, read_metadata
from stoker.runtime.checkpoints import CODE_FOLDER
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder
from stoker.spec.model import RUN_PREFIX, ModelSpec


@dataclass(frozen=True)
class Origin:
    # With every choice made.
    spec: ModelSpec
    network: Network
    model: nn.Module
    anatomy: Anatomy
    # The modules that stay in evaluation mode.
    frozen: list[nn.Module]
    code: Path | None
    # What was loaded from saved weights, and what was not.
    report: str | None = None


def first_sources(asked: ModelSpec, folder: RunFolder) -> list[Saved]:
    """The saved weights that a run starts from. Later ones win."""
    sources = [
        read_file(folder.inputs / f"{number}-{Path(path).name}", Path(path).name)
        for number, path in enumerate(asked.weight_files)
    ]
    if asked.warm_start:
        sources.append(read_checkpoint(folder.warm_start, f"run {asked.warm_start}"))
    return sources


def begin(asked: ModelSpec, dataset: PackedDataset, work: recipes.Workload, folder: RunFolder) -> Origin:
    sources = first_sources(asked, folder)
    spec, network = _settle(asked, dataset, work, sources)
    origin = _build(spec, network, dataset, folder, pretrained=spec.weights == "pretrained")
    if spec.weights == "pretrained":
        clear_heads(origin.model, origin.anatomy.heads)
    if not sources:
        return origin
    return replace(origin, report=load_first_weights(origin.model, origin.anatomy.heads, dataset.target, sources))


def resume(spec: ModelSpec, dataset: PackedDataset, folder: RunFolder, checkpoint: Path) -> Origin:
    """The loop loads the weights, so neither the hub nor the first weights are needed."""
    metadata = read_metadata(checkpoint)
    assert metadata
    return _build(spec, metadata.network, dataset, folder, pretrained=False)


def _build(spec: ModelSpec, network: Network, dataset: PackedDataset, folder: RunFolder, *, pretrained: bool) -> Origin:
    code = folder.code if spec.code_reference else folder.warm_start / CODE_FOLDER
    model = networks.build(network, len(dataset.target.names), code, pretrained=pretrained)
    anatomy = examine(model, network, dataset.target)
    model.to(memory_format=layout_for(network))
    frozen = freeze(model, spec.freeze or False, anatomy.heads)
    return Origin(spec, network, model, anatomy, frozen, code if network.is_code else None)


def _settle(
    asked: ModelSpec, dataset: PackedDataset, work: recipes.Workload, sources: list[Saved]
) -> tuple[ModelSpec, Network]:
    if asked.bundle or (asked.name or "").startswith(RUN_PREFIX) or (sources and not asked.name):
        spec, network = asked, sources[-1].require_metadata().network
    else:
        spec = with_weights(asked) if asked.name else recipes.choose_model(asked, work)
        assert spec.name
        network = networks.describe(spec.name, dataset, native_size=spec.freeze is True)
        # Weights only make sense with the size and scale of input that they were trained on.
        for trained in (each.metadata.network for each in sources if each.metadata):
            if trained.is_like(network):
                network = replace(trained, name=network.name)
    network = replace(network, size=asked.size or network.size)
    return spec.model_copy(update={"freeze": spec.freeze or False, "size": network.size}), network


def with_weights(asked: ModelSpec) -> ModelSpec:
    weights = asked.weights or ("pretrained" if networks.is_from_timm(asked.name or "") else "none")
    if asked.freeze is True and weights == "none":
        raise StokerError(
            f"model.freeze: {asked.name} starts from random weights, which freezing would keep. "
            "Give it trained ones with model.weights, or remove model.freeze."
        )
    return asked.model_copy(update={"weights": weights})
