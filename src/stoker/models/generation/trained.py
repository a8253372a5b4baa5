"""A fine-tuned model, and its base, ready to answer."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file

from stoker.models.generation.decoding import Answer, write
from stoker.models.generation.lora import Adapter, linear_layers
from stoker.models.generation.metadata import Metadata
from stoker.models.generation.network import Network
from stoker.models.kernels import quick_kernels
from stoker.models.trained import TrainedModel
from stoker.runtime.checkpoints import WEIGHTS
from stoker.runtime.errors import StokerError


class Trained(TrainedModel):
    """It computes in float32, as a merged export does. So its answers do not depend on the device."""

    # For a device that has no room for the base in float32. Such a model cannot be merged.
    is_narrow = False

    def __init__(self, checkpoint: Path, source: Path, step: int | None, device: torch.device) -> None:
        super().__init__(checkpoint, source, step, device)
        self.metadata = Metadata.read(checkpoint)
        self._tensors = load_file(checkpoint / WEIGHTS)
        self.template = self.metadata.load_template()

    @staticmethod
    def read(path: Path, name: str, *, is_bundle: bool) -> Path:
        if is_bundle:
            raise StokerError(f"{name} cannot hold a language model. Name its run.")
        return path

    def network(self, *, base: bool = False) -> Network:
        """With `base`, as it was before any training. It stays so until the next call."""
        if not self.metadata.rank:
            return self._base if base else self._whole
        if base:
            self._adapter.detach()
        else:
            self._adapter.attach(torch.float32)
        return self._base

    def write(
        self,
        prompts: Sequence[str],
        *,
        base: bool = False,
        most_tokens: int | None = None,
        seconds: float | None = None,
    ) -> list[Answer]:
        network = self.network(base=base)
        with quick_kernels(self.device):
            return write(network, self.template, prompts, most_tokens or self.metadata.most_tokens, seconds)

    def adapter_on(self, model: torch.nn.Module) -> Adapter:
        adapter = Adapter(model, linear_layers(model), self.metadata.rank)
        adapter.load_state_dict(self._tensors)
        return adapter.requires_grad_(False)

    def merged(self) -> Network:
        """One network that holds all that was learnt. The base is gone after this."""
        if not self.metadata.rank:
            return self._whole
        self._adapter.merge()
        return self._base

    @cached_property
    def _base(self) -> Network:
        if self.is_narrow:
            return Network.load_narrow(self.metadata.base, self.device)
        return Network.load(self.metadata.base, torch.float32, self.device)

    @cached_property
    def _whole(self) -> Network:
        network = Network.load(self.metadata.base, torch.float32, self.device)
        network.model.load_state_dict(self._tensors)
        return network

    @cached_property
    def _adapter(self) -> Adapter:
        return self.adapter_on(self._base.model).to(self.device)
