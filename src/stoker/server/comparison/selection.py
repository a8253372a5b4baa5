"""The runs that a table is made of, each with its settings under dotted keys."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Select, String, cast, exists, false, func, or_, select, true
from sqlalchemy.orm import Session, aliased

from stoker.runtime.errors import NotFoundError
from stoker.runtime.redaction import HIDDEN
from stoker.runtime.variables import looks_secret
from stoker.server.people.person import Person
from stoker.store.find import find_run
from stoker.store.ranking import shortfall
from stoker.store.tables import DatasetRow, MemberRow, RunRow, SweepRow

_FIELDS = ("id", "name", "state", "user", "kind", "project", "sweep", "dataset", "step")
# As text, which pydantic reads several times as fast.
_DOCUMENTS = (RunRow.spec, RunRow.summary, RunRow.tags, MemberRow.point)


@dataclass(slots=True)
class Entry:
    """One run."""

    fields: dict[str, Any]
    # Its spec as it was resolved, and in a sweep the values that were chosen for it.
    spec: dict[str, Any]
    point: dict[str, Any] | None
    values: dict[str, float]
    # Why it counts in no mean.
    shortfall: str | None
    ended: float | None

    @property
    def id(self) -> str:
        return self.fields["id"]  # type: ignore[no-any-return]


def named(session: Session, references: Sequence[str]) -> ColumnElement[bool]:
    """The condition that a run is one of these. A name stands for all runs and sweeps that have it.

    Raises:
        NotFoundError: If a reference is no run, sweep, project or tag.
    """
    if not references:
        return true()
    tags = func.json_each(RunRow.tags).table_valued("value")
    # In the order in which a word is tried.
    meanings: list[Callable[[Collection[str]], ColumnElement[bool]]] = [
        RunRow.id.in_,
        lambda words: RunRow.name.in_(words) | RunRow.sweep.in_(_sweeps(words)),
        RunRow.project.in_,
        lambda words: exists().select_from(tags).where(tags.c.value.in_(words)),
    ]
    meant: list[list[str]] = [[] for _ in meanings]
    for word in references:
        for meaning, words in zip(meanings, meant, strict=True):
            if session.scalar(select(RunRow.id).where(meaning([word])).limit(1)):
                words.append(word)
                break
        else:
            meant[0] += _by_prefix(session, word)
    condition = or_(false(), *(meaning(words) for meaning, words in zip(meanings, meant, strict=True) if words))
    # The further trainings of a command, but not those of a sweep's runs, which stand for their settings alone.
    return condition | RunRow.parent.in_(select(RunRow.id).where(condition, RunRow.sweep.is_(None)).correlate(None))


def _sweeps(words: Collection[str]) -> Select[str]:
    return select(SweepRow.id).where(SweepRow.id.in_(words) | SweepRow.name.in_(words))


def _by_prefix(session: Session, word: str) -> list[str]:
    """The run whose id starts so. Nothing for a sweep that has no runs."""
    try:
        return [] if session.scalar(_sweeps([word])) else [find_run(session, word).id]
    except NotFoundError:
        raise NotFoundError(f"There is no run, sweep, project or tag {word!r}. `stoker ls` lists runs.") from None


def read_entries(session: Session, person: Person, condition: ColumnElement[bool]) -> list[Entry]:
    """Oldest first. A shell has no results, so it is none of them."""
    datasets = {row.id: f"{row.name}@{row.version}" for row in session.scalars(select(DatasetRow))}
    columns: list[Any] = [*(RunRow.__table__.c[key] for key in _FIELDS), *(cast(each, String) for each in _DOCUMENTS)]
    parent = aliased(RunRow)
    columns += (func.coalesce(RunRow.program, parent.program), cast(parent.spec, String))
    query = select(RunRow.stopped_early, RunRow.ended, *columns).outerjoin(MemberRow, MemberRow.run == RunRow.id)
    query = query.outerjoin(parent, parent.id == RunRow.parent).where(~RunRow.shell)
    entries, masks = [], _Masks(person)
    for row in session.connection().execute(query.where(condition).order_by(RunRow.created, MemberRow.number)):
        stopped_early, ended, *own, spec, summary, tags, point, code, inherited = row
        fields = dict(zip(_FIELDS, own, strict=True))
        fields["code"], fields["tags"] = code, ",".join(sorted(_parse(tags)))
        fields["dataset"] = datasets.get(fields["dataset"], fields["dataset"])
        spec, point = _parse(spec), point and _parse(point)
        if inherited:
            # A further training of a command has only what `stoker.init` adds.
            spec = _parse(inherited) | spec
        if "env" in spec:
            spec["env"] = masks.over("env", spec["env"], fields["user"])
        point = point and {key: masks.over(key, value, fields["user"]) for key, value in point.items()}
        why = shortfall(fields["state"], stopped_early)
        entries.append(Entry(fields, _flatten(spec, "", {}), point, _parse(summary), why, ended))
    return entries


def _flatten(values: Mapping[str, Any], prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
    for key, value in values.items():
        if type(value) is dict:
            _flatten(value, f"{prefix}{key}.", flat)
        else:
            flat[prefix + key] = value
    return flat


class _Masks:
    """Numbers the values of `env` that must not be shown, so that they still tell runs apart.

    Each owner's are numbered apart, or a run of one's own would test a guess at another's.
    """

    def __init__(self, person: Person) -> None:
        self._person = person
        self._numbers: dict[tuple[str, str, str], int] = {}

    def over(self, key: str, value: Any, owner: str) -> Any:
        section, _, name = key.partition(".")
        if section != "env":
            return value
        if isinstance(value, dict):
            return {inner: self.over(f"{key}.{inner}", each, owner) for inner, each in value.items()}
        if self._person.controls(owner) and not looks_secret(name, str(value)):
            return value
        return f"{HIDDEN} {self._numbers.setdefault((owner, name, str(value)), len(self._numbers) + 1)}"


def _parse(text: str) -> Any:
    """A path that is not UTF-8 is stored with surrogates, which pydantic refuses."""
    if "\\ud" in text:
        return from_json(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
    return from_json(text)
