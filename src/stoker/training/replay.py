"""A step's forward and backward passes as a CUDA graph. Launching them one by one takes longer than a GPU needs."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from stoker.training import devices
from stoker.training.evaluation import Outcome
from stoker.training.trial import Trial

# Steps that run as they are before a shape is captured. In them, cuDNN chooses its kernels.
_WARM_UP_STEPS = 2
_MOST_GRAPHS = 32
# Graphs keep their memory to themselves, and validation needs some too. A step that large is not held up by launches.
_MOST_MEMORY = 0.4


@dataclass(frozen=True)
class _Graph:
    captured: Any
    # It always reads and writes these same tensors.
    inputs: list[Tensor]
    gradients: list[Tensor | None]
    outcome: Outcome


class Replayer:
    """Keeps a graph for each shape of batch that recurs. A graph runs the same kernels, so it gives the same bits."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._device = trial, trial.device
        self._parameters = list(trial.strategy.model.parameters())
        self._graphs: dict[Hashable, _Graph] = {}
        self._seen: Counter[Hashable] = Counter()
        # That whose gradients the parameters hold.
        self._last: _Graph | None = None
        self.is_on = trial.replayable and devices.can_capture(trial.device) and not trial.spec.parallelism

    def run(self, passes: Callable[[Any], Outcome], batch: Any) -> Outcome:
        """`passes` clears the gradients, and goes forward and backward through a batch."""
        leaves, layout = tree_flatten(batch)
        shape = (layout, *((each.shape, each.dtype) if isinstance(each, Tensor) else each for each in leaves))
        if (graph := self._graphs.get(shape)) is None:
            self._last = None
            self._seen[shape] += 1
            if self._seen[shape] <= _WARM_UP_STEPS or len(self._graphs) >= _MOST_GRAPHS:
                return passes(batch)
            self._capture(shape, lambda own: passes(tree_unflatten(own, layout)), leaves)
            if (graph := self._graphs.get(shape)) is None:
                return passes(batch)
        for own, given in zip(graph.inputs, _tensors(leaves), strict=True):
            own.copy_(given)
        graph.captured.replay()
        if graph is not self._last:
            self._last = graph
            for parameter, gradient in zip(self._parameters, graph.gradients, strict=True):
                parameter.grad = gradient
        return graph.outcome

    def give_up(self) -> bool:
        """From now on, steps run as they are. Returns whether that freed any memory."""
        had_graphs, self.is_on, self._last = bool(self._graphs), False, None
        self._graphs.clear()
        return had_graphs

    def _capture(self, shape: Hashable, passes: Callable[[list[Any]], Outcome], leaves: list[Any]) -> None:
        """Nothing is computed meanwhile, so a failure leaves the weights and statistics as they were."""
        own = [each.clone() if isinstance(each, Tensor) else each for each in leaves]
        self._trial.strategy.clear_gradients()
        try:
            earlier = next((each.captured for each in self._graphs.values()), None)
            captured, outcome = devices.capture(self._device, lambda: passes(own), earlier)
        except RuntimeError as error:
            self._trial.run.notice(f"Steps are launched one by one, since no CUDA graph was made: {error!s:.200}")
            self.give_up()
            return
        self._graphs[shape] = _Graph(captured, _tensors(own), [each.grad for each in self._parameters], outcome)
        room = _MOST_MEMORY * devices.allowed_memory(self._device, self._trial.spec.resources)
        if devices.reserved_memory(self._device) > room:
            self.give_up()


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [each for each in leaves if isinstance(each, Tensor)]
