"""Journals what is captured. Where a script reports one number in several ways, only the best way makes a curve."""

import math
import time
from array import array
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from stoker.runtime.folders import AttemptFolder, new_id
from stoker.runtime.images import encode_image
from stoker.runtime.journal import BUFFERED_POINTS, Journal
from stoker.runtime.limits import MAX_METRICS, MAX_NAME_LENGTH, Allowance
from stoker.runtime.metric_names import meaning
from stoker.runtime.redaction import masked
from stoker.runtime.reports import OPENING


class Source(IntEnum):
    """The best first."""

    # `run.log`, which has a journal of its own.
    OWN = 0
    PATTERNS = 1
    NAMED_TENSORBOARD = 2
    WANDB = 3
    TENSORBOARD = 4
    PRINTED = 5


@dataclass
class _Curve:
    source: Source
    name: str
    is_stored: bool = False
    is_left_out: bool = False
    opening: list[float] = field(default_factory=list)
    last_step: int | None = None
    # Steps, milliseconds and values in turn, which the journal does not have yet.
    points: list[float] = field(default_factory=list)


class Curves:
    def __init__(
        self, attempt: AttemptFolder, journal: Journal, secrets: list[str], earlier: Mapping[str, Any]
    ) -> None:
        """`earlier` is the `state` of the attempt before."""
        self._attempt, self._journal, self._secrets = attempt, journal, secrets
        self._allowance = Allowance(attempt.path, self.notice)
        self._curves: dict[tuple[Source, str], _Curve] = {}
        self._twins: defaultdict[Hashable, list[_Curve]] = defaultdict(list)
        self._media: dict[tuple[str, str], Source] = {}
        self._waiting: dict[str, _Curve] = {}
        self._first_steps: dict[str, int] = {}
        self._replaced: dict[str, int] = {}
        self._points = 0
        # Whether a series has come in a better way than printed lines.
        self.is_reported: bool = earlier.get("is_reported", False)
        for source, name in earlier.get("curves", ()):
            self._new(Source(source), name).is_stored = source != Source.OWN

    @property
    def state(self) -> dict[str, Any]:
        curves = [key for key, curve in self._curves.items() if not curve.is_left_out]
        return {"is_reported": self.is_reported, "curves": curves}

    def names(self, source: Source) -> list[str]:
        return [name for each, name in self._curves if each == source]

    def add(self, source: Source, name: str, step: int, value: float, at: float | None = None) -> None:
        """Except from TensorBoard, which may repeat steps, a point replaces those of its curve from that step on."""
        name = name[:MAX_NAME_LENGTH]
        is_new = (source, name) not in self._curves
        if not 0 <= step < 2**53 or (is_new and len(self._curves) > 2 * MAX_METRICS):
            return
        curve = self._new(source, name) if is_new else self._curves[source, name]
        if len(curve.opening) < OPENING:
            self._note_opening(curve, value)
        if curve.is_left_out or source == Source.OWN or not self._allowance.points({name: value}):
            return
        if curve.last_step is None:
            if self._attempt.number > 1:
                # Curves count in steps or in epochs, so each tells for itself how much is being done again.
                self._first_steps[name] = step
        elif step <= curve.last_step and source not in (Source.TENSORBOARD, Source.NAMED_TENSORBOARD):
            while curve.points and curve.points[-3] >= step:
                del curve.points[-3:]
            if not curve.points and curve.is_stored:
                self._replaced[name] = min(step, self._replaced.get(name, step))
        now = time.time()
        curve.points += step, int(1000 * (at if at and 0 < at < now else now)), value
        curve.last_step, self._waiting[name] = step, curve
        self._points += 1
        if self._points > BUFFERED_POINTS:
            self.hand_over()

    def add_media(self, source: Source, kind: str, name: str, step: int, content: Mapping[str, Any]) -> None:
        """An image's `content` is its file's bytes, under `data`."""
        name = name[:MAX_NAME_LENGTH]
        is_first = (kind, name) not in self._media
        if not 0 <= step < 2**53 or self._media.setdefault((kind, name), source) != source:
            return
        if kind == "image":
            data, suffix = encode_image(content["data"])
            if not self._allowance.takes_image(len(data)):
                return
            self._attempt.images.mkdir(exist_ok=True)
            (file := self._attempt.images / f"{new_id()}{suffix}").write_bytes(data)
            content = {"file": file.name}
        elif not self._allowance.takes_media(kind, content):
            return
        if is_first and self._attempt.number > 1:
            self.event("redone", of=kind, name=name, step=step)
        self.event(kind, name=name, step=step, **content)

    def add_results(self, values: Mapping[str, float]) -> None:
        """Values for the run's summary that are no curve."""
        new = {name[:MAX_NAME_LENGTH]: value for name, value in values.items() if meaning(name) not in self._twins}
        if new and not self.is_reported:
            # A cut of a curve makes the summary anew, so they come after the last.
            self.hand_over()
            self._journal.event("results", values=new)

    def notice(self, message: str) -> None:
        self.event("notice", message=message)

    def event(self, kind: str, **fields: Any) -> None:
        self._journal.event(kind, **masked(fields, self._secrets))

    def hand_over(self) -> None:
        if series := {name: curve.points for name, curve in self._waiting.items() if curve.points}:
            self._journal.event("scalars", series=series, first_steps=self._first_steps, replaced=self._replaced)
        for curve in self._waiting.values():
            curve.points, curve.is_stored = [], True
        self._waiting, self._first_steps, self._replaced, self._points = {}, {}, {}, 0

    def _new(self, source: Source, name: str) -> _Curve:
        curve = self._curves[source, name] = _Curve(source, name)
        curve.is_left_out = self.is_reported and source == Source.PRINTED
        self._compare(curve, meaning(name))
        return curve

    def _note_opening(self, curve: _Curve, value: float) -> None:
        # TensorBoard keeps 32 bits.
        curve.opening += array("f", [value])
        if len(curve.opening) == OPENING and len(set(curve.opening)) > 1 and all(map(math.isfinite, curve.opening)):
            self._compare(curve, tuple(curve.opening))
        # One value, such as a final score, is no reason to lose the printed curves.
        if len(curve.opening) > 1 and curve.source != Source.PRINTED and not self.is_reported:
            self.is_reported = True
            self._leave_out([each for each in self._curves.values() if each.source == Source.PRINTED])

    def _compare(self, curve: _Curve, likeness: Hashable) -> None:
        (twins := self._twins[likeness]).append(curve)
        best = min(each.source for each in twins)
        taken = {each.name for each in twins if each.source == best}
        # What the spec asked for gives way only to a curve of the same name.
        worse = (each for each in twins if each.source > best)
        self._leave_out([each for each in worse if each.source >= Source.WANDB or each.name in taken])

    def _leave_out(self, curves: list[_Curve]) -> None:
        if stored := [curve.name for curve in curves if curve.is_stored]:
            self._journal.event("withdrawn", names=stored)
        for curve in curves:
            if self._waiting.get(curve.name) is curve:
                for pending in (self._waiting, self._first_steps, self._replaced):
                    pending.pop(curve.name, None)
            curve.is_left_out, curve.is_stored, curve.points = True, False, []
