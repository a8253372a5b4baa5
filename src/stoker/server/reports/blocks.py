"""Each kind of result block, as HTML."""

import math
from collections.abc import Callable, Iterable, Sequence

from stoker.api import thresholds
from stoker.api.blocks import Block, GalleryBlock, GalleryItem, MatrixBlock
from stoker.server.reports.charts import Series, chart, legend, span
from stoker.server.reports.markup import Markup, tag

# Gives a gallery's item its `picture` or `text`, where it has none of its own and the dataset has one.
Illustrate = Callable[[GalleryItem], GalleryItem]

_MOST_ITEMS = 48
_MOST_CHARACTERS = 2000


def draw(block: Block, illustrate: Illustrate) -> Markup:
    """One block, as a panel."""
    if block["kind"] == "figures":
        figures = (
            tag("div", tag("dt", each["label"]), tag("dd", each["value"], tag("small", each["note"])))
            for each in block["figures"]
        )
        return tag("section", tag("dl", figures), class_="wide")
    is_wide = False
    if block["kind"] == "table":
        body, is_wide = [table(block["columns"], block["rows"])], len(block["columns"]) > 5
    elif block["kind"] == "thresholds":
        body = [table(thresholds.COLUMNS, map(thresholds.cells, block["rows"]))]
    elif block["kind"] == "matrix":
        body, is_wide = [_matrix(block)], len(block["names"]) > 10
    elif block["kind"] == "plot":
        points, both = [Series("", block["x"], block["y"])], span([*block["x"], *block["y"]])
        body = chart(
            block["title"], points, (block["x_label"], block["y_label"]), (both, both), diagonal=True, dots=True
        )
    elif block["kind"] == "curves":
        lines = [
            Series(f"{each['name']} ({each['note']})".removesuffix(" ()"), each["x"], each["y"])
            for each in block["curves"]
        ]
        labels = block["x_label"], block["y_label"]
        body = chart(block["title"], lines, labels, ((0, 1), (0, 1)), diagonal=block["diagonal"])
    else:
        body, is_wide = _gallery(block, illustrate), True
    return panel(block["title"], block["about"], body, is_wide=is_wide)


def panel(title: str, about: str, body: Iterable[Markup], *, is_wide: bool = False) -> Markup:
    """It takes half a row, or a whole one."""
    return tag("section", tag("h3", title), tag("p", about, class_="about"), body, class_="wide" if is_wide else "")


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    """The first cell names its row."""
    head = tag("tr", (tag("th", name) for name in columns))
    lines = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("thead", head), tag("tbody", lines))


def _matrix(block: MatrixBlock) -> Markup:
    def cell(count: int, total: int, is_right: bool) -> Markup:
        tone = f"rgb({'22 163 74' if is_right else '220 38 38'} / {0.08 + 0.34 * math.sqrt(count / (total or 1)):.2f})"
        return tag("td", f"{count:,}", style=f"background:{tone}") if count else tag("td")

    head = tag("tr", tag("td"), (tag("th", tag("span", name)) for name in block["names"]))
    rows = (
        tag("tr", tag("th", name), (cell(count, sum(line), at == row) for at, count in enumerate(line)))
        for row, (name, line) in enumerate(zip(block["names"], block["counts"], strict=True))
    )
    return tag("table", tag("thead", head), tag("tbody", rows), class_="matrix")


def _gallery(block: GalleryBlock, illustrate: Illustrate) -> list[Markup]:
    def figure(item: GalleryItem) -> Markup:
        shown = []
        if "text" in item:
            cut = "\N{HORIZONTAL ELLIPSIS}" * (len(item["text"]) > _MOST_CHARACTERS)
            shown.append(tag("blockquote", item["text"][:_MOST_CHARACTERS], cut, dir="auto"))
        elif "picture" in item:
            shown.append(tag("img", src=item["picture"], alt=""))
        cells = zip(block["columns"], item["cells"], strict=True)
        captions = (tag("div", f"{name} ", tag("b", value)) for name, value in cells)
        return tag("figure", shown, tag("figcaption", captions, tag("div", item["path"])))

    items, total = [illustrate(item) for item in block["items"][:_MOST_ITEMS]], len(block["items"])
    more = [tag("p", f"These are the first {len(items)} of {total:,}.", class_="about")] * (total > len(items))
    # A picture that comes with its item may be two side by side.
    is_broad = items and ("text" in items[0] or "picture" in block["items"][0])
    key = [legend((each["name"], each["colour"]) for each in block["legend"])] if "legend" in block else []
    return [*key, tag("div", map(figure, items), class_="broad" if is_broad else "pictures"), *more]
