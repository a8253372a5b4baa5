"""Runs in words and tables."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stoker.cli.output import STATE_STYLES, ago, count, duration, metric, plain, print_table, result, size
from stoker.runtime.metric_names import meaning
from stoker.runtime.redaction import HIDDEN

if TYPE_CHECKING:
    from rich.text import Text

    from stoker.api.lineage import LineageView, Provenance
    from stoker.api.runs import CodeView, RunDetail, RunView, VariablesView

_MOST_METRICS = 40
_MAIN_PACKAGES = ("torch", "jax", "tensorflow", "transformers", "lightning", "numpy")


def state(run: RunView) -> Text:
    word = "stopped early" if run["stopped_early"] else run["state"]
    return plain(f"{word} #{run['place']}" if run["place"] else word, STATE_STYLES.get(run["state"], ""))


def progress(run: RunView) -> str:
    if run["shell"]:
        return "shell"
    if run["state"] == "running" and run["total_steps"]:
        left = f", {duration(run['seconds_left'])} left" if run["seconds_left"] is not None else ""
        return f"{run['step'] / run['total_steps']:.0%}{left}"
    return f"step {run['step']:,}" if run["step"] else ""


def headline(run: RunView, most: int) -> str:
    own = [name for name in run["summary"] if not name.startswith(("cpu/", "gpu/", "speed/", "train/lr"))]
    usual = ("train/loss", "val/loss", f"val/{run['score']}", f"test/{run['score']}")
    spelled = {meaning(name): name for name in own} | {meaning(name): name for name in usual if name in own}
    names = [spelled[each] for each in dict.fromkeys(map(meaning, usual)) if each in spelled][-most:] or own[:most]
    return "  ".join(f"{name} {metric(name, run['summary'][name])}" for name in names)


def print_runs(runs: Sequence[RunView]) -> None:
    def last_column(run: RunView) -> str:
        if run["idle_gpu"]:
            return "Its GPU is idle."
        is_told = run["reason"] and run["state"] in ("queued", "running", "failed")
        return (run["reason"] or "").split("\n")[0][:100] if is_told else headline(run, 1)

    def labels(run: RunView) -> dict[str, str]:
        return {"PROJECT": run["project"] or "", "TAGS": ",".join(run["tags"])}

    used = [name for name in ("PROJECT", "TAGS") if any(labels(run)[name] for run in runs)]
    rows = (
        [
            *(run["id"], run["name"], *(labels(run)[name] for name in used), run["user"]),
            *(state(run), progress(run), ago(run["created"]), last_column(run)),
        ]
        for run in runs
    )
    print_table(["ID", "NAME", *used, "USER", "STATE", "PROGRESS", "CREATED", ""], rows)


def settings(spec: Mapping[str, Any], prefix: str = "") -> list[str]:
    """As overrides, which can be typed again as they are. The values of `env` are left out: terminals get pasted."""
    words = []
    for key, value in spec.items():
        if isinstance(value, dict) and value:
            words += settings(value, f"{prefix}{key}.")
        elif value and f"{prefix}{key}".removeprefix("search.space.").partition(".")[0] == "env":
            words.append(f"{prefix}{key}={HIDDEN}")
        else:
            text = "none" if (key, value) == ("augment", {}) else as_typed(value)
            words.append(f"{prefix}{key}={text!r}" if " " in text else f"{prefix}{key}={text}")
    return words


def as_typed(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def variables(view: VariablesView) -> str:
    parts = (("Passed on", view["settings"]), ("Passed on as secrets", view["secrets"]))
    return " ".join(f"{title}: {', '.join(names)}." for title, names in parts if names)


def unused(keys: list[str]) -> str:
    return f"{', '.join(keys)} had no effect." if keys else ""


def code(view: CodeView) -> str:
    def some(title: str, names: list[str]) -> str:
        more = f" and {len(names) - 12} more" if len(names) > 12 else ""
        return f" {title}: {', '.join(names[:12])}{more}." if names else ""

    copied = f"Copied {count(view['files'], 'file')} ({size(view['bytes'])}) from {view['root']}."
    copied += some("Also copied the code in", view.get("beside", []))
    linked, uploaded = some("Linked, not copied", view["linked"]), some("Uploaded as data", view.get("uploaded", []))
    return copied + linked + uploaded + some("Not sent to the server", view.get("left_out", []))


def lineage(view: LineageView) -> str:
    step = "" if view["step"] is None else f" from step {view['step']:,}"
    changes = f", with {', '.join(view['changes'])} changed" if view["changes"] else ""
    return " ".join([f"A {view['how']} of run {view['run']}{step}{changes}.", *view["notes"]])


def _provenance_rows(found: Provenance) -> list[tuple[str, object]]:
    where = " of ".join(filter(None, [found["branch"], found["remote"]]))
    more = f" and {len(found['changed']) - 6} more" if found["changed"][6:] else ""
    changed = f", with uncommitted changes to {', '.join(found['changed'][:6])}{more}" if found["dirty"] else ""
    packages = found["packages"]
    named = "".join(f", {name} {packages[name]}" for name in _MAIN_PACKAGES if name in packages)
    driver = f", driver {found['driver']}" if found["driver"] else ""
    return [
        ("commit", found["commit"] and f"{found['commit'][:12]}{f' ({where})' if where else ''}{changed}"),
        ("Python", found["python"] and f"{found['python']} at {found['executable']}"),
        ("packages", found["python"] and f"{len(packages):,} in all{named}"),
        ("hardware", ", ".join(f"{many} x {name}" for name, many in Counter(found["gpus"]).items()) + driver),
    ]


def print_run(run: RunDetail) -> None:
    rows: list[tuple[str, object]] = [
        ("run", f"{run['id']}  {run['name']}  ({run['kind']}, by {run['user']})"),
        ("state", state(run)),
    ]
    elapsed = sum((attempt["ended"] or time.time()) - attempt["began"] for attempt in run["history"])
    total = f" of {run['total_steps']:,}" if run["total_steps"] else ""
    left = f", {duration(run['seconds_left'])} left" if run["seconds_left"] is not None else ""
    rows += [("reason", run["reason"]), ("progress", f"step {run['step']:,}{total} in {duration(elapsed)}{left}")]
    if run["gpus"]:
        energy = f", {run['energy_joules'] / 3600:.3g} Wh" if run["energy_joules"] is not None else ""
        rows.append(("GPUs", f"{', '.join(run['gpus'])} ({run['gpu_hours']:.3g} GPU hours{energy})"))
    for attempt in run["history"] if run["attempts"] > 1 else ():
        exactness = {True: ", resumed exactly", False: f", resumed inexactly ({attempt['inexact_because']})", None: ""}
        steps = f"steps {attempt['first_step']:,} to {attempt['last_step']:,}{exactness[attempt['exact']]}"
        rows.append((f"attempt {attempt['number']}", f"{steps}. {attempt['outcome'] or ''}"))
    if earlier := run.get("earlier_metrics"):
        rows.append(("done again", f"`stoker metrics {run['id']}` still has the earlier points, as {earlier[0]!r}."))
    rows += [("part of", run["parent"]), ("later trainings", ", ".join(run["children"]))]
    rows += [("notice", notice["message"]) for notice in run["notices"]]
    rows += [("verdict", run["verdict"]), *(("warning", warning) for warning in run["warnings"])]
    if diagnosis := run["diagnosis"]:
        rows.append(("diagnosis", f"{diagnosis['evidence']} {diagnosis['advice']}"))
    kept = ", ".join(f"step {each['step']:,}{' (best)' if each['best'] else ''}" for each in run["checkpoints"])
    rows += [("checkpoints", kept), ("folder", run["folder"]), ("code", run["code"] and code(run["code"]))]
    rows += [("lineage", run["lineage"] and lineage(run["lineage"])), *_provenance_rows(run["provenance"])]
    rows += [("settings", " ".join(settings(run["spec"]))), ("unused", unused(run["unused"]))]
    rows += [("variables", variables(run["variables"]))]
    rows += [("project", run["project"]), ("tags", ", ".join(run["tags"])), ("notes", run["notes"])]
    names = sorted(run["summary"], key=lambda name: (name.startswith(("cpu/", "gpu/")), name))
    rows += [(name, metric(name, run["summary"][name])) for name in names[:_MOST_METRICS]]
    print_table(["", ""], ((plain(label, "bold"), value) for label, value in rows if value))
    if run["log_tail"]:
        result(f"\nThe end of its log:\n{run['log_tail']}")
