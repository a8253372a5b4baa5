"""Each run's history: its metrics, and the events that go with them.

New points land in batches, which `settle` folds into each metric's chunks. Readers see both.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from sqlalchemy import (
    JSON,
    ColumnElement,
    Executable,
    ScalarResult,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    text,
    tuple_,
)
from sqlalchemy.orm import Session

from stoker.runtime.journal import pack_series, unpack_series
from stoker.store.points import STEP, VALUE, Points, Wholes, as_points, pack, pack_rising, unpack, unpack_rising
from stoker.store.tables import AttemptRow, BatchRow, ChunkRow, EventRow, RunRow

# New points are merged into a chunk smaller than this, so that points which trickle in still pack well.
_OPEN_POINTS = 256
_CHUNK_POINTS = 16_384
# The attempt under which hardware readings are filed. They record what happened, so no resume cuts them.
UNCUT = 0
MEDIA = ("image", "text", "table", "histogram")
_CUT_EVENTS = (*MEDIA, "span")
_NEW_BATCH = insert(BatchRow)
# Each name costs one look into the index, however many chunks it has. A full chunk's bytes are not read.
_LAST_CHUNKS = text(
    f"""SELECT name, serial, attempt, segment, count AS length, iif(count < {_OPEN_POINTS}, points, NULL) AS points,
    iif(count < {_OPEN_POINTS}, segments, NULL) AS segments FROM json_each(:names) AS wanted CROSS JOIN chunks
    WHERE chunks.rowid = (SELECT rowid FROM chunks WHERE run = :run AND name = wanted.value ORDER BY serial DESC)"""
).bindparams(bindparam("names", type_=JSON))
# Built once, since building a statement takes longer than answering it.
_OF_METRIC = (ChunkRow.run == bindparam("run"), ChunkRow.name == bindparam("name"))
_CHUNKS = select(ChunkRow.points).where(*_OF_METRIC).order_by(ChunkRow.serial)
_NEWEST_CHUNKS = select(ChunkRow.points).where(*_OF_METRIC).order_by(ChunkRow.serial.desc()).limit(bindparam("most"))
_COUNT = select(func.sum(ChunkRow.count)).where(*_OF_METRIC)
_BATCHES = (
    select(BatchRow.attempt, BatchRow.segment, BatchRow.series)
    .where(BatchRow.run == bindparam("run"))
    .order_by(BatchRow.id)
)

# Steps, milliseconds and values in turn.
Flat = Sequence[float]


def append(session: Session, run: str, series: Mapping[str, Flat], attempt: int, segment: int) -> None:
    if sum(map(len, series.values())) >= 3 * _OPEN_POINTS * len(series):
        settle(session, run, (attempt, segment, series))
    else:
        row = {"run": run, "attempt": attempt, "segment": segment, "series": pack_series(series)}
        session.connection().execute(_NEW_BATCH, row)


def settle(session: Session, run: str, *more: tuple[int, int, Mapping[str, Flat]]) -> None:
    waiting: defaultdict[str, list[tuple[int, int, Flat]]] = defaultdict(list)
    batches = [(attempt, segment, unpack_series(series)) for attempt, segment, series in _batches(session, run)]
    for attempt, segment, series in (*batches, *more):
        for name, flat in series.items():
            waiting[name].append((attempt, segment, flat))
    if not waiting:
        return
    lasts = {last.name: last for last in session.execute(_LAST_CHUNKS, {"run": run, "names": list(waiting)})}
    rows = [
        {"run": run, "name": name, **chunk}
        for name, parts in waiting.items()
        for chunk in _chunks_after(lasts.get(name), parts)
    ]
    session.connection().execute(insert(ChunkRow).prefix_with("OR REPLACE"), rows)
    session.execute(delete(BatchRow).where(BatchRow.run == run))


def _chunks_after(last: Any, parts: Sequence[tuple[int, int, Flat]]) -> Iterator[dict[str, Any]]:
    serial = last.serial + 1 if last else 0
    for attempt, same in groupby(parts, key=itemgetter(0)):
        _, marks, flats = zip(*same, strict=True)
        segments, points = np.repeat(marks, [len(flat) // 3 for flat in flats]), as_points(np.concatenate(flats))
        if last and last.points and last.attempt == attempt:
            serial = last.serial
            segments = np.concatenate([_segments(last, last.length), segments])
            points = np.concatenate([unpack(last.points), points])
        for start in range(0, len(points), _CHUNK_POINTS):
            part = slice(start, start + _CHUNK_POINTS)
            yield {"serial": serial, "attempt": attempt, **_contents(points[part], segments[part])}
            serial += 1
        last = None


class Reader:
    """One run's metrics, a part at a time, so that memory does not grow with their length."""

    def __init__(self, session: Session, run: str) -> None:
        self._session, self._run = session, run
        self._batches = [series for _, _, series in _batches(session, run)]

    def names(self, among: Collection[str] | None = None) -> list[str]:
        settled = self._session.scalars(select(ChunkRow.name).where(ChunkRow.run == self._run).distinct())
        return sorted(name for name in set(settled).union(*self._batches) if among is None or name in among)

    def parts(self, name: str) -> Iterator[Points]:
        for packed in self._ask(_CHUNKS, name):
            yield unpack(packed)
        if newest := self._newest(name):
            yield np.concatenate(newest)

    def count(self, name: str) -> int:
        return (self._ask(_COUNT, name).one() or 0) + sum(map(len, self._newest(name)))

    def end(self, name: str, least: int) -> Points:
        """At least this many points, where it has them."""
        settled = map(unpack, reversed(self._ask(_NEWEST_CHUNKS, name, most=least // _OPEN_POINTS + 2).all()))
        return np.concatenate([np.empty((0, 3)), *settled, *self._newest(name)])

    def _newest(self, name: str) -> list[Points]:
        return [as_points(unpack_series({name: series[name]})[name]) for series in self._batches if name in series]

    def _ask(self, query: Executable, name: str, **more: int) -> ScalarResult[Any]:
        return self._session.connection().scalars(query, {"run": self._run, "name": name, **more})


def stamp(name: str) -> ColumnElement[str]:
    """For a query of runs: a text that changes with this metric's points, and not with each hardware reading."""
    chunks = select(func.json_array(func.sum(ChunkRow.count), func.max(literal_column("chunks.rowid"))))
    named = func.json_each(BatchRow.series).table_valued("key")
    parts = (
        chunks.where(ChunkRow.run == RunRow.id, ChunkRow.name == name),
        select(func.sum(BatchRow.id)).join(named, named.c.key == name).where(BatchRow.run == RunRow.id),
        # A curve that a resume has cut can grow back to the same length.
        select(func.sum(AttemptRow.journal_offset)).where(AttemptRow.run == RunRow.id),
    )
    return func.json_array(*(part.scalar_subquery() for part in parts))


def read(session: Session, run: str, names: Collection[str] | None = None) -> dict[str, Points]:
    reader = Reader(session, run)
    return {name: np.concatenate(list(reader.parts(name))) for name in reader.names(names)}


def last_values(session: Session, run: str) -> dict[str, float]:
    reader = Reader(session, run)
    return {name: float(reader.end(name, 1)[-1, VALUE]) for name in reader.names()}


def cut_at_mark(session: Session, run: str, attempt: int, journal_offset: int) -> None:
    """Forget all that was logged after a checkpoint."""
    mark = (attempt, journal_offset)
    events_after = (EventRow.kind.in_(_CUT_EVENTS), tuple_(EventRow.attempt, EventRow.segment) >= mark)
    session.execute(delete(EventRow).where(EventRow.run == run, *events_after))
    reaching = tuple_(ChunkRow.attempt, ChunkRow.segment) >= mark
    _cut(session, run, reaching, lambda chunk, _, segments: (segments < journal_offset) & (chunk.attempt == attempt))


def cut_from_step(session: Session, run: str, step: int) -> None:
    """Forget this step and all later ones."""
    session.execute(delete(EventRow).where(EventRow.run == run, EventRow.kind.in_(_CUT_EVENTS), EventRow.step >= step))
    _cut_steps(session, run, step, ChunkRow.attempt != UNCUT)


def cut_curve(session: Session, run: str, name: str, step: int) -> None:
    """Forget one metric from this step on."""
    _cut_steps(session, run, step, ChunkRow.name == name)


def cut_media(session: Session, run: str, kind: str, name: str, step: int) -> None:
    """The same for the images, texts, tables or histograms of one name."""
    named = EventRow.kind == kind, EventRow.data["name"].as_string() == name
    session.execute(delete(EventRow).where(EventRow.run == run, *named, EventRow.step >= step))


def forget_captured(session: Session, run: str, names: Collection[str]) -> None:
    """What the program itself logged under these names stays."""
    settle(session, run)
    session.execute(delete(ChunkRow).where(ChunkRow.run == run, ChunkRow.attempt == UNCUT, ChunkRow.name.in_(names)))


def last_step(session: Session, run: str) -> int:
    """Of the settled curves, but for hardware readings, which only borrow their steps."""
    is_reading = ChunkRow.name.startswith("cpu/") | ChunkRow.name.startswith("gpu/")
    return session.scalar(select(func.max(ChunkRow.highest_step)).where(ChunkRow.run == run, ~is_reading)) or 0


def _cut_steps(session: Session, run: str, step: int, which: ColumnElement[bool]) -> None:
    _cut(session, run, which & (ChunkRow.highest_step >= step), lambda _, points, __: points[:, STEP] < step)


def _cut(
    session: Session, run: str, which: ColumnElement[bool], stays: Callable[[ChunkRow, Points, Wholes], Any]
) -> None:
    settle(session, run)
    reaching = select(ChunkRow).where(ChunkRow.run == run, which).execution_options(populate_existing=True)
    for chunk in session.scalars(reaching).all():
        points, segments = unpack(chunk.points), _segments(chunk, chunk.count)
        if (kept := stays(chunk, points, segments)).any():
            for column, value in _contents(points[kept], segments[kept]).items():
                setattr(chunk, column, value)
        else:
            session.delete(chunk)
    session.flush()


def events(session: Session, run: str, kind: str) -> Sequence[EventRow]:
    return session.scalars(
        select(EventRow).where(EventRow.run == run, EventRow.kind == kind).order_by(EventRow.id)
    ).all()


def _batches(session: Session, run: str) -> list[tuple[int, int, Mapping[str, str]]]:
    rows = session.connection().execute(_BATCHES, {"run": run})
    return [(attempt, segment, series) for attempt, segment, series in rows]


def _segments(chunk: Any, count: int) -> Wholes:
    return unpack_rising(chunk.segments) if chunk.segments else np.full(count, chunk.segment)


def _contents(points: Points, segments: Wholes) -> dict[str, Any]:
    return {
        "count": len(points),
        "highest_step": int(points[:, STEP].max()),
        "points": pack(points),
        "segment": int(segments[-1]),
        "segments": pack_rising(segments) if segments[0] != segments[-1] else None,
    }
