"""A table as people read it, and as Markdown, CSV or LaTeX. Whatever users have named stays text in each."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from stoker.api.tables import MetricSpread, TableFormat, TableRow
from stoker.runtime.cells import as_text

_DASH = "\N{EN DASH}"
_MOST_DIGITS = 6
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# An underscore within a word has no meaning.
_MARKDOWN = re.compile(r"[\\|*`\[\]<>~&$]|(?<![^\W_])_|_(?![^\W_])")
# By Unicode's names. pdfLaTeX reads these only as commands, and has those capitals that Latin lacks.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lamda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lamda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = {
    unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name}"): name.replace("amda", "ambda")
    for name in _GREEK.split()
} | {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty"}
_LATEX = str.maketrans(
    {
        **{sign: f"$\\{name}$" for sign, name in _SYMBOLS.items()},
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # After the row before, these would be read as its options.
        **{sign: f"{{{sign}}}" for sign in "[*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def readable(
    keys: Sequence[str], metrics: Sequence[str], rows: Sequence[TableRow]
) -> tuple[list[str], list[list[str]]]:
    """The head, and each row's cells: settings, the number of runs, metrics, and what was left out if anything was."""
    columns = [[_setting(row["settings"][key]) for row in rows] for key in keys]
    columns.append([str(row["runs"]) for row in rows])
    columns += [figures([row["metrics"].get(name) for row in rows]) for name in metrics]
    head = [*keys, "runs", *metrics]
    if any("left_out" in row for row in rows):
        head.append("left out")
        columns.append([left_out(row.get("left_out", {})) for row in rows])
    return [_CONTROLS.sub(" ", name) for name in head], [list(line) for line in zip(*columns, strict=True)]


def written(format: TableFormat, keys: Sequence[str], metrics: Sequence[str], rows: Sequence[TableRow]) -> str:
    if format == "csv":
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(_csv_lines(keys, metrics, rows))
        return text.getvalue()
    head, lines = readable(keys, metrics, rows)
    is_figure = [len(keys) <= place <= len(keys) + len(metrics) for place in range(len(head))]
    return "".join(f"{line}\n" for line in (_markdown if format == "md" else _latex)(head, lines, is_figure))


def left_out(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in counts.items())


def setting_cell(value: Any) -> Any:
    """For a CSV file, in which -1 stays a number and no text becomes a formula."""
    return value if value is None or type(value) in (int, float) else as_text(_setting(value))


def figures(column: Sequence[MetricSpread | None]) -> list[str]:
    """Each as `mean ± std`. They have the same decimals, as many as give each spread two digits."""
    pairs = [(each["mean"], each["std"]) if each and each["mean"] is not None else None for each in column]
    decimals = max((_decimals(*pair) for pair in pairs if pair and _is_plain(*pair)), default=0)
    return [
        (_figure(*pair, decimals) if pair else _DASH) + (f" (n={each['runs']})" if each and "runs" in each else "")
        for each, pair in zip(column, pairs, strict=True)
    ]


def _figure(mean: float, std: float | None, decimals: int) -> str:
    form = f".{max(0, min(decimals, _MOST_DIGITS - 1 - _power(mean or std or 1)))}f" if _is_plain(mean, std) else ".2e"
    if std is None:
        return format(mean, form)
    # A spread that rounds to nothing must not pass for none.
    return f"{mean:{form}} ± {std:{'.0e' if std and not float(format(std, form)) else form}}"


def _is_plain(mean: float, std: float | None) -> bool:
    return 1e-4 <= (max(abs(mean), std or 0) or 1) < 1e9 and math.isfinite(mean + (std or 0))


def _decimals(mean: float, std: float | None) -> int:
    if std:
        return min(max(2 - _power(max(abs(mean), std)), 1 - _power(std)), 4 - _power(max(abs(mean), std)))
    return 0 if mean.is_integer() else 3 - _power(mean)


def _power(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _setting(value: Any) -> str:
    if value is None:
        return _DASH
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return _CONTROLS.sub(" ", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _csv_lines(keys: Sequence[str], metrics: Sequence[str], rows: Sequence[TableRow]) -> Iterator[list[Any]]:
    """With every digit, and a column for each number."""
    parts = {
        name: ["mean", "std", *["runs"] * any("runs" in row["metrics"].get(name, {}) for row in rows)]
        for name in metrics
    }
    has_left_out = any("left_out" in row for row in rows)
    names = [*keys, "runs", *(f"{name} {part}" for name in metrics for part in parts[name])]
    yield list(map(as_text, [*names, *["left out"] * has_left_out]))
    for row in rows:
        cells = [*(setting_cell(row["settings"][key]) for key in keys), row["runs"]]
        for name in metrics:
            known = {"runs": row["runs"], **row["metrics"][name]} if name in row["metrics"] else {"runs": 0}
            cells += map(known.get, parts[name])
        yield [*cells, *[left_out(row.get("left_out", {}))] * has_left_out]


def _padded(lines: Sequence[Sequence[str]], is_figure: Sequence[bool]) -> list[list[str]]:
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    pads: list[Callable[[str, int], str]] = [str.rjust if each else str.ljust for each in is_figure]
    return [[pad(cell, width) for cell, width, pad in zip(line, widths, pads, strict=True)] for line in lines]


def _markdown(head: list[str], lines: list[list[str]], is_figure: list[bool]) -> list[str]:
    first, *rest = _padded([[_MARKDOWN.sub(r"\\\g<0>", cell) for cell in line] for line in (head, *lines)], is_figure)
    rule = ["-" * (len(cell) - 1) + (":" if right else "-") for cell, right in zip(first, is_figure, strict=True)]
    return [f"| {' | '.join(line)} |" for line in (first, rule, *rest)]


def _latex(head: list[str], lines: list[list[str]], is_figure: list[bool]) -> list[str]:
    """It needs no package."""

    def text(cell: str) -> str:
        # Two hyphens would become a dash.
        return re.sub(r"-(?=-)", "-{}", cell.translate(_LATEX)).replace(_DASH, "--")

    def figure(cell: str) -> str:
        numbers, bracket, count = cell.partition(" (")
        numbers = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", numbers).replace("±", r"\pm")
        return ("--" if numbers == _DASH else numbers if numbers.isdecimal() else f"${numbers}$") + bracket + count

    body = [[(figure if right else text)(cell) for cell, right in zip(line, is_figure, strict=True)] for line in lines]
    first, *rest = (rf"{' & '.join(line)} \\" for line in _padded([list(map(text, head)), *body], is_figure))
    columns = "".join("r" if right else "l" for right in is_figure)
    return [rf"\begin{{tabular}}{{{columns}}}", r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}"]
