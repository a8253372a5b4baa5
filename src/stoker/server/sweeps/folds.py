"""A cross-validation's results, from what the runs of its folds have left."""

import csv
import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from stoker.api.blocks import Block
from stoker.api.sweeps import CrossValidation, Spread
from stoker.runtime.cells import as_text
from stoker.runtime.errors import ConflictError, StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import Home
from stoker.spec.search import identity
from stoker.spec.sweep import FOLD_KEY
from stoker.store.ranking import Member, shortfall
from stoker.store.spread import spread
from stoker.store.tables import RunRow, SweepRow
from stoker.tasks.registry import part

# A finished fold's number, the other keys that the sweep varies, and its run.
_Done = tuple[int, dict[str, Any], RunRow]


def cross_validations(home: Home, sweep: SweepRow, members: list[Member]) -> list[CrossValidation]:
    """One for each combination of the sweep's other keys that has a finished fold."""
    by_settings = defaultdict(list)
    for done in _finished(members):
        by_settings[identity(done[1])].append(done)
    results: list[CrossValidation] = []
    for folds in by_settings.values():
        figures = [_figures(home, run) for _, _, run in folds]
        counts = [each.pop("images", None) for each in figures]
        names = [name for name in figures[0] if all(math.isfinite(each.get(name, math.nan)) for each in figures)]
        results.append(
            {
                "settings": folds[0][1],
                "total": len(sweep.spec["search"]["space"][FOLD_KEY]),
                "folds": [number for number, _, _ in folds],
                "runs": [run.id for _, _, run in folds],
                "images": counts,
                "metrics": {name: _spread([each[name] for each in figures]) for name in names},
            }
        )
    return results


def blocks(results: list[CrossValidation]) -> list[Block]:
    tables: list[Block] = []
    for result in results:
        done, total = len(result["folds"]), result["total"]
        rows = [
            [name, f"{_shown(each['mean'])} ± {_shown(each['std'])}", *map(_shown, each["values"])]
            for name, each in result["metrics"].items()
        ]
        if all(result["images"]):
            rows.append(["held out", "", *(f"{count:,}" for count in result["images"])])
        settings = " ".join(f"{key}={value}" for key, value in result["settings"].items())
        tables.append(
            {
                "kind": "table",
                "title": f"Cross-validation{settings and f' with {settings}'}",
                "about": f"Only {done} of {total} folds have finished. " * (done < total)
                + "Each fold is scored by a model that neither learnt from it nor was chosen on it.",
                "columns": ["figure", "mean ± std", *(f"fold {number}" for number in result["folds"])],
                "rows": rows,
            }
        )
    return tables


def held_out_answers(home: Home, sweep: SweepRow, members: list[Member]) -> Iterator[dict[str, Any]]:
    """Each input's answer from the run that held it out. What is wrong is raised at once, not at the first answer."""
    if FOLD_KEY not in sweep.spec["search"]["space"]:
        raise StokerError(f"Sweep {sweep.id} is no cross-validation. `stoker train DATA data.folds=5` makes one.")
    files = [(number, run.id, home.run(run.id).held_out_answers) for number, _, run in _finished(members)]
    if not (files := [each for each in files if each[2].exists()]):
        raise ConflictError(f"No fold of sweep {sweep.id} has finished and left its answers.")

    def answers() -> Iterator[dict[str, Any]]:
        for number, run, file in files:
            with file.open("rb") as lines:
                yield from ({**json.loads(line), "fold": number, "run": run} for line in lines)

    return answers()


def as_csv(answers: Iterator[dict[str, Any]]) -> Iterator[bytes]:
    for place, answer in enumerate(answers):
        known = [(key, answer[key]) for key in ("path", "text", "fold", "run", "truth") if key in answer]
        names, cells = zip(*known, *part(answer["task"], "answers").in_full(answer), strict=True)
        rows = (
            [as_text(each) if isinstance(each, str) else each for each in row] for row in (names, cells)[bool(place) :]
        )
        csv.writer(text := io.StringIO()).writerows(rows)
        yield text.getvalue().encode(errors="replace")


def _finished(members: list[Member]) -> list[_Done]:
    return [
        (member.point[FOLD_KEY], {key: value for key, value in member.point.items() if key != FOLD_KEY}, run)
        for member, run in members
        if FOLD_KEY in member.point and run and not shortfall(run.state, run.stopped_early)
    ]


def _figures(home: Home, run: RunRow) -> dict[str, Any]:
    file = home.run(run.id).held_out_figures
    logged = {name.removeprefix("test/"): float(value) for name, value in run.summary.items() if name[:5] == "test/"}
    left: dict[str, Any] = read_json(file) if file.exists() else {}
    return left | {name: value for name, value in logged.items() if name not in left}


def _spread(values: list[float]) -> Spread:
    mean, std = spread(values)
    return {"mean": mean, "std": std, "values": values}


def _shown(value: float | None) -> str:
    return "?" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")
