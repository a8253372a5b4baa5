"""Follows a program's lines, and decides which of their numbers are points of which curve."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from stoker.launch.capture.axis import Axis
from stoker.launch.capture.labels import is_rate, is_score
from stoker.launch.capture.lines import Line, read_line
from stoker.launch.capture.patterns import Patterns
from stoker.runtime.metric_names import meaning

_DIGIT = re.compile(r"\d|nan|inf", re.I)
_STEP_HEADING = re.compile(r"\W*[a-z]+\W*\d+(\W+\d+)?\W*", re.I)
_UNTITLED_BAR = re.compile(r" *\d+%\|")
_MEAN = re.compile(r"^(avg|average|mean)_")
# tqdm moves the cursor up again after an inner bar.
_INNER_BAR = "\x1b[A"
_MOST_NAMES = 1000
_MOST_WAITING = 100

# A name, a step and a value. It takes the place of the curve's points from that step on.
Add = Callable[[str, int, float], None]
# The step at which a Trainer with no bar printed this epoch with decimals, if that is known.
StepAt = Callable[[float], int | None]


@dataclass
class _Curve:
    step: int = -1
    value: float = math.nan
    # What the axis said for its last point, and whether that came from a counter or from a bar.
    place: int = -1
    is_counted: bool = False
    is_from_bar: bool = False
    # Until it shows itself to be a series.
    waiting: list[tuple[int, float]] | None = field(default_factory=list)


class PrintedCurves:
    """`known` are the names, such as the metric that `best` asks for, whose first value is already a point."""

    def __init__(
        self, add: Add, axis: Axis, known: list[str], patterns: Patterns | None = None, step_at: StepAt = lambda _: None
    ) -> None:
        self._add, self._axis, self._patterns, self._step_at = add, axis, patterns, step_at
        self._known = set(map(meaning, known))
        self._curves: dict[str, _Curve] = {}
        self._epoch: int | None = None
        self._has_epochs = False
        # For each name that may not be a metric, the first line that had it, and the epoch then.
        self._doubted: dict[str, tuple[Line, int | None]] = {}
        self._trusted: set[str] = set()
        # An evaluation that is under way or has just been announced: its split, its last count and its figures so far.
        self._split: str | None = None
        self._batch = -1
        self._partial: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._has_bar = False
        self._awaits_bar: Line | None = None

    def take(self, printed: str) -> None:
        """A line, or one state of a line that is redrawn."""
        if not _DIGIT.search(printed) and (len(printed) > 40 or not printed.strip()):
            return
        line = read_line(printed)
        if line.progress is not None and line.count is None:
            line.count = self._step_at(line.progress)
        if _INNER_BAR not in printed:
            is_trainers = bool(line.bar and _UNTITLED_BAR.match(line.text))
            self._has_bar |= is_trainers
            if self._awaits_bar and line.text.strip():
                # The Trainer's line has no step, but its bar is redrawn just after it.
                held, self._awaits_bar = self._awaits_bar, None
                self._follow(replace(held, count=line.count, total=line.total) if is_trainers else held)
        if self._has_bar and line.progress is not None and line.count is None:
            self._awaits_bar = line
        else:
            self._follow(line)

    def finish(self) -> dict[str, float]:
        """Returns the scores that made no curve, such as a final test accuracy."""
        if self._awaits_bar:
            self._follow(self._awaits_bar)
        self._end_evaluation()
        return {name: curve.value for name, curve in self._curves.items() if curve.waiting and is_score(name)}

    def _follow(self, line: Line) -> None:
        matched, step = self._patterns.search(line.text) if self._patterns else ({}, None)
        if step is not None:
            for name, value in matched.items():
                if (curve := self._curves.setdefault(name, _Curve(waiting=None))).step < step:
                    self._put(name, curve, step, value)
            return
        if matched or self._is_about_training(line):
            self._place(line, matched if self._patterns else line.values)
        elif line.epoch is not None and not line.values:
            self._epoch, self._has_epochs = line.epoch, True
        elif line.counts_steps and not self._has_epochs and _STEP_HEADING.fullmatch(line.text):
            self._epoch = line.count
        if line.split and not line.values and self._curves and (line.bar or len(line.text.split()) <= 4):
            self._split = line.split if line.is_evaluation else None

    def _is_about_training(self, line: Line) -> bool:
        """A list of settings can look much like a step's line, and must not move the axis."""
        has_place = line.count is not None or line.epoch is not None or line.progress is not None
        is_here = line.count in (None, self._axis.count) and line.epoch in (None, self._epoch)
        if line.values and self._curves and is_here and (has_place or self._epoch is not None) and not line.progress:
            return True
        for name, value in line.values.items():
            # A whole number by itself is more likely a setting, as in `precision: 16`.
            is_likely = has_place or not value.is_integer() or name in self._curves or self._split
            if name in self._trusted or meaning(name) in self._known or (is_score(name) and is_likely):
                return True
        for name, value in line.values.items():
            if (has_place or self._epoch is not None or is_score(name)) and len(self._doubted) < _MOST_NAMES:
                first, epoch = self._doubted.setdefault(name, (line, self._epoch))
                if not _is_same(first.values[name], value):
                    self._trusted.add(name)
                    self._recall(first, epoch)
                    return True
        return False

    def _recall(self, line: Line, epoch: int | None) -> None:
        """A doubted line still gets its place, unless the axis would have to go back for it."""
        if not self._patterns and (not self._curves or (line.count is not None and epoch is line.epoch is None)):
            now, self._epoch = self._epoch, epoch
            self._place(line, line.values)
            self._epoch = now

    def _place(self, line: Line, values: dict[str, float]) -> None:
        if line.epoch is not None:
            self._epoch, self._has_epochs = line.epoch, True
        if line.count is None:
            self._place_uncounted(line, values)
        elif split := self._evaluated_split(line):
            if line.count < self._batch:
                self._end_evaluation()
            self._split, self._batch = split, line.count
            self._partial |= self._within(split, values)
        else:
            self._end_evaluation()
            self._place_counted(line, line.count, values)

    def _evaluated_split(self, line: Line) -> str | None:
        """If the line counts the batches of an evaluation, and not steps."""
        axis = self._axis
        is_other_length = bool(line.total and axis.total and line.total != axis.total and not axis.is_lost)
        if line.is_evaluation:
            is_behind = not axis.is_lost and (line.count or 0) < (axis.count or 0) and self._epoch == axis.epoch
            return line.split if is_other_length or is_behind or not line.counts_steps else None
        is_same_epoch = self._epoch == axis.epoch and (line.bar == "keras" or self._has_epochs)
        return "eval" if is_other_length and is_same_epoch and not line.counts_steps else None

    def _end_evaluation(self) -> None:
        partial, self._partial, self._split, self._batch = self._partial, {}, None, -1
        if partial and (step := self._axis.at_epoch(self._epoch)) is not None:
            self._put_after(step, partial, is_sure=True)

    def _within(self, split: str, values: dict[str, float]) -> dict[str, float]:
        def title(name: str) -> str:
            stays = self._patterns or is_rate(name) or name.startswith(("train/", "val/", "test/"))
            return name if stays else f"{split}/{_MEAN.sub('', name)}"

        return {title(name): value for name, value in values.items()}

    def _place_counted(self, line: Line, count: int, values: dict[str, float]) -> None:
        axis, names = self._axis, [*line.values, *values]
        is_behind = not axis.is_lost and self._epoch == axis.epoch and count < (axis.count or 0)
        if is_behind and line.epoch is not None:
            # It is from a slower process, or from a bar that is being reset.
            return
        has_restarted = any(self._counts.get(name, -1) > count for name in names)
        place = axis.base + count if is_behind and not has_restarted else axis.at_count(self._epoch, count, line.total)
        if len(self._counts) < _MOST_NAMES:
            self._counts |= dict.fromkeys(names, count)
        for name, value in values.items():
            if not (curve := self._curve(name)):
                continue
            is_new, step = curve.step < 0, place
            if line.bar == "tqdm":
                # A postfix stays on show until it is set again, and may be set many times before the count is redrawn.
                if not is_new and (_is_same(value, curve.value) or not curve.is_from_bar):
                    continue
                if place == curve.place:
                    step = min(curve.step + 1, max(place, axis.base + (line.total or 2**53)))
            elif place < curve.step or (place == curve.step and not line.bar):
                continue
            curve.is_counted, curve.is_from_bar, curve.place = True, line.bar == "tqdm", place
            self._put(name, curve, step, value, is_sure=True)

    def _place_uncounted(self, line: Line, values: dict[str, float]) -> None:
        if self._split and line.epoch is None and not any("/" in name for name in line.values):
            values = self._within(self._split, values)
        is_sure = line.epoch is not None or line.progress is not None or not self._partial.keys().isdisjoint(values)
        # These are its final figures.
        self._partial = {name: value for name, value in self._partial.items() if name not in values}
        self._end_evaluation()
        axis = self._axis
        step = axis.at_epoch(self._epoch) if line.progress is None else axis.at_progress(line.progress)
        if step is None:
            return
        named = {}
        for name, value in values.items():
            curve, of_epoch = self._curves.get(name), re.sub("^(train/)?", r"\1epoch_", name)
            if not curve or self._patterns:
                named[name] = value
            elif curve.is_from_bar and of_epoch not in self._curves and math.isclose(value, curve.value, rel_tol=5e-3):
                continue
            elif curve.is_counted and not (is_rate(name) or name.startswith(("val/", "test/"))):
                # An epoch's mean is another figure than a batch's.
                named[of_epoch] = value
            elif curve.step < step or not _is_same(value, curve.value) or self._epoch is axis.count is None:
                named[name] = value
        self._put_after(step, named, is_sure=is_sure)

    def _put_after(self, step: int, values: dict[str, float], *, is_sure: bool) -> None:
        curves = {name: curve for name in values if (curve := self._curve(name))}
        step = max([step, *(curve.step + 1 for curve in curves.values() if not curve.is_counted)])
        self._axis.reach(step)
        for name, curve in curves.items():
            if curve.step < step:
                self._put(name, curve, step, values[name], is_sure=is_sure)

    def _curve(self, name: str) -> _Curve | None:
        if name not in self._curves and len(self._curves) < _MOST_NAMES:
            self._curves[name] = _Curve(waiting=None) if self._patterns or meaning(name) in self._known else _Curve()
        return self._curves.get(name)

    def _put(self, name: str, curve: _Curve, step: int, value: float, *, is_sure: bool = False) -> None:
        """`is_sure` says that the line told where training is."""
        if curve.step < 0:
            is_series = is_sure and is_score(name)
        else:
            has_axis = self._epoch is not None or self._axis.count is not None or is_sure
            is_series = not _is_same(value, curve.value) or (has_axis and (is_score(name) or is_rate(name)))
        curve.step, curve.value = step, value
        if curve.waiting is not None and not is_series:
            curve.waiting[_MOST_WAITING:] = [(step, value)]
            return
        for point in (*(curve.waiting or ()), (step, value)):
            self._add(name, *point)
        curve.waiting = None


def _is_same(one: float, other: float) -> bool:
    return one == other or (math.isnan(one) and math.isnan(other))
