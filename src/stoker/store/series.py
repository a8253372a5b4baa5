"""Each run's history: its metrics, and the events that go with them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, delete, func, insert, select, tuple_
from sqlalchemy.orm import Session

from stoker.store.points import STEP, VALUE, Points, pack, unpack
from stoker.store.tables import ChunkRow, EventRow

# New points are merged into a chunk smaller than this, so that points which trickle in still pack well.
_OPEN_POINTS = 256
_CHUNK_POINTS = 16_384
# The attempt under which hardware readings are filed. They record what happened, so no resume cuts them.
UNCUT = 0
_CUT_EVENTS = ("image", "span")


def append(session: Session, run: str, series: Mapping[str, Points], attempt: int, segment: int) -> None:
    tails = {tail.name: tail for tail in _tails(session, run, series.keys())}
    rows = []
    for name, points in series.items():
        tail = tails.get(name)
        serial = tail.serial + 1 if tail else 0
        if tail and (tail.attempt, tail.segment) == (attempt, segment) and tail.length < _OPEN_POINTS:
            serial, points = tail.serial, np.concatenate([unpack(tail.points), points])
        for start in range(0, len(points), _CHUNK_POINTS):
            place = {"run": run, "name": name, "serial": serial + start // _CHUNK_POINTS}
            rows.append({**place, "attempt": attempt, "segment": segment, **_contents(points[start:][:_CHUNK_POINTS])})
    if rows:
        session.connection().execute(insert(ChunkRow).prefix_with("OR REPLACE"), rows)


def read(session: Session, run: str, names: Collection[str] | None = None) -> dict[str, Points]:
    query = select(ChunkRow.name, ChunkRow.points).where(ChunkRow.run == run).order_by(ChunkRow.name, ChunkRow.serial)
    chunks = defaultdict(list)
    for name, packed in session.execute(query if names is None else query.where(ChunkRow.name.in_(names))):
        chunks[name].append(unpack(packed))
    return {name: np.concatenate(parts) for name, parts in chunks.items()}


def recent(session: Session, run: str, name: str, least: int) -> Points:
    """The end of a series: at least this many points, where it has them."""
    query = select(ChunkRow.points).where(ChunkRow.run == run, ChunkRow.name == name).order_by(ChunkRow.serial.desc())
    chunks = session.scalars(query.limit(least // _OPEN_POINTS + 2)).all()
    return np.concatenate([np.empty((0, 3)), *map(unpack, reversed(chunks))])


def last_values(session: Session, run: str) -> dict[str, float]:
    return {tail.name: float(unpack(tail.points)[-1, VALUE]) for tail in _tails(session, run)}


def cut_at_mark(session: Session, run: str, attempt: int, journal_offset: int) -> None:
    """Forget all that was logged after a checkpoint."""
    for table, kept in ((ChunkRow, ()), (EventRow, (EventRow.kind.in_(_CUT_EVENTS),))):
        is_later = tuple_(table.attempt, table.segment) >= (attempt, journal_offset)
        session.execute(delete(table).where(table.run == run, is_later, *kept))


def cut_from_step(session: Session, run: str, step: int) -> None:
    """Forget this step and all later ones."""
    session.execute(delete(EventRow).where(EventRow.run == run, EventRow.kind.in_(_CUT_EVENTS), EventRow.step >= step))
    _cut_chunks(session, run, step, ChunkRow.attempt != UNCUT)


def cut_curve(session: Session, run: str, name: str, step: int) -> None:
    """Forget one metric from this step on."""
    _cut_chunks(session, run, step, ChunkRow.name == name)


def _cut_chunks(session: Session, run: str, step: int, which: ColumnElement[bool]) -> None:
    reaching = select(ChunkRow).where(ChunkRow.run == run, which, ChunkRow.highest_step >= step)
    for chunk in session.scalars(reaching).all():
        points = unpack(chunk.points)
        if len(points := points[points[:, STEP] < step]):
            for column, value in _contents(points).items():
                setattr(chunk, column, value)
        else:
            session.delete(chunk)
    session.flush()


def events(session: Session, run: str, kind: str) -> Sequence[EventRow]:
    return session.scalars(
        select(EventRow).where(EventRow.run == run, EventRow.kind == kind).order_by(EventRow.id)
    ).all()


def _contents(points: Points) -> dict[str, Any]:
    return {"count": len(points), "highest_step": int(points[:, STEP].max()), "points": pack(points)}


def _tails(session: Session, run: str, names: Collection[str] | None = None) -> Sequence[Any]:
    columns = (ChunkRow.name, ChunkRow.attempt, ChunkRow.segment, ChunkRow.count.label("length"), ChunkRow.points)
    newest = select(ChunkRow.name, func.max(ChunkRow.serial)).where(ChunkRow.run == run).group_by(ChunkRow.name)
    if names is not None:
        newest = newest.where(ChunkRow.name.in_(names))
    is_tail = tuple_(ChunkRow.name, ChunkRow.serial).in_(newest)
    return session.execute(select(*columns, ChunkRow.serial).where(ChunkRow.run == run, is_tail)).all()
