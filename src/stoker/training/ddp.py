"""Data parallelism: each rank takes a share of every batch, and all make the same update from the summed gradients.

PyTorch's DistributedDataParallel wraps one module's `forward`, weighs all ranks alike and regroups its buckets after
the first step. A trial may call any part of several modules, shares are unequal, and a resume has to add in the same
order. So the buckets are kept here, in a fixed order, and the model is left as the trial built it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from stoker.runtime.errors import StokerError
from stoker.spec.run import Spec
from stoker.training.strategy import Strategy
from stoker.training.team import Team

_BUCKET_BYTES = 25 * 2**20


class DataParallel(Strategy):
    def __init__(self, model: nn.Module, optimizers: Sequence[Optimizer], spec: Spec, team: Team) -> None:
        super().__init__(model, optimizers, spec, team)
        self._buffers = Buffers(model)
        copy_from_leader([*model.parameters(), *self._buffers.tensors()])
        self._sums: dict[tuple[int, ...], _GradientSum] = {}
        self._share = 1.0
        self._is_stepping = False
        for optimizer in optimizers:
            optimizer.register_step_pre_hook(self._before_own_step)

    def begin(self, share: float) -> None:
        self._share = share

    def backward(self, loss: Tensor, *, is_last: bool = False) -> None:
        if not is_last:
            return super().backward(loss)
        gradients = self._sum_for(self.optimizers)
        gradients.send_when_ready(self._share)
        try:
            return super().backward(loss)
        finally:
            gradients.stop_watching()

    def step(self, optimizers: Sequence[Optimizer]) -> None:
        self._add_up(optimizers)
        self._is_stepping = True
        super().step(optimizers)
        self._is_stepping = False

    def end(self) -> None:
        """Every rank takes rank 0's buffers, so that a checkpoint stands for them all."""
        with self.team.stopwatch.waiting():
            copy_from_leader(self._buffers.tensors())

    def _before_own_step(self, optimizer: Optimizer, *_: Any) -> None:
        """A trial's `update` may call `optimizer.step()` itself."""
        if not self._is_stepping:
            self._add_up([optimizer])

    def _add_up(self, optimizers: Sequence[Optimizer]) -> None:
        with self.team.stopwatch.waiting():
            self._sum_for(optimizers).finish(self._share)

    def _sum_for(self, optimizers: Sequence[Optimizer]) -> "_GradientSum":
        """Looked up at each step, since a callback may freeze or thaw layers."""
        groups = (group for optimizer in optimizers for group in optimizer.param_groups)
        trained = {id(each): each for group in groups for each in group["params"] if each.requires_grad}
        if (key := tuple(trained)) not in self._sums:
            self._sums[key] = _GradientSum(list(trained.values()))
        return self._sums[key]


class _GradientSum:
    """Sends each bucket as soon as it and all before it are complete, while the backward pass goes on."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._buckets = _in_buckets(reversed(parameters))
        self._sent: list[tuple[Tensor, Any]] = []
        self._share: float | None = None
        # Reentrant activation checkpoints add to one gradient several times in a pass. The first pass shows how often.
        self._expected: Counter[int] | None = None
        self._arrivals: Counter[int] = Counter()
        self._missing: list[int] = []
        self._place = {id(each): place for place, bucket in enumerate(self._buckets) for each in bucket}
        for parameter in parameters:
            parameter.register_post_accumulate_grad_hook(self._on_gradient)

    def send_when_ready(self, share: float) -> None:
        """In a pass that is made again after running out of memory, the buckets that were sent still hold."""
        self._share = share
        self._arrivals.clear()
        expected = self._expected or Counter()
        self._missing = [sum(expected[id(each)] or 1 for each in bucket) for bucket in self._buckets]

    def stop_watching(self) -> None:
        self._share = None

    def finish(self, share: float) -> None:
        while len(self._sent) < len(self._buckets):
            self._send(share)
        self._expected = self._expected or self._arrivals.copy()
        for bucket, (flat, work) in zip(self._buckets, self._sent, strict=True):
            work.wait()
            *sums, users = flat.split([*(each.numel() for each in bucket), len(bucket)])
            for place, (parameter, total) in enumerate(zip(bucket, sums, strict=True)):
                if parameter.grad is not None and share:
                    parameter.grad.copy_(total.view_as(parameter))
                else:
                    # An optimizer leaves alone a weight that no sample reached, so that must stay None.
                    reached = bool(users[place])
                    parameter.grad = torch.empty_like(parameter).copy_(total.view_as(parameter)) if reached else None
        self._sent.clear()

    def _on_gradient(self, parameter: Tensor) -> None:
        if self._share is None:
            return
        self._arrivals[id(parameter)] += 1
        if not self._expected:
            return
        if self._arrivals[id(parameter)] > (self._expected[id(parameter)] or 1):
            raise StokerError(
                "A weight got its gradient in more parts than at the first step, after the ranks had begun to add "
                "it up. Pass use_reentrant=False to torch.utils.checkpoint."
            )
        self._missing[self._place[id(parameter)]] -= 1
        while len(self._sent) < len(self._buckets) and not self._missing[len(self._sent)]:
            self._send(self._share)

    @torch.no_grad()
    def _send(self, share: float) -> None:
        bucket = self._buckets[len(self._sent)]
        sizes = [each.numel() for each in bucket]
        flat = bucket[0].new_zeros(sum(sizes) + len(bucket))
        *slots, users = flat.split([*sizes, len(bucket)])
        users.fill_(1 if share else 0)
        for place, (parameter, slot) in enumerate(zip(bucket, slots, strict=True)):
            if parameter.grad is None:
                users[place].zero_()
            elif parameter.grad.is_sparse:
                raise StokerError("parallel: ddp cannot add up sparse gradients. Build embeddings with sparse=False.")
            elif share:
                torch.mul(parameter.grad, share, out=slot.view_as(parameter))
        self._sent.append((flat, distributed.all_reduce(flat, async_op=True)))


class Buffers:
    """Those that are saved with a model, such as batch statistics. A module may replace them as it runs."""

    def __init__(self, model: nn.Module) -> None:
        self._names = [
            (module, name)
            for module in model.modules()
            for name, _ in module.named_buffers(recurse=False)
            if name not in module._non_persistent_buffers_set
        ]

    def tensors(self) -> list[Tensor]:
        return [getattr(module, name) for module, name in self._names]


@torch.no_grad()
def copy_from_leader(tensors: Iterable[Tensor]) -> None:
    for bucket in _in_buckets(tensors):
        flat = torch.cat([each.reshape(-1) for each in bucket])
        distributed.broadcast(flat.view(torch.uint8), 0)
        if distributed.get_rank():
            for tensor, values in zip(bucket, flat.split([each.numel() for each in bucket]), strict=True):
                tensor.copy_(values.view_as(tensor))


def _in_buckets(tensors: Iterable[Tensor]) -> list[list[Tensor]]:
    buckets: list[list[Tensor]] = []
    filling: dict[torch.dtype, list[Tensor]] = {}
    filled: dict[torch.dtype, int] = defaultdict(int)
    for tensor in tensors:
        if nn.parameter.is_lazy(tensor):
            raise StokerError("parallel: a lazy layer has no weights yet. Call the model once in build_model.")
        if tensor.dtype not in filling or filled[tensor.dtype] >= _BUCKET_BYTES:
            filling[tensor.dtype], filled[tensor.dtype] = [], 0
            buckets.append(filling[tensor.dtype])
        filling[tensor.dtype].append(tensor)
        filled[tensor.dtype] += tensor.nbytes
    return buckets
