"""A home folder as of one moment, while its server and its runs go on. Hard links make that quick."""

import fcntl
import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.errors import ConflictError
from stoker.runtime.exits import Exit
from stoker.runtime.files import link_or_copy, try_lock
from stoker.runtime.folders import AttemptFolder, Home, RunFolder
from stoker.store.copies import copy_database

# They speak of live processes, which a restored server must not take for its own and end.
_OF_PROCESSES = (".lock", "processes.json", "placement.json", "pythonpath")


@contextmanager
def snapshot(home: Home) -> Iterator[Path]:
    """Yields a folder that is laid out like the home, and is gone after the block."""
    if not (only_backup := try_lock(home.path / "backup.lock")):
        raise ConflictError(f"Another backup of {home.path} is under way. Let it end first.")
    still = Home(home.path / "backup.partial")
    with only_backup, ExitStack() as cleanup:
        shutil.rmtree(still.path, ignore_errors=True)
        cleanup.callback(shutil.rmtree, still.path, ignore_errors=True)
        still.create()
        with closing(sqlite3.connect(home.database, timeout=30, isolation_level=None)) as database:
            with home.edit_lock.open("ab") as no_edits:
                fcntl.flock(no_edits, fcntl.LOCK_EX)
                # From its first read, a transaction sees the database as it was then.
                database.execute("BEGIN")
                database.execute("SELECT count(*) FROM runs").fetchall()
                _link_home(home, still)
            copy_database(database, still.database)
        yield still.path


def _link_home(home: Home, still: Home) -> None:
    # The inbox first: a run that begins meanwhile is then either noted and there, or ignored.
    for source in (home.inbox, home.token, home.config, home.environment, home.certificate, home.sweeps):
        _link(source, still.path / source.name)
    for source in (home.lab_mirror, home.usage_mirror):
        _link(source, still.path / source.name)
    _link(home.cluster_inbox, still.cluster_inbox)
    for dataset in home.datasets.glob("[!.]*"):
        _link(dataset, still.datasets / dataset.name)
    for folder in (*home.runs.glob("[!.]*"), *home.jobs.glob("[!.]*")):
        _link_run(RunFolder(folder), RunFolder(still.path / folder.relative_to(home.path)))


def _link_run(run: RunFolder, copy: RunFolder) -> None:
    """An end is looked for first and journals are taken last, so that they cover every checkpoint and any end."""
    attempts = [run.attempt(number) for number in run.attempt_numbers()]
    ended = {each.number for each in attempts if each.exit_file.exists()}
    copy.path.mkdir(mode=0o700)
    _link_checkpoints(run, copy)
    for source in set(run.path.iterdir()) - {run.checkpoints, run.attempts}:
        _link(source, copy.path / source.name)
    for attempt in attempts:
        _link_attempt(attempt, copy.attempt(attempt.number), has_ended=attempt.number in ended)


def _link_checkpoints(run: RunFolder, copy: RunFolder) -> None:
    """A running run may remove a checkpoint meanwhile, but only once it has a newer one."""
    checkpoints, taken = Checkpoints(run.checkpoints), None
    while (listed := checkpoints.listed()) != taken:
        shutil.rmtree(copy.checkpoints, ignore_errors=True)
        for checkpoint in listed:
            _link(checkpoint.path, copy.checkpoints / checkpoint.path.name)
        taken = listed


def _link_attempt(attempt: AttemptFolder, copy: AttemptFolder, *, has_ended: bool) -> None:
    copy.path.mkdir(parents=True)
    for source in attempt.path.iterdir():
        if source.name.endswith("journal") and attempt.run.submission_file.exists():
            # The server frees the start of these in place, which a link would share.
            _copy_written_part(source, copy.path / source.name)
        elif not source.name.endswith(_OF_PROCESSES) and not source.name.startswith("."):
            _link(source, copy.path / source.name)
    if not has_ended:
        Exit("interrupted", time.time(), detail="It was under way when the backup was made.").write(copy)


def _copy_written_part(source: Path, target: Path) -> None:
    with source.open("rb") as reading, target.open("wb") as writing:
        # An empty file has no data to seek.
        with suppress(OSError):
            writing.seek(reading.seek(0, os.SEEK_DATA))
        shutil.copyfileobj(reading, writing)


def _link(source: str | Path, target: str | Path) -> None:
    """The server's changes wait meanwhile, so it builds no path for each file."""
    with suppress(FileNotFoundError):
        mode = os.lstat(source).st_mode
        if stat.S_ISDIR(mode):
            Path(target).mkdir(parents=True, exist_ok=True)
            for name in os.listdir(source):  # noqa: PTH208
                _link(f"{source}/{name}", f"{target}/{name}")
        elif stat.S_ISLNK(mode):
            Path(target).symlink_to(Path(source).readlink())
        elif stat.S_ISREG(mode):
            link_or_copy(source, target)
