"""What a network makes of images on its way to the outputs."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from stoker.datasets.packed import PackedDataset
from stoker.models.probe import Inference, Probe
from stoker.models.vision.inputs import full_precision, to_unit
from stoker.models.vision.samples import Samples

if TYPE_CHECKING:
    from stoker.models.vision.trial import ImageTrial

_MOST_CONVOLUTIONS, _MOST_CHANNELS = 5, 64
# In pixels.
_DISTANCES = (1, 2, 4)


def infer(network: nn.Module, inputs: Tensor, pixels: Tensor, *, frozen: bool) -> Inference:
    """`inputs` are the stored `pixels` as the network takes them.

    A trained network's last features hold little but its classes, so a second view has what the convolutions saw
    and how rough the image is.
    """
    textures: list[Tensor] = []

    def note_texture(_: nn.Module, __: Any, maps: Tensor) -> None:
        textures.append(normalize(torch.cat(torch.std_mean(maps[:, :_MOST_CHANNELS], (2, 3), correction=0), 1)))

    convolutions = [] if frozen else [each for each in network.modules() if isinstance(each, nn.Conv2d)]
    with ExitStack() as hooks, full_precision(inputs.device):
        for layer in convolutions[:: -(-len(convolutions) // _MOST_CONVOLUTIONS) or 1]:
            hooks.enter_context(layer.register_forward_hook(note_texture))
        outputs, features = _with_features(network, inputs)
    if frozen:
        return Inference(outputs, features, _frozen_views(network, features))
    # A network may also put patches or tiles through a convolution, as a batch of their own.
    looks = [*(each for each in textures if len(each) == len(inputs)), _roughness(pixels.to(inputs.device)) / 4]
    return Inference(outputs, features, [_roots(features), torch.cat(looks, 1).cpu()])


def _frozen_views(network: nn.Module, features: Tensor) -> list[Tensor]:
    """They need no more than the features, which are cached."""
    return [normalize(features), *([_roots(features)] if is_convolutional(network) else [])]


def is_convolutional(network: nn.Module) -> bool:
    """A vision transformer has one convolution, which cuts its patches."""
    return sum(isinstance(each, nn.Conv2d) for each in network.modules()) > 1


def _roots(features: Tensor) -> Tensor:
    """Without them, a few strong channels hide that a stranger leaves all the others silent."""
    return normalize(features.sign() * features.abs().sqrt())


def _with_features(network: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """The features are what the last layer with weights was given, or the outputs if that is no row for each image."""
    last: list[Tensor] = []

    def note(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        last[:] = arguments[:1]

    with ExitStack() as hooks, torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(note))
        outputs = network(inputs)
    given = next((each for each in last if each.dim() in (2, 4) and len(each) == len(inputs)), outputs)
    features = given.mean((2, 3)) if given.dim() == 4 else given
    # A copy, since a class token is a view that would keep all other tokens alive.
    return outputs.float().cpu(), features.to("cpu", torch.float32, copy=True)


def _roughness(pixels: Tensor) -> Tensor:
    """How much pixels differ from those nearby. Noise differs as much at any distance, and a blank at none."""
    images = to_unit(pixels)
    steps = [(images - images.roll(distance, side)).abs().mean((1, 2, 3)) for distance in _DISTANCES for side in (2, 3)]
    return (torch.stack(steps, 1) + 1 / 255).log()


class ImageProbe(Probe):
    """`to_inputs` turns stored pixels into what the network takes, on its device."""

    def __init__(
        self,
        dataset: PackedDataset,
        sets: Mapping[str, Samples],
        network: nn.Module,
        to_inputs: Callable[[Tensor], Tensor],
        batch_size: int,
        *,
        frozen: bool,
    ) -> None:
        super().__init__(dataset, batch_size, frozen=frozen)
        self._sets, self._network, self._to_inputs = sets, network, to_inputs

    def infer(self, split: str, positions: list[int]) -> Inference:
        pixels, _ = self._sets[split].__getitems__(positions)
        return infer(self._network, self._to_inputs(pixels), pixels, frozen=self.frozen)

    def truths(self, split: str) -> NDArray[Any]:
        return self._sets[split].split.labels

    def paths(self, split: str) -> list[str]:
        return self._sets[split].split.paths


class TrialProbe(ImageProbe):
    """In a run, whose frozen features may be cached, and which has a quicker precision."""

    def __init__(self, trial: "ImageTrial", to_inputs: Callable[[Tensor], Tensor], batch_size: int) -> None:
        frozen = trial.origin.spec.freeze is True
        network = trial.model.average if trial.spec.ema else trial.origin.model
        super().__init__(trial.dataset, trial.sets, network, to_inputs, batch_size, frozen=frozen)
        self._trial = trial

    def infer(self, split: str, positions: list[int]) -> Inference:
        if self._sets[split].features is None:
            return super().infer(split, positions)
        features, _ = self._sets[split].__getitems__(positions)
        with full_precision(self._trial.device):
            outputs = self._network.get_submodule(self._trial.origin.anatomy.heads[0])(features.to(self._trial.device))
        return Inference(outputs.cpu(), features.cpu(), _frozen_views(self._network, features.cpu()))

    def features(self, split: str, positions: list[int]) -> Tensor:
        stored, _ = self._sets[split].__getitems__(positions)
        if stored.is_floating_point():
            return stored.cpu()
        with self._trial.strategy.autocast():
            return _with_features(self._network, self._to_inputs(stored))[1]
