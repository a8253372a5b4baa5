"""A fork resumes from another run's checkpoint. This keeps what the checkpoint holds from undoing what was changed."""

import math
from collections.abc import Sequence
from typing import Any

from torch.optim import Optimizer

from stoker.runtime.checkpoints import INHERITED
from stoker.runtime.errors import StokerError
from stoker.runtime.provenance import Lineage
from stoker.runtime.run import Run
from stoker.spec.repeats import SAME_RESULT
from stoker.training.feeds import Feed, StreamFeed
from stoker.training.judge import Judge


def steps_for(epochs: float, batches_per_epoch: int, run: Run) -> int:
    """The step at which this many epochs are done. A fork's first steps may have had batches of another size."""
    steps, lineage = max(1, math.ceil(epochs * batches_per_epoch - 1e-9)), Lineage.read(run.attempt.run)
    if lineage and lineage.step is not None and lineage.epochs_done is not None:
        steps += lineage.step - lineage.batches_done(batches_per_epoch)
    return steps


class Fork:
    """Made before the checkpoint is loaded, while the optimizers and the feed are as the fork's own spec has them."""

    def __init__(self, run: Run, lineage: Lineage, optimizers: Sequence[Optimizer], feed: Feed) -> None:
        self._run, self.lineage, self._optimizers, self._feed = run, lineage, optimizers, feed
        self._accumulate = feed.accumulate
        self._settings = [_numbers_in(group) for optimizer in optimizers for group in optimizer.param_groups]

    @classmethod
    def beginning(cls, run: Run, optimizers: Sequence[Optimizer], feed: Feed) -> "Fork | None":
        """None unless the run goes on from its parent's checkpoint. Its own ones hold the changes already."""
        restored = next((each for each in run.checkpoints.listed() if each.path == run.restored), None)
        lineage = Lineage.read(run.attempt.run) if restored and restored.mark.attempt == INHERITED else None
        return cls(run, lineage, optimizers, feed) if lineage else None

    @property
    def trains_otherwise(self) -> bool:
        return any(key.partition(".")[0] not in SAME_RESULT for key in self.lineage.changes)

    def apply(self, judge: Judge) -> None:
        """Call it once the checkpoint is loaded."""
        lineage, feed = self.lineage, self._feed
        if lineage.has_changed("optimizer", "params", "parallel"):
            groups = (group for optimizer in self._optimizers for group in optimizer.param_groups)
            for group, settings in zip(groups, self._settings, strict=True):
                group.update(settings)
        if lineage.has_changed("accumulate", "batch_size"):
            feed.accumulate = self._accumulate
        if lineage.has_changed("batch_size") and isinstance(feed, StreamFeed):
            raise StokerError("batch_size: an iterable dataset's place is counted in batches, so a fork must keep it.")
        if lineage.has_changed("batch_size") and feed.batches_per_epoch:
            feed.epoch, feed.taken = divmod(lineage.batches_done(feed.batches_per_epoch), feed.batches_per_epoch)
        # The parent's best until then may have given way to a later one, and a score must have its checkpoint.
        best = self._run.checkpoints.best()
        judge.lowest = math.inf if best is None or best.mark.cost is None else best.mark.cost
        if self.trains_otherwise:
            judge.since_best = 0


def _numbers_in(group: dict[str, Any]) -> dict[str, Any]:
    """The loop sets the rate at each step, and switches such as `fused` belong with the saved state."""
    return {key: value for key, value in group.items() if type(value) in (int, float, tuple) and key != "lr"}
