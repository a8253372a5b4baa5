"""CUDA graphs on a CPU: a tape of operations, with all that the host knew baked in, as in the real thing."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from stoker.training import devices

aten = torch.ops.aten


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.before, self.replays = [], [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation in (aten._local_scalar_dense.default, aten.nonzero.default):
            raise RuntimeError("called a synchronizing CUDA operation")
        options = options or {}
        # Batch normalization changes its statistics, and its schema does not say so.
        if operation._schema.is_mutable or "batch_norm" in str(operation):
            self.before += [(each.detach(), each.detach().clone()) for each in _tensors(arguments)]
        result = operation(*arguments, **options)
        if not operation.is_view:
            self.operations.append((operation, arguments, options, result))
        return result

    @torch.no_grad()
    def undo(self):
        for tensor, value in reversed(self.before):
            if not torch.equal(tensor, value):
                tensor.data.copy_(value)

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operation, arguments, options, result in self.operations:
            for kept, new in zip(_tensors(result), _tensors(operation(*arguments, **options)), strict=True):
                if kept.data_ptr() != new.data_ptr():
                    kept.data.copy_(new)


def _tensors(nest):
    return [each for each in tree_leaves(nest) if isinstance(each, torch.Tensor)]


def use_tapes(monkeypatch):
    """Returns the list to which each tape is added."""
    tapes = []

    def capture(device, work, earlier):
        tape = Tape()
        try:
            with torch.random.fork_rng([]), tape:
                result = work()
        finally:
            tape.undo()
        tapes.append(tape)
        return tape, result

    monkeypatch.setattr(devices, "can_capture", lambda _: True)
    monkeypatch.setattr(devices, "capture", capture)
    return tapes
