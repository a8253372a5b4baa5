"""Turn a logged table or histogram into what its journal record holds, with no library."""

from __future__ import annotations

import json
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, islice
from numbers import Integral, Real
from typing import Any

from stoker.runtime.errors import StokerError
from stoker.runtime.values import to_number

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH, MAX_TABLE_BYTES = 1000, 100, 2000, 2**20
BINS, MAX_BINS = 64, 512


def encode_table(table: Any, columns: Iterable[Any] | None = None) -> dict[str, Any]:
    """`columns`, the first `rows`, and how many rows there were in `total`."""
    names, rows = _columns_and_rows(table, None if columns is None else list(columns))
    if len(names) > MAX_COLUMNS:
        raise StokerError(f"A table may have up to {MAX_COLUMNS} columns, but this one has {len(names):,}.")
    kept, room = [], MAX_TABLE_BYTES
    for row in islice(rows, MAX_ROWS):
        if len(row) != len(names):
            raise StokerError(f"This table has {len(names)} columns, but a row of {len(row)}: {row!r:.80}")
        cells = list(map(_cell, row))
        if (room := room - len(json.dumps(cells))) < 0:
            break
        kept.append(cells)
    return {"columns": [str(name)[:MAX_CELL_LENGTH] for name in names], "rows": kept, "total": len(rows)}


def _columns_and_rows(table: Any, names: list[Any] | None) -> tuple[list[Any], list[Any]]:
    if hasattr(table, "itertuples"):
        table = table if names is None else table[names]
        return list(table.columns), list(table.itertuples(index=False))
    if isinstance(table, Mapping):
        names = list(table) if names is None else names
        if not all(name in table and _is_row(table[name]) for name in names):
            raise StokerError("A table that is a mapping has a list for each column. Put a single row in a list.")
        if len({len(table[name]) for name in names}) > 1:
            raise StokerError("This table's columns differ in length.")
        return names, list(zip(*(table[name] for name in names)))
    rows: list[Any] = list(table) if isinstance(table, Iterable) else [None]
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(key for row in rows for key in row)) if names is None else names
        return names, [[row.get(name) for name in names] for row in rows]
    if not all(map(_is_row, rows)):
        raise StokerError("log_table takes a list of dicts or of lists, a dict of lists, or a DataFrame.")
    return list(range(len(rows[0]))) if names is None else names, rows


def _is_row(value: Any) -> bool:
    return bool(getattr(value, "shape", ())) or (isinstance(value, Sequence) and not isinstance(value, (str, bytes)))


def _cell(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return value
    # JSON has no NaN, and a browser would round a larger whole number.
    if isinstance(value, Integral) and abs(int(value)) < 2**53:
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and math.isfinite(value):
        return float(value)
    return str(value)[:MAX_CELL_LENGTH]


def encode_histogram(values: Any, bins: int = BINS) -> dict[str, Any]:
    """`edges` and `counts` of equal bins over the finite values."""
    if not (isinstance(bins, int) and 1 <= bins <= MAX_BINS):
        raise StokerError(f"A histogram has 1 to {MAX_BINS} bins, but found {bins!r}.")
    if hasattr(values, "reshape") and hasattr(values, "dtype"):
        # An array is counted by its own library, and so a GPU's never comes to the host.
        flat = values.reshape(-1)
        flat = flat.detach().double() if hasattr(flat, "detach") else flat.astype(float)
        finite = flat[abs(flat) < math.inf]
        edges = _edges(float(finite.min()), float(finite.max()), bins) if len(finite) else []
        below = [int((finite < edge).sum()) for edge in edges[1:-1]]
    elif isinstance(values, Iterable):
        finite = sorted(filter(math.isfinite, (to_number("histogram", each) for each in values)))
        edges = _edges(finite[0], finite[-1], bins) if finite else []
        below = [bisect_left(finite, edge) for edge in edges[1:-1]]
    else:
        raise StokerError(f"log_histogram takes a list, an array or a tensor of numbers, but found {values!r:.60}.")
    return {"edges": edges, "counts": _differences([0, *below, len(finite)]) if edges else []}


def rebinned(edges: Sequence[float], counts: Sequence[float]) -> dict[str, Any]:
    """Another program's histogram in equal bins. Within one of its bins, the values count as evenly spread."""
    spans = [span for span in zip(edges, edges[1:], counts) if span[2] and all(map(math.isfinite, span))]
    if not spans:
        return {"edges": [], "counts": []}
    widths = [high - low for low, high in zip(edges, edges[1:])]
    if len(spans) <= len(widths) == len(counts) <= MAX_BINS and math.isclose(min(widths), max(widths), rel_tol=1e-3):
        return {"edges": list(edges), "counts": list(counts)}
    equal = _edges(spans[0][0], spans[-1][1], BINS)
    highs, totals = [span[1] for span in spans], [0, *accumulate(span[2] for span in spans)]

    def below(edge: float) -> int:
        low, high, count = spans[(place := min(bisect_left(highs, edge), len(spans) - 1))]
        return round(totals[place] + (count * (edge - low) / (high - low) if low < edge <= high else 0))

    return {"edges": equal, "counts": _differences([0, *map(below, equal[1:-1]), round(totals[-1])])}


def _edges(low: float, high: float, bins: int) -> list[float]:
    if low == high:
        return [low, high]
    # In this form, the widest range of floats does not overflow.
    return [low, *(low * (1 - place / bins) + high * (place / bins) for place in range(1, bins)), high]


def _differences(totals: Sequence[int]) -> list[int]:
    return [max(0, after - before) for before, after in zip(totals, totals[1:])]
