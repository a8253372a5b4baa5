"""A causal language model of Transformers, and the fastest way through it that gives its own results."""

import inspect
import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from stoker.models.generation.lora import blocks_of
from stoker.models.generation.loss import chunked_loss, plain_loss
from stoker.models.generation.packing import ATTENTION, Batch, Example, packed, padded
from stoker.models.text.hub import Pinned
from stoker.runtime.errors import StokerError
from stoker.training.batches import to_device
from stoker.training.failures import is_out_of_memory

# Within any of these lengths a layer sees the whole example. Past it, only the model knows what each token sees.
_WINDOWS = ("sliding_window", "attention_chunk_size", "window_size")


def outline(base: Pinned) -> Any:
    """The model without its weights, which takes no memory."""
    config = base.load(AutoConfig)
    is_encoder = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False)
    try:
        # Transformers would take an encoder, which then learns to read each answer off its input.
        if is_encoder or getattr(config, "is_encoder_decoder", False):
            raise ValueError(config.model_type)
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=base.trust_remote_code)  # type: ignore[no-untyped-call]
    except ValueError:
        raise StokerError(
            f"model: {base.name} is a {config.model_type} model, and generation needs a causal language model. "
            "Name one such as HuggingFaceTB/SmolLM2-135M-Instruct."
        ) from None


def context_of(model: Any) -> int:
    """The most tokens that it takes."""
    config = model.config.get_text_config()
    return int(getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None) or 2**20)


class Network:
    """Whether an architecture can be packed, and its logits chunked, is tried out and never taken from its name.

    The model stays in evaluation mode. Without dropout, an update is the same however its batch is cut.
    """

    def __init__(self, model: Any) -> None:
        self.model, self.device = model.eval(), model.device
        self.recomputes = False
        self._own_attention = model.config._attn_implementation
        config = model.config.get_text_config()
        self._window = min((size for key in _WINDOWS if (size := getattr(config, key, None))), default=math.inf)
        self._head = model.get_output_embeddings()
        with torch.no_grad():
            self.chunks = self._ends_in_head()
            self.packs = self._own_attention == "sdpa" and self._keeps_examples_apart()

    @classmethod
    def load(cls, base: Pinned, dtype: torch.dtype, device: torch.device) -> "Network":
        return cls(base.load(AutoModelForCausalLM, dtype=dtype).to(device))

    @classmethod
    def load_narrow(cls, base: Pinned, device: torch.device) -> "Network":
        """It computes in float32, but its blocks' matrices stay in the type of their file until each is used."""
        model = base.load(AutoModelForCausalLM, dtype="auto")
        matrices = {each for each in blocks_of(model).parameters() if each.dim() > 1}
        for tensor in (*model.parameters(), *model.buffers()):
            if tensor.is_floating_point() and tensor not in matrices:
                tensor.data = tensor.data.float()
        for module in list(blocks_of(model).modules()):
            for name in [name for name, each in module.named_parameters(recurse=False) if each in matrices]:
                register_parametrization(module, name, _Widen(), unsafe=True)
        return cls(model.to(device))

    def is_static(self, longest: int) -> bool:
        """Whether a batch's shapes alone decide which kernels run. A mixture of experts reads its routing back."""
        has_experts = any("expert" in name for name, _ in self.model.named_parameters())
        return self.packs and self.chunks and longest <= self._window and not has_experts

    def collate(self, examples: Sequence[Example], *, coarse: bool = False) -> Batch:
        fits = self.packs and max(len(each.tokens) for each in examples) <= self._window
        return packed(examples, coarse=coarse) if fits else padded(examples)

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The sum over the batch's targets, and without gradients also the likeliest token in the place of each."""
        # Frozen weights are held in the type that they compute in, and autocast would only widen the norms.
        with nullcontext() if self._head.weight.requires_grad else torch.autocast(self.device.type, enabled=False):
            if self.chunks:
                return chunked_loss(
                    self._forward(batch, through_head=False)[0], self._head, batch.targets, batch.counted
                )
            return plain_loss(self._forward(batch, through_head=True)[1], batch.targets)

    def as_loaded(self) -> Any:
        """The model with its own attention, as for `generate`."""
        self.model.config._attn_implementation = self._own_attention
        return self.model.eval()

    def freeze(self) -> None:
        """For LoRA. Norms then also take one kernel in place of seven, where that computes the same."""
        for module in self.model.requires_grad_(False).modules():
            if type(module).__name__.endswith("RMSNorm") and len(inspect.signature(module.forward).parameters) == 1:
                _fuse(module)

    def recompute(self) -> None:
        """Activation checkpointing: keep only each block's input, and compute the rest again going backward."""
        for block in () if self.recomputes else blocks_of(self.model):
            block.forward = partial(_recomputed, block.forward)
        self.recomputes = True

    def _forward(self, batch: Batch, *, through_head: bool) -> tuple[Tensor, Tensor]:
        """What goes into the output layer where there is a target, and the logits there if `through_head`."""
        seen: list[Tensor] = []

        def choose(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            seen.append(inputs[0].flatten(0, -2).index_select(0, batch.places))
            return seen[0][None] if through_head else seen[0].detach()[None, :0]

        if self.model.training:
            self.model.eval()
        self.model.config._attn_implementation = ATTENTION if batch.rows else self._own_attention
        layout = {"position_ids": batch.positions, "packing": batch} if batch.rows else {}
        with self._head.register_forward_pre_hook(choose):
            logits = self.model(input_ids=batch.tokens, use_cache=False, **layout).logits.flatten(0, -2)
        # A model may use the layer's weight without calling it.
        return (seen[0], logits) if seen else (logits[:0], logits.index_select(0, batch.places))

    def _ends_in_head(self) -> bool:
        """Some models cap or scale their logits."""
        hidden, logits = self._forward(to_device(padded(self._probe(0)), self.device), through_head=True)
        is_linear = type(self._head) is nn.Linear and len(hidden) == len(logits)
        # A cap leaves small logits almost as they are, so it is shown large ones.
        with self._head.register_forward_hook(lambda _, __, outputs: torch.full_like(outputs, 1000)):
            large = self._forward(to_device(padded(self._probe(0)), self.device), through_head=True)[1]
        return is_linear and large.shape[1] == self._head.out_features and bool((large == 1000).all())

    def _keeps_examples_apart(self) -> bool:
        """Layers that mix tokens outside attention, as convolutions and state spaces do, would not."""
        batches = padded(self._probe(0)), packed(self._probe(0)), packed(self._probe(1))
        try:
            plain, one, other = (
                self._forward(to_device(each, self.device), through_head=True)[1].float() for each in batches
            )
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return False
        second = slice(int(batches[0].ends[0]), None)
        rounding = 0.1 if self._head.weight.element_size() == 2 else 1e-4
        is_same = (one - plain).norm() <= rounding * plain.norm()
        return bool(is_same and (one - other)[second].norm() <= 1e-6 * plain.norm())

    def _probe(self, variant: int) -> list[Example]:
        """Two examples that begin alike. Only the first, which is packed ahead of the other, depends on `variant`."""
        rows = [[0, 1, 2, 3, *range(4 + variant, 12 + variant)], [0, 1, 2, *range(5, 13)]]
        # A vocabulary's first tokens tend to be markers, which the model may never have seen in a row.
        size = len(self.model.get_input_embeddings().weight)
        return [Example(np.array(row, np.int32) % size + 32 * (size > 64), np.arange(len(row)) > 0) for row in rows]


class _Widen(nn.Module):
    def forward(self, weight: Tensor) -> Tensor:
        return weight.float()


def _recomputed(forward: Any, *args: Any, **kwargs: Any) -> Any:
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False, preserve_rng_state=False)


def _fuse(norm: Any) -> None:
    weight, epsilon, plain = getattr(norm, "weight", None), getattr(norm, "variance_epsilon", None), norm.forward
    if weight is None or epsilon is None or weight.dim() != 1:
        return

    def fused(states: Tensor) -> Any:
        if states.dtype != weight.dtype:
            return plain(states)
        return nn.functional.rms_norm(states, weight.shape, weight, epsilon)

    probe = torch.linspace(-1, 3, len(weight)).to(weight)[None, None]
    if torch.allclose(fused(probe), plain(probe), rtol=0.02, atol=1e-4):
        norm.forward = fused
