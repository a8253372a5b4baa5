"""Tells listeners which things have changed, once the change is committed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Literal

Change = tuple[Literal["run", "dataset", "job", "sweep", "delivery"], str]
Listener = Callable[[Collection[Change]], object]


class ChangeFeed:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """The listener is called on the changing thread, so it must only take note."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def publish(self, changes: Collection[Change]) -> None:
        if changes:
            for listener in tuple(self._listeners):
                listener(changes)
