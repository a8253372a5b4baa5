"""A run's default settings, from the model's size, the examples and the device. Nothing here is timed."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil
import torch

from stoker.datasets.chats.dataset import SMALL_MODEL
from stoker.models.budget import seconds_of, steps_within
from stoker.models.generation.examples import Examples
from stoker.models.generation.lora import blocks_of
from stoker.models.generation.packing import packed
from stoker.runtime.errors import StokerError
from stoker.spec.defaults import DATA_RUN_SCHEDULES
from stoker.spec.run import Spec
from stoker.training import devices

RANK = 16
# The default of model.max_length, where the model takes as many.
LONGEST = 4096
LARGE_MODEL, _LARGE_FROM_BYTES = "Qwen/Qwen2.5-1.5B-Instruct", 11 * 10**9

_BATCH_SIZE = 16
# A batch of long examples is made smaller, down to this many tokens.
_BATCH_TOKENS = 8192
# A small dataset is gone through more often, and in smaller batches, to get this many steps.
_WANTED_STEPS, _MOST_EPOCHS = 400, 10
_VALIDATIONS = 4
# Without a budget, a run on a CPU is planned to take no longer than this.
_CPU_SECONDS, _LEAST_STEPS = 300, 20
# Operations a second that a training step keeps up on one core, and on a GPU with tensor cores or without.
_SPEEDS = {("cpu", 2): 190e9, ("cpu", 4): 55e9, ("gpu", 2): 60e12, ("gpu", 4): 8e12}
_GPU_SECONDS_A_BLOCK = 1.5e-3
# The rest goes to the allocator's gaps, and on a CPU to other programs.
_USABLE = {"gpu": 0.9, "cpu": 0.6}


def room_on(device: torch.device, spec: Spec) -> float:
    """The bytes that a rank may plan with."""
    if not devices.is_accelerator(device):
        workers = (spec.parallelism and spec.parallelism.workers) or 1
        return float(psutil.virtual_memory().total * _USABLE["cpu"] / workers)
    return (devices.allowed_memory(device, spec.resources) or math.inf) * _USABLE["gpu"]


def default_model(device: torch.device, spec: Spec) -> str:
    is_large = devices.is_accelerator(device) and room_on(device, spec) >= _LARGE_FROM_BYTES * _USABLE["gpu"]
    return LARGE_MODEL if is_large else SMALL_MODEL


@dataclass(frozen=True)
class Load:
    """What a model costs to train on a device."""

    name: str
    parameters: int
    # Those of the blocks and of the output layer, which a token and a target go through.
    in_blocks: int
    in_head: int
    blocks: int
    # The values that a token leaves in all blocks for the backward pass, and those that enter one.
    activations: int
    width: int
    rank: int
    # Of one value, in the run's precision.
    bytes: int
    kind: str
    room: float

    @classmethod
    def of(cls, name: str, model: Any, rank: int, precision: str, device: torch.device, spec: Spec) -> "Load":
        blocks, head = blocks_of(model), model.get_output_embeddings().weight
        sides = sum(sum(each.shape[-2:]) for each in blocks.parameters() if each.dim() > 1)
        return cls(
            name=name,
            parameters=sum(each.numel() for each in model.parameters()),
            in_blocks=sum(each.numel() for each in blocks.parameters()),
            in_head=head.numel(),
            blocks=len(blocks),
            activations=round(1.5 * sides),
            width=head.shape[1],
            rank=rank,
            bytes=4 if precision == "float32" else 2,
            kind="gpu" if devices.is_accelerator(device) else "cpu",
            room=room_on(device, spec),
        )

    def fixed_bytes(self, rank: int) -> float:
        """What trains has a gradient and two moments, all in float32, and a copy in the run's precision."""
        trained = rank * self.activations / 1.5 if rank else self.parameters
        return trained * (16 + self.bytes % 4) + (self.parameters * self.bytes if rank else 0)

    @property
    def tokens_at_once(self) -> float:
        """As many as leave room for all their activations."""
        return (self.room - self.fixed_bytes(self.rank)) / (self.activations * self.bytes)

    @property
    def fits_in_float32(self) -> bool:
        """To be scored, with half of the room left for activations."""
        return 4 * self.parameters <= self.room / 2

    def require_room(self) -> None:
        if self.fixed_bytes(self.rank) <= self.room:
            return
        place = "the GPU" if self.kind == "gpu" else "this machine"
        raise StokerError(
            f"model: {self.name} needs {_size(self.fixed_bytes(self.rank))} before any example, and {place} has "
            f"{_size(self.room)} to spare. What would fit: {self.what_would_fit()}."
        )

    def what_would_fit(self) -> str:
        """With a fifth of the room left for activations."""
        room, options = 0.8 * self.room, []
        if not self.rank and self.fixed_bytes(RANK) <= room:
            options.append(f"lora={RANK}, which needs {_size(self.fixed_bytes(RANK))}")
        if self.rank and self.bytes == 4 and self.fixed_bytes(self.rank) - 2 * self.parameters <= room:
            options.append("precision=bfloat16")
        most = self.parameters * min(room / self.fixed_bytes(self.rank), 0.8)
        count = f"{most / 1e9:.1f} billion" if most >= 1e9 else f"{most / 1e6:.3g} million"
        return "; ".join([*options, f"a model of up to about {count} parameters"])

    def step_seconds(self, examples: Examples, batch_size: int) -> float:
        seconds = self._seconds_of_products(examples, batch_size)
        if self.kind == "gpu":
            return max(seconds, self.blocks * _GPU_SECONDS_A_BLOCK)
        return float(seconds / torch.get_num_threads() ** 0.85)

    def test_seconds(self, examples: Examples) -> float:
        """The base and the tuned model each go forward in float32, about twice as fast as a step's products do."""
        if not examples:
            return 0.0
        a_batch = replace(self, bytes=4, rank=RANK).step_seconds(examples, _BATCH_SIZE) / 2
        return a_batch * len(examples) / _BATCH_SIZE

    def waits_for_launches(self, examples: Examples, batch_size: int) -> bool:
        """On a GPU that is up to three times as fast as is reckoned with."""
        return self._seconds_of_products(examples, batch_size) < 3 * self.blocks * _GPU_SECONDS_A_BLOCK

    def _seconds_of_products(self, examples: Examples, batch_size: int) -> float:
        """With frozen weights the backward pass takes as many as the forward one, and else twice as many."""
        spread = np.random.default_rng(0).integers(len(examples), size=(8, batch_size))
        batches = [packed([examples[index] for index in batch]) for batch in spread]
        tokens, targets = np.mean([(each.tokens.numel(), len(each.targets)) for each in batches], 0)
        attention = np.mean(examples.lengths**2.0) * batch_size * self.blocks * self.width * 3
        products = tokens * self.in_blocks + targets * self.in_head + attention
        return float((4 if self.rank else 6) * products / _SPEEDS[self.kind, self.bytes])


def recipe(spec: Spec, load: Load, examples: Examples, test: Examples) -> tuple[dict[str, Any], str | None]:
    """The settings, and what the user should know of them."""
    workers, lengths = (spec.parallelism and spec.parallelism.workers) or 1, examples.lengths
    least_batch = max(4 * workers, spec.accumulate or 1)
    usual = min(_BATCH_SIZE, _BATCH_TOKENS // int(lengths.mean()), len(examples) * _MOST_EPOCHS // _WANTED_STEPS)
    batch_size = spec.batch_size or max(least_batch, usual)
    seconds = None if spec.steps or spec.epochs else seconds_of(spec) or (_CPU_SECONDS if load.kind == "cpu" else None)
    if seconds:
        seconds = max(seconds - load.test_seconds(test), seconds / 2)

    def affordable() -> float:
        a_step = load.step_seconds(examples, math.ceil(batch_size / workers))
        return steps_within(seconds, a_step, math.inf) if seconds else math.inf

    # When time is short, more steps teach more than larger ones.
    if not spec.batch_size and affordable() < _WANTED_STEPS / 2:
        batch_size = max(least_batch, batch_size // 2)
    per_epoch = math.ceil(len(examples) / batch_size)
    least_epochs = 2 if load.kind == "gpu" and per_epoch < 10 * _WANTED_STEPS else 1
    epochs = _MOST_EPOCHS if spec.budget else min(_MOST_EPOCHS, max(least_epochs, round(_WANTED_STEPS / per_epoch)))
    length: dict[str, Any] = {"epochs": epochs}
    steps, note = spec.steps or math.ceil((spec.epochs or epochs) * per_epoch), None
    if (most := max(affordable(), 1 if spec.budget else _LEAST_STEPS)) < steps:
        length, steps = {"steps": int(most)}, int(most)
        if steps < per_epoch:
            note = (
                f"To keep to {'its budget' if spec.budget else 'a few minutes on a CPU'}, this run stops after "
                f"{steps * batch_size:,} of the {len(examples):,} examples. To learn from them all, give epochs=1."
            )
    # A batch that has one of the longest examples should still fit.
    share = math.ceil(batch_size / workers)
    tokens = int(lengths.max()) + (share - 1) * float(np.quantile(lengths, 0.75))
    settings = {
        **length,
        "batch_size": batch_size,
        "accumulate": min(share, math.ceil(tokens / max(1.0, load.tokens_at_once))),
        "optimizer": {"name": "adamw", "lr": _rate(load, batch_size), "weight_decay": 0.0},
        "schedule": DATA_RUN_SCHEDULES["generation"],
        "clip_grad_norm": 1.0,
        "loader_workers": 0,
        "validate_every": f"{min(math.ceil(steps / _VALIDATIONS), max(per_epoch, steps // 10))} steps",
    }
    return settings, note


def _rate(load: Load, batch_size: int) -> float:
    """Wider models, and smaller batches, take lower rates."""
    rate = (
        (1e-3 if load.rank else 1e-4) * min(1.0, 576 / load.width) ** 0.75 * min(1.0, batch_size / _BATCH_SIZE) ** 0.5
    )
    return float(f"{rate:.1g}")


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
