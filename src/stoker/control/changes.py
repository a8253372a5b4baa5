"""Tells listeners which things have changed, once the change is committed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from sqlalchemy.orm import Session

from stoker.store.tables import DatasetRow, JobRow, MemberRow, RunRow, SweepRow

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


def note_flushed(session: Session, *_: object) -> None:
    """Adds what a session is about to write to the set in its `info["changes"]`."""
    changes: set[Change] = session.info["changes"]
    for row in (*session.new, *session.deleted, *filter(session.is_modified, session.dirty)):
        if isinstance(row, RunRow):
            changes.add(("run", row.id))
        elif isinstance(row, DatasetRow):
            changes.add(("dataset", row.id))
        elif isinstance(row, JobRow):
            changes.add(("job", row.id))
        elif isinstance(row, SweepRow):
            changes.add(("sweep", row.id))
        elif isinstance(row, MemberRow):
            changes.add(("sweep", row.sweep))
