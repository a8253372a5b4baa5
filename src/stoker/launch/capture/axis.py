"""One axis of steps for all printed lines, whether they count in steps, in epochs, in both or not at all."""

from dataclasses import dataclass


@dataclass
class Axis:
    """Its fields are kept between attempts, so that a script which goes back to a checkpoint gets the same steps."""

    now: int = 0
    epoch: int | None = None
    # The step at which this epoch began, and how many the last one had. Both stay 0 while a count never restarts.
    base: int = 0
    stride: int = 0
    # The last count, out of how many, and how far it was from the one before.
    count: int | None = None
    total: int | None = None
    gap: int = 1
    # How much of an epoch lies between two lines, where that is all that they tell.
    unit: float | None = None
    # Until the first line of a later attempt.
    is_lost: bool = False

    def at_count(self, epoch: int | None, count: int, total: int | None) -> int:
        if self.count is None:
            self.base = self.stride = 0
        elif self.is_lost and epoch is None and total and self.total and not self.stride:
            # A bar over `range(start, end)` counts only the steps that are left.
            self.base = max(0, self.base + self.total - total)
        elif self.is_lost and not self._is_later(epoch):
            self._go_back_to(epoch)
        elif count < self.count or (epoch != self.epoch and (count == self.count or self.stride)):
            self.stride = self.total or max(self.count, self.count + self.gap - count)
            self.base += self.stride * self._epochs_until(epoch)
        elif count > self.count:
            self.gap = count - self.count
        self.epoch, self.count, self.total, self.now, self.is_lost = epoch, count, total, self.base + count, False
        return self.now

    def at_epoch(self, epoch: int | None) -> int | None:
        """For a line with no count. None if it cannot be placed."""
        if self.count is not None:
            return None if self.is_lost else self.now
        if epoch is None:
            self.now = max(1, self.now + self.is_lost) if self.epoch is None else self.now
        elif self.epoch is None:
            self.now = self.base = max(epoch, self.now)
        elif self.is_lost and not self._is_later(epoch):
            self._go_back_to(epoch)
            self.now = self.base
        elif epoch != self.epoch:
            start = self.now + (epochs := self._epochs_until(epoch))
            self.stride, self.base, self.now = (start - self.base) // epochs, start, start
        self.epoch, self.is_lost = self.epoch if epoch is None else epoch, False
        return self.now

    def at_progress(self, epochs: float) -> int | None:
        """Lines are numbered, by a rule that also holds after a resume."""
        if self.count is not None:
            return self.at_epoch(None)
        if epochs and not self.unit:
            self.unit = epochs / (self.now + 1)
        step = round(epochs / self.unit) if self.unit else 0
        self.now, self.is_lost = step if self.is_lost else max(self.now, step), False
        return self.now

    def reach(self, step: int) -> None:
        """Where lines are only numbered, this one has taken a further step."""
        if self.count is None:
            self.now = max(self.now, step)

    def begin_attempt(self, *, goes_on: bool) -> None:
        """`goes_on` decides only for lines that tell nothing of where they are."""
        self.is_lost = True
        if not goes_on and self.count is self.epoch is self.unit is None:
            self.now = 0

    def _is_later(self, epoch: int | None) -> bool:
        return epoch is not None and self.epoch is not None and epoch > self.epoch

    def _epochs_until(self, epoch: int | None) -> int:
        # One that goes back begins another training, such as the next fold.
        return 1 if epoch is None or self.epoch is None else max(1, epoch - self.epoch)

    def _go_back_to(self, epoch: int | None) -> None:
        self.base = 0 if epoch is None or self.epoch is None else max(0, self.base - (self.epoch - epoch) * self.stride)
