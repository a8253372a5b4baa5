"""What each kind of journal record must hold. Any program can write one, and a pushed run brings its own."""

import time
from functools import cache
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from stoker.runtime.journal import Record
from stoker.runtime.limits import MAX_NAME_LENGTH
from stoker.runtime.media import MAX_BINS
from stoker.spec.limits import MAX_SPEC_VALUES
from stoker.store.points import VALUE

Whole = Annotated[int, Field(ge=0, lt=2**53)]
Amount = Annotated[float, Field(ge=0, le=1e15)]
Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
Text = Annotated[str, Field(max_length=2**20)]
Cell = Text | bool | int | FiniteFloat | None
Bins = Annotated[list[FiniteFloat], Field(max_length=MAX_BINS + 1)]


def _holds_points(series: dict[str, Any]) -> dict[str, Any]:
    if not series or any(not len(flat) or len(flat) % 3 for flat in series.values()):
        raise ValueError("not whole points")
    places = np.frombuffer(b"".join(series.values())).reshape(-1, 3)[:, :VALUE]
    if not 0 <= places.min() <= places.max() < 2**53:
        raise ValueError("a step or a time is out of range")
    return series


def _is_storable(spec: dict[str, Any]) -> dict[str, Any]:
    to_json(spec)
    return spec


Series = Annotated[dict[Name, Any], AfterValidator(_holds_points)]
_FIELDS: dict[str, dict[str, Any]] = {
    "points": {"series": Series},
    "scalars": {"series": Series, "first_steps": dict[Name, Whole], "replaced": NotRequired[dict[Name, Whole]]},
    "results": {"values": Annotated[dict[Name, float], Field(max_length=1000)]},
    "withdrawn": {"names": list[Name]},
    "redone": {"of": Name, "name": Name, "step": Whole},
    "config": {"params": Annotated[dict[str, Any], AfterValidator(_is_storable)]},
    "reading": {"values": dict[Name, float], "joules": Amount | None},
    "started": {"phase": Name, "pids": list[Whole]},
    "mark": {},
    "saved": {},
    "restored": {"step": Whole, "attempt": Whole, "journal_offset": Whole},
    "rewound": {"step": Whole},
    "settings": {"spec": Annotated[dict[str, Any], AfterValidator(_is_storable)]},
    "plan": {"total_steps": Whole, "steps_per_epoch": NotRequired[Whole | None], "device": NotRequired[Text | None]},
    "labels": {"project": Text | None, "tags": Text | list[Text]},
    "unused": {"keys": Annotated[list[Text], Field(max_length=MAX_SPEC_VALUES)]},
    "accumulate": {"pieces": Whole},
    "phase": {"name": Name},
    "timing": {"seconds": dict[Name, Annotated[float, Field(allow_inf_nan=False)]]},
    "resumed": {"exact": bool, "because": Text},
    "finished": {"reason": Text | None},
    "error": {"message": Text, "retry": bool},
    "notice": {"message": Text},
    "verdict": {"verdict": Text, "warnings": Annotated[list[Text], Field(max_length=100)]},
    "span": {
        "name": Name,
        "number": NotRequired[Whole | None],
        "first_step": NotRequired[Whole],
        "step": Whole,
        "began": Amount,
    },
    "text": {"name": Name, "step": Whole, "text": Text},
    "table": {"name": Name, "step": Whole, "columns": list[Text], "rows": list[list[Cell]], "total": Whole},
    "histogram": {"name": Name, "step": Whole, "edges": Bins, "counts": Bins},
    "image": {"name": Name, "step": Whole, "file": Annotated[str, Field(pattern=r"^\w{1,40}\.(png|jpg)$")]},
}


@cache
def _shape(kind: str) -> TypeAdapter[Record]:
    timed = {} if kind == "points" else {"time": Annotated[float, Field(ge=0, le=1e12)]}
    return TypeAdapter(TypedDict(kind, {"kind": str, **timed, **_FIELDS[kind]}))  # type: ignore[operator]


def checked(record: Record) -> Record | None:
    """None for a kind that this version has no use for. One that is malformed becomes a notice."""
    if (kind := record["kind"]) not in _FIELDS:
        return None
    try:
        return _shape(kind).validate_python(record)
    except ValidationError:
        return malformed(kind)


def malformed(kind: str) -> Record:
    return notice(f"A malformed record ({kind}) was left out.")


def notice(message: str) -> Record:
    return {"kind": "notice", "time": time.time(), "message": message}
