"""Lines and points as SVG."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stoker.server.palette import PALETTE
from stoker.server.reports.markup import Markup, tag

_WIDTH, _LEFT, _BOTTOM, _EDGE = 340, 68, 42, 16
Span = tuple[float, float]


class Series(NamedTuple):
    name: str
    x: Sequence[float]
    y: Sequence[float]


def span(values: Sequence[float]) -> Span:
    """The values' range, with a little room around it."""
    low, high = min(values), max(values)
    room = (high - low if high - low > abs(high) * 1e-9 else abs(high) or 1) / 25
    return low - room, high + room


def chart(
    title: str,
    series: Sequence[Series],
    labels: tuple[str, str],
    spans: tuple[Span, Span],
    *,
    height: int = _WIDTH,
    diagonal: bool = False,
    dots: bool = False,
) -> list[Markup]:
    """The drawing and its legend. `labels` and `spans` are of x and of y."""
    (left, right), (bottom, top) = spans

    def across(x: float) -> float:
        return round(_WIDTH * (x - left) / (right - left), 1)

    def down(y: float) -> float:
        return round(height * (top - y) / (top - bottom), 1)

    def marks() -> Iterator[Markup]:
        for x, text in _ticks(left, right):
            yield tag("path", d=f"M{across(x)} 0v{height}", class_="grid")
            yield tag("text", text, x=across(x), y=height + 16)
        for y, text in _ticks(bottom, top):
            yield tag("path", d=f"M0 {down(y)}h{_WIDTH}", class_="grid")
            yield tag("text", text, x=-6, y=down(y) + 4, text_anchor="end")
        yield tag("text", labels[0], x=_WIDTH / 2, y=height + 35)
        yield tag("text", labels[1], transform=f"translate({12 - _LEFT} {height / 2}) rotate(-90)")
        if diagonal:
            yield tag("path", d=f"M0 {height}L{_WIDTH} 0", class_="diagonal")
        for place, each in enumerate(series):
            points = [f"{across(x)} {down(y)}" for x, y in zip(each.x, each.y, strict=True)]
            is_dotted = dots or len(points) == 1
            path = "".join(f"M{point}h0" for point in points) if is_dotted else "M" + "L".join(points)
            yield tag("path", d=path, stroke=_colour(place), class_="dots" if is_dotted else "line")

    box = f"{-_LEFT} {-_EDGE} {_LEFT + _WIDTH + _EDGE} {_EDGE + height + _BOTTOM}"
    drawing = tag("svg", marks(), viewBox=box, role="img", aria_label=title, text_anchor="middle")
    return [drawing, legend((each.name, _colour(place)) for place, each in enumerate(series) if each.name)]


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Each entry is a name and its colour."""
    items = (tag("li", tag("i", style=f"background:{colour}"), name) for name, colour in entries)
    return tag("ul", items, class_="legend")


def _colour(place: int) -> str:
    return PALETTE[place % len(PALETTE)]


def _ticks(low: float, high: float) -> Iterator[tuple[float, str]]:
    """Round values, with as many digits as tell them apart."""
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 6)
    digits = 3 + math.ceil(math.log10(max(-low, high) / step))
    for place in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1):
        yield place * step, f"{place * step:,.{digits}g}"
