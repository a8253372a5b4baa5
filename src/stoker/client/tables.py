"""Many runs' results: as the table for a paper, and as rows for pandas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from stoker.client.connection import Connection
from stoker.runtime.errors import StokerError

if TYPE_CHECKING:
    from stoker.api.tables import Table, TableRow


class TableCalls(Connection):
    def table(
        self,
        *runs: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        metrics: str | Sequence[str] | None = None,
        value: str = "last",
        project: str | None = None,
        tags: str | Sequence[str] | None = None,
        filter: str | None = None,
    ) -> list[TableRow]:
        """Group runs by their settings, and give each metric's mean and sample standard deviation.

        Only runs that finished at their full length count, and only finite values.

        Args:
            *runs: Runs, sweeps, projects or tags. By default, all runs.
            by: The keys to group by. By default, runs share a row only if they differ in nothing but a seed or a fold.
            metrics: Those to give. By default, all but hardware, speed and the learning rate.
            value: `last`; `best`, for the step at which `best.metric` was; or `min:METRIC` or `max:METRIC`.
            project: Only runs in this project.
            tags: Only runs that have all of these tags.
            filter: As for `ls`.

        Returns:
            For each group its `settings`, its number of `runs`, and in `metrics` each `mean` and `std`. A metric that
                some runs lack has its own number of `runs`, and `left_out` counts the runs that do not count.

        Raises:
            StokerError: If none of the runs has one of the keys or metrics.

        Example:
            >>> pandas.json_normalize(client.table("rates", by="optimizer.lr"))
        """
        found = self.whole_table(*runs, by=by, metrics=metrics, value=value, project=project, tags=tags, filter=filter)
        return [group["row"] for group in found["groups"]]

    def table_text(
        self, *runs: str | Sequence[str], format: Literal["md", "csv", "latex"] = "md", **options: Any
    ) -> str:
        """Write the same table for a paper or a spreadsheet.

        Args:
            *runs: As for `table`.
            format: md, csv or latex.
            **options: As for `table`.

        Returns:
            The text that `stoker table` prints.
        """
        return self.whole_table(*runs, format=format, **options)["text"] or ""

    def whole_table(self, *runs: str | Sequence[str], metrics: Any = None, tags: Any = None, **query: Any) -> Table:
        """With its notes.

        :meta private:
        """
        table: Table = self.call("GET", "/table", params={"of": _listed(runs), "metric": metrics, "tag": tags, **query})
        return table

    def rows(
        self,
        *runs: str | Sequence[str],
        value: str = "last",
        project: str | None = None,
        tags: str | Sequence[str] | None = None,
        filter: str | None = None,
    ) -> list[dict[str, Any]]:
        """Give a flat row for each run, as `pandas.DataFrame` takes them.

        Args:
            *runs: As for `table`.
            value: As for `table`.
            project: As for `table`.
            tags: As for `table`.
            filter: As for `table`.

        Returns:
            Oldest first: `id`, `name`, `state` and other fields, each setting by its dotted key, and each metric.
                `left_out` says why a table would not count the run, and is None if it would. A metric that is named
                like one of the others has `metrics.` before it.

        Example:
            >>> frame = pandas.DataFrame(client.rows("rates"))
            >>> frame[frame.left_out.isna()].groupby("optimizer.lr")["val/loss"].median()
        """
        query = {"of": _listed(runs), "value": value, "project": project, "tag": tags, "filter": filter}
        found = self.call("GET", "/table/runs", params=query)
        # The fields come first, and have the last word: a name may have been edited.
        rows = [{**run["fields"], "left_out": run["left_out"], **run["settings"], **run["fields"]} for run in found]
        taken = set[str]().union(*rows)
        return [
            row | {f"metrics.{name}" if name in taken else name: float(each) for name, each in run["values"].items()}
            for row, run in zip(rows, found, strict=True)
        ]


def _listed(runs: Sequence[str | Sequence[str]]) -> list[str]:
    listed = [run for each in runs for run in ([each] if isinstance(each, str) else each)]
    if runs and not listed:
        # Or it would stand for all runs.
        raise StokerError("The list of runs is empty. Name some, or pass nothing for all.")
    return listed
