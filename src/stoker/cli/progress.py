"""Progress bars."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from stoker.cli.output import console, harmless, say

Update = Callable[[str, int, int | None, str], None]

_LINE_EVERY = 10


@contextmanager
def progress_bar() -> Iterator[Update]:
    """Yields `update(label, done, total, detail)`. Outside a terminal it prints a line now and then."""
    with _drawn() if console(stderr=True).is_terminal else nullcontext(_in_lines()) as show:

        def update(label: str, done: int, total: int | None, detail: str) -> None:
            show(label, done, total, f"{done:,}/{total:,}  {detail}" if total else detail)

        yield update


@contextmanager
def _drawn() -> Iterator[Update]:
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
    from rich.table import Column

    cut = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[detail]}", markup=False, table_column=cut),
    )
    with Progress(*columns, console=console(stderr=True), transient=True, expand=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None, detail="")

        def show(label: str, done: int, total: int | None, detail: str) -> None:
            bar.tasks[0].total = total
            bar.update(task, description=harmless(label), completed=done, detail=harmless(detail))

        yield show


def _in_lines() -> Update:
    said_at = time.monotonic()

    def show(label: str, done: int, total: int | None, detail: str) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > _LINE_EVERY:
            said_at = time.monotonic()
            say(f"{label}  {detail}")

    return show


@contextmanager
def job_bar(label: str) -> Iterator[dict[str, Any]]:
    """Yields the `on_upload` and `on_progress` that the client's calls take."""
    with progress_bar() as update:
        yield {
            "on_upload": _in_megabytes(update, "uploading"),
            "on_progress": lambda job: update(label, job["done"], job["total"], ""),
        }


@contextmanager
def bytes_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    with progress_bar() as update:
        yield _in_megabytes(update, label)


def _in_megabytes(update: Update, label: str) -> Callable[[int, int], None]:
    return lambda done, total: update(label, done >> 20, total >> 20, "MB" if total >> 20 else "")
