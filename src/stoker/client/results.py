"""What a run produced: its curves, hardware figures, log and files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.client.connection import segment
from stoker.client.earlier_output import METRICS, require_replaceable
from stoker.client.runs import RunCalls
from stoker.runtime.checkpoints import split_checkpoint
from stoker.runtime.errors import NotFoundError, StokerError

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

    from stoker.api.machines import HardwareWindow
    from stoker.api.runs import LoggedHistogram, LoggedTable, LoggedText, LogPart, Series
    from stoker.client.runs import Detail


class ResultCalls(RunCalls):
    def metrics(self, run: str, names: Sequence[str] | None = None) -> dict[str, Any]:
        """Read the curves of a run, or of all the runs of a sweep.

        Args:
            run: A run or a sweep.
            names: The metrics to read. By default, all.

        Returns:
            For each metric, lists of `step`, `value` and `time`, in Unix seconds. For a sweep, that by each run's id.
        """
        try:
            return self._curves(run, names)
        except NotFoundError:
            return self._curves_by_run(run, names)

    def points(self, run: str, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        """Give a flat row for each point of the curves, as `pandas.DataFrame` takes them.

        Args:
            run: A run or a sweep.
            names: The metrics to read. By default, all.

        Returns:
            The `run`, its `state`, each key that a sweep varies, and the `metric`, `step`, `time` and `value`.

        Example:
            >>> seaborn.lineplot(pandas.DataFrame(client.points("rates", ["val/loss"])), x="step", y="value")
        """
        return list(self._points(self.show(run), names))

    def _curves(self, run: str, names: Sequence[str] | None) -> dict[str, Series]:
        return _with_floats(self.call("GET", f"/runs/{segment(run)}/metrics", params={"name": names}))

    def _curves_by_run(self, sweep: str, names: Sequence[str] | None) -> dict[str, dict[str, Series]]:
        answer = self.call("GET", f"/sweeps/{segment(sweep)}/metrics", params={"name": names})
        return {run: _with_floats(curves) for run, curves in answer.items()}

    def _points(self, named: Detail, names: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        runs: list[Any]
        if named["kind"] == "sweep":
            runs, curves = named["members"], self._curves_by_run(named["id"], names)
        else:
            runs, curves = (
                [{**named, "run": named["id"], "values": {}}],
                {named["id"]: self._curves(named["id"], names)},
            )
        for run in runs:
            about = {"run": run["run"], "state": "stopped early" if run["stopped_early"] else run["state"]}
            for name, series in curves.get(run["run"], {}).items():
                for step, time, value in zip(series["step"], series["time"], series["value"], strict=True):
                    yield {**about, **run["values"], "metric": name, "step": step, "time": time, "value": value}

    def metrics_to_csv(
        self, run: str, file: str | Path, names: Sequence[str] | None = None, *, force: bool = False
    ) -> Path:
        """Write a run's curves as CSV, with a row for each point: metric, step, time and value.

        Args:
            run: A run, or a sweep, whose rows begin with the run, its state and the keys that vary.
            file: The file to write.
            names: The metrics to write. By default, all.
            force: Overwrite a file that holds anything but such curves.

        Returns:
            The file's full path.

        Raises:
            ConflictError: Without `force`, for such a file.
        """
        target = Path(file).expanduser().resolve()
        if target.is_dir():
            raise StokerError(f"Expected the name of a CSV file, but {target} is a folder. Name a file in it.")
        require_replaceable(target, METRICS, force=force)
        named = self.show(run)
        kind = "sweeps" if named["kind"] == "sweep" else "runs"
        self.download(f"/{kind}/{named['id']}/metrics.csv", target, params={"name": names})
        return target

    def metrics_to_tensorboard(self, run: str, folder: str | Path, names: Sequence[str] | None = None) -> Path:
        """Write a run's curves as a TensorBoard event file.

        Args:
            run: A run, or a sweep, for a file for each of its runs.
            folder: The file goes into `folder/ID`, so that runs exported to one folder show side by side.
            names: The metrics to write. By default, all.

        Returns:
            The file's full path, or for a sweep the folder's.
        """
        if (named := self.show(run))["kind"] == "sweep":
            for member in self.ls(filter=f"sweep={named['id']}"):
                # A run that failed may lack some.
                if own := [name for name in member["summary"] if not names or name in names]:
                    self.metrics_to_tensorboard(member["id"], folder, own if names else None)
            return Path(folder).expanduser().resolve()
        run_id = named["id"]
        target = Path(folder).expanduser().resolve() / run_id / f"events.out.tfevents.{run_id}"
        self.download(f"/runs/{run_id}/metrics.tfevents", target, params={"name": names})
        return target

    def texts(self, run: str, name: str | None = None) -> list[LoggedText]:
        """Read the texts that a run logged.

        Args:
            run: A run.
            name: Only those of this name. By default, all.

        Returns:
            Each one's `name`, `step` and `text`, oldest first.
        """
        answer: list[LoggedText] = self.call("GET", f"/runs/{segment(run)}/texts", params={"name": name})
        return answer

    def tables(self, run: str, name: str | None = None) -> list[LoggedTable]:
        """Read the tables that a run logged.

        Args:
            run: A run.
            name: Only those of this name. By default, all.

        Returns:
            Each one's `name`, `step`, `columns` and `rows`, and the `total` of rows that were logged, oldest first.
        """
        answer: list[LoggedTable] = self.call("GET", f"/runs/{segment(run)}/tables", params={"name": name})
        return answer

    def histograms(self, run: str, name: str | None = None) -> list[LoggedHistogram]:
        """Read the histograms that a run logged.

        Args:
            run: A run.
            name: Only those of this name. By default, all.

        Returns:
            Each one's `name`, `step`, `edges` and `counts`, oldest first.
        """
        answer: list[LoggedHistogram] = self.call("GET", f"/runs/{segment(run)}/histograms", params={"name": name})
        return answer

    def hardware(self, run: str, steps: int | None = None) -> list[HardwareWindow]:
        """Read what a run used: in all, in each epoch and validation, and in windows of steps.

        Args:
            run: A run.
            steps: How many steps each of those windows has.

        Returns:
            Windows, each with its `name`, `number`, `first_step`, `last_step`, and in `usage` each metric's `mean` and
                `peak`.
        """
        windows: list[HardwareWindow] = self.call("GET", f"/runs/{segment(run)}/hardware", params={"steps": steps})
        return windows

    def logs(self, run: str) -> str:
        """Read a run's output.

        Args:
            run: A run.

        Returns:
            The text, from all of its attempts.
        """
        return "".join(part["text"] for part in self.log_parts(run))

    def log_parts(self, run: str, offset: int = 0) -> Iterator[LogPart]:
        """Read a long log in parts, up to its end as it was at the first request.

        Args:
            run: A run.
            offset: The byte to begin at, such as the `end` of an earlier part.

        Yields:
            Parts, each with its `text`, `start` and `end`, and the whole log's `size`.
        """
        size = None
        while True:
            part: LogPart = self.call("GET", f"/runs/{segment(run)}/log", params={"offset": offset})
            yield part
            size = part["size"] if size is None else size
            if part["end"] >= size or part["end"] == offset:
                return
            offset = part["end"]

    def files_as_tar(self, run: str, checkpoint: str | None) -> BaseHTTPResponse:
        """To be read as it arrives, and closed.

        :meta private:
        """
        return self._send("GET", f"/api/runs/{segment(run)}/files.tar", {"checkpoint": checkpoint}, stream=True)

    def get(
        self, run: str, folder: str | Path, on_bytes: Callable[[int, int], object] | None = None, *, force: bool = False
    ) -> list[Path]:
        """Fetch what a run wrote, its log and a checkpoint.

        Args:
            run: A run, for its best checkpoint; `RUN@last`; `RUN@STEP`; or a sweep, for its best run.
            folder: Where to write.
            on_bytes: Called with the size of each part that arrives, and the total.
            force: Overwrite files that differ.

        Returns:
            The files' paths.

        Raises:
            ConflictError: Without `force`, if it would change a file in `folder`. Nothing is fetched then.
        """
        from stoker.client.downloads import fetch

        run, checkpoint = split_checkpoint(run)
        if (named := self.show(run))["kind"] == "sweep":
            run = named["best"] or run
        return fetch(self, run, checkpoint, Path(folder).expanduser().resolve(), on_bytes, force=force)


def _with_floats(curves: dict[str, Series]) -> dict[str, Series]:
    """JSON has NaN and the infinities as text."""
    for series in curves.values():
        series["value"] = list(map(float, series["value"]))
    return curves
