"""The trial of a `data` run that fine-tunes a language model."""

import gc
import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from stoker.datasets.chats.dataset import ChatDataset
from stoker.models.generation import recipes
from stoker.models.generation.lora import Adapter, linear_layers
from stoker.models.generation.metrics import ExactMatch, Perplexity
from stoker.models.generation.network import Network, outline
from stoker.models.generation.packing import Batch, Example
from stoker.models.generation.preparation import prepare
from stoker.models.generation.reporter import Reporter
from stoker.models.generation.trained import Trained
from stoker.models.precision import default_precision
from stoker.runtime.checkpoints import Checkpoint
from stoker.runtime.errors import StokerError
from stoker.spec.model import ModelSpec
from stoker.training import devices
from stoker.training.batches import to_device
from stoker.training.failures import is_out_of_memory
from stoker.training.optimizers import can_fuse
from stoker.training.trial import Callback, Metric, Trial


class GenerationTrial(Trial):
    """Under LoRA its model is the adapter alone, so that is all that the loop saves, restores and sums over ranks."""

    def __init__(self) -> None:
        folder = self.run.attempt.run
        self.dataset = ChatDataset(folder.home.datasets / str(folder.learnt_from))
        self._checkpointing: bool | None = self.spec.dump().get("activation_checkpointing")
        self._prepared = prepare(self.run, self.spec, self.dataset, recipes.default_model(self.device, self.spec))
        self.metadata, self.sets = self._prepared.metadata, self._prepared.sets
        precision = self.spec.precision or default_precision(self.spec, self.device, self.compute_capability, math.inf)
        base, self._precision = self.metadata.base, precision
        self._load = recipes.Load.of(base.name, outline(base), self.metadata.rank, precision, self.device, self.spec)
        # DeepSpeed shares the optimizer's state out among the ranks.
        if not (self.spec.parallelism and self.spec.parallelism.strategy == "deepspeed"):
            self._load.require_room()

    def defaults(self) -> Mapping[str, Any]:
        settings, note = recipes.recipe(self.spec, self._load, self.sets["train"], self.sets["test"])
        if note:
            self.run.notice(note)
        base = {} if (self.spec.model or ModelSpec()).warm_start else self.metadata.base.keys
        model = {**base, "max_length": self.metadata.max_length}
        return {**settings, "model": model, "lora": self.metadata.rank, "precision": self._precision}

    def build_data(self) -> Any:
        """The test is the reporter's."""
        return self.sets["train"], self.sets["val"] or None

    def build_model(self) -> nn.Module:
        rank = self.metadata.rank
        self._dtype = getattr(torch, self._precision) if rank else torch.float32
        self.network = network = Network.load(self.metadata.base, self._dtype, self.device)
        if self._checkpointing:
            network.recompute()
        elif self._checkpointing is None and self.sets["train"].lengths.max() > self._load.tokens_at_once:
            self.run.notice("The longest example would not fit in memory, so activations are checkpointed.")
            network.recompute()
        if not network.packs:
            self.run.notice("This architecture cannot be packed, so batches are padded, which is slower.")
        self.replayable = self._waits_for_launches()
        if not rank:
            return cast(nn.Module, network.model)
        network.freeze()
        return Adapter(network.model, linear_layers(network.model), rank)

    def build_optimizers(self, model: nn.Module) -> Optimizer:
        trained = [each for each in model.parameters() if each.requires_grad]
        return self.make_optimizer(trained, fused=can_fuse(trained))

    def build_metrics(self) -> Mapping[str, Metric]:
        matching = {} if self.metadata.form == "text" else {"exact_match": ExactMatch(self.device)}
        return {**matching, "perplexity": Perplexity(self.device)}

    def build_callbacks(self) -> Sequence[Callback]:
        return [Reporter(self.dataset, self._prepared, self._tuned, self._reopen)]

    def collate(self, samples: list[Example]) -> Batch:
        return self.network.collate(samples, coarse=self.replayable and self.training)

    def step(self, model: nn.Module, batch: Batch) -> Mapping[str, Any]:
        loss, likeliest = self._tuned().loss(batch)
        count = len(batch.targets) if batch.counted is None else batch.counted.sum()
        values = {"loss": loss / count, "weight": count}
        if torch.is_grad_enabled():
            return values
        answers = torch.stack([batch.last_answers, batch.ends], 1)
        return {**values, "preds": (likeliest == batch.targets, loss), "target": answers}

    def reduce_memory(self) -> None:
        if self._checkpointing is None and not self.network.recomputes:
            self.run.notice("One example does not fit in GPU memory. Going on with activation checkpointing.")
            self.network.recompute()
            return
        longest = length = int(self.sets["train"].lengths.max())
        while (length := length * 3 // 4) >= 8 and not self._fits(length):
            pass
        shorter = f"model.max_length={length}; " if length >= 8 else ""
        raise StokerError(
            f"Out of GPU memory with one example of up to {longest:,} tokens at a time, "
            f"{'even with' if self.network.recomputes else 'without'} activation checkpointing. "
            f"What would fit: {shorter}{self._load.what_would_fit()}."
        )

    def state_dict(self) -> Any:
        return {"recomputes": self.network.recomputes}

    def load_state_dict(self, state: Any) -> None:
        if state["recomputes"]:
            self.network.recompute()

    def _tuned(self) -> Network:
        """With all that has been learnt so far."""
        if isinstance(self.model, Adapter):
            self.model.attach(self._dtype)
        return self.network

    def _reopen(self, checkpoint: Checkpoint) -> Trained:
        """Once training is over. The network and the optimizer are gone after this."""
        for optimizer in self.strategy.optimizers:
            optimizer.zero_grad()
            optimizer.state.clear()
        for weight in self.network.model.parameters():
            weight.data = weight.new_empty(0)
        devices.release_cache(self.device)
        trained = Trained(checkpoint.path, checkpoint.path.parent, checkpoint.mark.step, self.device)
        trained.is_narrow = not self._load.fits_in_float32
        return trained

    def _waits_for_launches(self) -> bool:
        """Then batches are padded to a few shapes, and each shape's step is replayed as a CUDA graph."""
        network, batch_size = self.network, self.spec.batch_size or 1
        may_replay = devices.can_capture(self.device) and not self.spec.parallelism and self.spec.accumulate == 1
        suits = network.is_static(int(self.sets["train"].lengths.max()))
        return may_replay and suits and self._load.waits_for_launches(self.sets["train"], batch_size)

    def _fits(self, length: int) -> bool:
        example = Example(np.ones(length, np.int32), np.arange(length) > 0)
        gc.collect()
        devices.release_cache(self.device)
        try:
            with torch.enable_grad(), self.strategy.autocast():
                loss = self.step(self.model, to_device(self.collate([example]), self.device))["loss"]
            loss.backward()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return False
        return True
