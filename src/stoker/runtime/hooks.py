"""What is done to wandb, TensorBoard's writers and the Trainer as a command's Python imports them.

Each call is made as it would have been. Only then is it reported, and no error in that reaches the script.
"""

from __future__ import annotations

import atexit
import json
import os
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, Callable

from stoker.runtime import reports
from stoker.runtime.errors import StokerError
from stoker.runtime.limits import MAX_TEXT_LENGTH
from stoker.runtime.media import MAX_ROWS, encode_table, rebinned
from stoker.runtime.redaction import HIDDEN, masked
from stoker.runtime.reports import report
from stoker.runtime.values import to_number
from stoker.runtime.variables import is_secret_name
from stoker.runtime.wandb_account import keep_errors_private, keep_logins_apart, work_without_account

_CONFIG_SECONDS = 30
_LONGEST_SETTING = 2000
_MOST_IMAGES = 32
_failures: set[str] = set()


def watch_event_writer(module: Any) -> None:
    """The supervisor searches only the run's own folders, and cannot tell which rank wrote a file."""
    writer = getattr(module, "EventsWriter", None) or module.EventFileWriter
    _after(writer, "__init__", lambda _, self, *__, **___: _report_event_file(self._file_name))


def _report_event_file(name: str) -> None:
    report("events", file=os.path.realpath(name), rank=_rank())


def watch_trainer(module: Any) -> None:
    """With no progress bar, the Trainer prints no step. Its line may be read at once, so the step is told first."""
    print_logs = module.PrinterCallback.on_log

    @wraps(print_logs)
    def on_log(self: Any, args: Any, state: Any, *more: Any, **options: Any) -> Any:
        with suppress(Exception):
            if not _rank():
                report("trainer", epoch=float(state.epoch), step=state.global_step)
        return print_logs(self, args, state, *more, **options)

    module.PrinterCallback.on_log = on_log


def before_wandb() -> None:
    keep_logins_apart()
    keep_errors_private()


def watch_wandb(wandb: Any) -> None:
    work_without_account(wandb)
    watch, run_class = _Wandb(wandb), wandb.sdk.wandb_run.Run
    _after(wandb, "init", watch.init)
    # On the classes, since `init` binds `wandb.log` anew. A disabled run is of a subclass.
    for kind in (run_class, *run_class.__subclasses__()):
        for name in {"log", "define_metric", "finish"}.intersection(vars(kind)):
            _after(kind, name, getattr(watch, name))
    _after(wandb.sdk.wandb_summary.SummaryDict, "update", watch.summary)


def _after(owner: Any, name: str, then: Callable[..., None]) -> None:
    """`then` gets the result and the arguments of each call."""
    original = getattr(owner, name)

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        try:
            then(result, *args, **kwargs)
        except Exception as error:
            note_failure(name, error)
        return result

    setattr(owner, name, call)


def note_failure(what: str, error: Exception) -> None:
    if what not in _failures and len(_failures) < 20:
        _failures.add(what)
        report("notice", message=f"{what!r:.100} could not be recorded: {type(error).__name__}: {error!s:.200}")


def _rank() -> int:
    distributed: Any = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(sys.modules["stoker_capture"].rank())


class _Wandb:
    def __init__(self, wandb: Any) -> None:
        self._wandb = wandb
        # By `id`, the object and W&B's id, or None on a rank that is not recorded.
        self._runs: dict[int, tuple[Any, str | None]] = {}
        self._config_at, self._config = 0.0, ""
        self._first: Any = None
        atexit.register(self._report_config_at_exit)

    def init(self, run: Any, *_: Any, **options: Any) -> None:
        if name := self._name(run):
            report("init", run=name, resumes=options.get("resume") not in (None, False, "never"))
            # Not `run.project`, which W&B makes up where none is given.
            project = options.get("project") or os.environ.get("WANDB_PROJECT") or None
            if project or run.tags:
                report("labels", project=project, tags=list(run.tags or ()))
            self._report_config()
            # Frameworks add theirs between `init` and the first row.
            self._config_at = 0.0

    def define_metric(self, _: Any, run: Any, name: str, step_metric: Any = None, *__: Any, **___: Any) -> None:
        if step_metric and (run_name := self._name(run)):
            report(
                "axis", run=run_name, name=name, axis=step_metric if isinstance(step_metric, str) else step_metric.name
            )

    def log(self, _: Any, run: Any, data: Any, step: Any = None, commit: Any = None, *__: Any, **___: Any) -> None:
        if name := self._name(run):
            step, commit = None if step is None else int(step), None if commit is None else bool(commit)
            report("log", run=name, time=time.time(), step=step, commit=commit, **self._contents(data))
            if time.monotonic() > self._config_at:
                self._report_config()

    def summary(self, _: Any, __: Any, d: Any) -> None:
        if self._wandb.run and (name := self._name(self._wandb.run)):
            report("summary", run=name, time=time.time(), **self._contents(d))

    def finish(self, *_: Any, **__: Any) -> None:
        self._report_config()

    def _name(self, run: Any) -> str | None:
        if id(run) not in self._runs:
            self._runs[id(run)] = run, None if _rank() else str(run.id)
            if self._first is None and not _rank():
                self._first = run.config
        return self._runs[id(run)][1]

    def _report_config(self) -> None:
        self._config_at = time.monotonic() + _CONFIG_SECONDS
        if self._first is not None:
            params = _settings({key: value for key, value in self._first.items() if not str(key).startswith("_")})
            if params and (text := json.dumps(params)) != self._config:
                self._config = text
                report("config", params=masked(params))

    def _report_config_at_exit(self) -> None:
        with suppress(Exception):
            self._report_config()

    def _contents(self, data: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {"values": {}, "media": []}
        for name, value in data.items():
            try:
                self._add(found, str(name), value)
            except Exception as error:
                note_failure(str(name), error)
        return found

    def _add(self, found: dict[str, Any], name: str, value: Any) -> None:
        wandb, media = self._wandb, found["media"]
        if type(value) in (float, int):
            found["values"][name] = value
        elif isinstance(value, Mapping):
            for key, inner in value.items():
                self._add(found, f"{name}/{key}", inner)
        elif isinstance(value, str):
            media.append(("text", name, {"text": masked(value)[:MAX_TEXT_LENGTH]}))
        elif isinstance(value, wandb.Image):
            if value._path and reports.FILE:
                copy = shutil.copyfile(value._path, Path(reports.FILE).with_name(os.urandom(8).hex()))
                media.append(("image", name, {"file": copy.name}))
        elif isinstance(value, (list, tuple)):
            for place, each in enumerate(value[:_MOST_IMAGES]):
                if isinstance(each, wandb.Image):
                    self._add(found, f"{name}/{place}", each)
        elif isinstance(value, wandb.Histogram):
            media.append(("histogram", name, rebinned([*map(float, value.bins)], [*map(float, value.histogram)])))
        elif isinstance(value, wandb.Table):
            rows = [[masked(_cell(cell)) for cell in row] for row in value.data[:MAX_ROWS]]
            media.append(("table", name, encode_table(rows, value.columns) | {"total": len(value.data)}))
        elif all(size == 1 for size in getattr(value, "shape", ())):
            # wandb takes much else, such as sounds and plots.
            with suppress(StokerError):
                number = to_number(name, value)
                found["values"][name] = int(number) if "int" in str(getattr(value, "dtype", "")) else number


def _cell(value: Any) -> Any:
    return f"({type(value).__name__.lower()})" if type(value).__module__.startswith("wandb") else value


def _settings(config: Mapping[Any, Any]) -> dict[str, Any]:
    """What JSON can hold of it, without bulky values and secrets."""
    params: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and len(value) <= 100:
            params[str(key)] = _settings(value)
        elif isinstance(value, str) and len(value) >= 16 and " " not in value and is_secret_name(str(key)):
            params[str(key)] = HIDDEN
        elif len(text := json.dumps(value, default=str, skipkeys=True)) <= _LONGEST_SETTING:
            params[str(key)] = json.loads(text, parse_constant=str)
    return params
