"""What lies under `Run`: the journal, flags and checkpoints of one attempt, and the thread that tends them."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Callable

from stoker.runtime import disk
from stoker.runtime.checkpoints import COPY_RECORD, KEEP_NEWEST, Checkpoints, Mark, require_whole
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_disk_full
from stoker.runtime.folders import AttemptFolder, Flag
from stoker.runtime.forks import ForkJournal, ForkReader
from stoker.runtime.journal import Journal
from stoker.runtime.limits import Allowance
from stoker.runtime.openmp import spin_only_when_alone
from stoker.runtime.params import merged, unread, watched
from stoker.runtime.ranks import RankError, StopVote
from stoker.runtime.redaction import masked
from stoker.runtime.reports import Openings

_FLUSH_SECONDS = 0.1
_SYNC_SECONDS = 10
STOPS = (Flag.PAUSE, Flag.CANCEL, Flag.DISK_FULL)


class Recording:
    """The part of `Run` that only Stoker's own loop, integrations and jobs use.

    :meta private:
    """

    def __init__(
        self,
        attempt: AttemptFolder,
        writer_lock: IO[bytes] | None,
        rank: int = 0,
        ranks: int = 1,
        host: AttemptFolder | None = None,
    ) -> None:
        self.attempt = attempt
        # The attempt that the program was launched as, and that is asked to stop. A child run's is its parent's.
        self.host = host if host and host.path != attempt.path else attempt
        self.rank, self.ranks = rank, ranks
        self.record = attempt.run.read_record()
        self.id = attempt.run.id
        # The script's own, which the spec's params override.
        self.defaults: Mapping[str, Any] = {}
        self.output = attempt.run.output
        self.warm_start = self.host.run.warm_start if self.host.run.warm_start.exists() else None
        self.restored: Path | None = None
        self.step = 0
        self.closed = self.is_left_open = False
        # How many `with` blocks it is in.
        self.blocks = 0
        self.checkpoints = Checkpoints(attempt.run.checkpoints)
        # Called from the background thread when a stop is first seen, and with the error, if any, at the end.
        self.on_stop: Callable[[], None] | None = None
        self.on_close: list[Callable[[BaseException | None], None]] = []

        self.locks = [writer_lock] if writer_lock else []
        self._journal: Journal | ForkJournal | None = Journal(attempt.journal) if writer_lock else None
        self._forks = ForkReader(attempt.forks)
        self._is_fork = False
        self._allowance = Allowance(attempt.path, self.notice)
        self._openings = Openings()
        self._best: dict[str, str] = self.record.spec.get("best", {})
        self._last_scored: tuple[int, float] | None = None
        self._stop_requested = self._listening = self._acknowledged = self._progressed = self._starts_over = False
        self._phase = "running"
        self._room_lacked: tuple[Exception, int] | None = None
        self._vote = StopVote(attempt, rank, ranks) if ranks > 1 else None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._tend, name="stoker", daemon=True)
        self._thread.start()
        spin_only_when_alone(until=self._closing)
        _OPEN.add(self)

    def _close(self, error: BaseException | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        _OPEN.discard(self)
        if self._is_fork:
            return
        self._closing.set()
        self._thread.join()
        if self._vote and error is None:
            with suppress(OSError):
                self._vote.leave()
        failed_save, size = self._room_lacked or (None, 0)
        if is_disk_full(error) or (error and error is failed_save and not isinstance(error, StokerError)):
            self._raise_flag(Flag.DISK_FULL)
            self._raise_flag(f"{Flag.NEEDS_BYTES}{size}")
        elif isinstance(error, Exception):
            fixable = isinstance(error, StokerError)
            message = str(error) if fixable else _exception_line(error)
            self._report_error(masked(message)[:4000], retry=not fixable)
        try:
            if isinstance(self._journal, Journal):
                with self._disk_may_be_full():
                    self._forks.copy(self._journal, self._allowance.names)
                    self._journal.close()
        finally:
            self._journal = None
            with ExitStack() as ending:
                for lock in self.locks:
                    ending.enter_context(lock)
                for action in self.on_close:
                    ending.callback(action, error)

    @property
    def stop_is_requested(self) -> bool:
        """Unlike `should_stop`, this neither answers the request nor counts as progress."""
        return self._stop_requested

    def points(self, values: Mapping[str, float], step: int, at: float | None = None) -> None:
        """Record values that are already flat."""
        if self._starts_over:
            # A program may keep checkpoints of its own, so only its first step tells how much it is doing again.
            self._starts_over = False
            self.event("rewound", step=step)
        if self._journal:
            self._journal.points(values := self._allowance.points(values), step, at)
            self._openings.note(values)
            # The supervisor looks only at its own attempt's journal.
            self._progressed |= self.host is not self.attempt
        elif self.closed:
            raise StokerError("This run is closed. Log inside the `with stoker.init()` block.")

    def event(self, kind: str, **fields: Any) -> int:
        """Write an event to the journal, with secrets hidden, and return its place."""
        return self._journal.event(kind, **masked(fields)) if self._journal else 0

    def notice(self, message: str, *, from_any_rank: bool = False) -> None:
        """Tell the user something, in the log and in the web UI. Of several ranks, only the first is heard."""
        if from_any_rank or not self.rank:
            print(f"stoker: {f'rank {self.rank}: ' if self.rank else ''}{message}", file=sys.stderr, flush=True)
        self.event("notice", message=message)

    def set_defaults(self, params: Mapping[str, Any]) -> None:
        """Add to the script's own params."""
        self.defaults = merged(self.defaults, params)
        vars(self).pop("params", None)

    def watched(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `params` that notes, in any process, which of those that the user set are read from it."""
        return watched(self.host.run, params, self.record.spec.get("params", {}))

    def unread_params(self) -> list[str]:
        """Dotted keys, such as `params.model.width`, that the user set and nothing has read in any attempt so far."""
        return unread(self.host.run)

    def mark_unused(self, keys: Iterable[str], why: str = "nothing read it") -> None:
        """Record that these dotted keys of the spec had no effect, and tell the user why."""
        if keys := list(keys):
            self.event("unused", keys=keys)
            self.notice(f"{', '.join(keys)} had no effect: {why}.")

    def restore(self) -> None:
        """Find the newest whole checkpoint, and record that history goes on from there."""
        if any(COPY_RECORD in each.digests for each in self.checkpoints.listed()):
            # The program saved these by itself, and loads them by itself.
            newest = None
            self._starts_over = isinstance(self._journal, Journal) and self._journal.is_new
        elif not isinstance(self._journal, Journal):
            # The recording process may not have set damaged ones aside yet.
            newest = next((each for each in reversed(self.checkpoints.listed()) if not each.damage()), None)
        else:
            newest, damaged = self.checkpoints.restore(expected=self.attempt.has(Flag.EXPECTS_CHECKPOINT))
            if newest and damaged:
                self.notice(
                    f"Passed over a damaged checkpoint ({'; '.join(damaged)}). Going on from step {newest.mark.step}."
                )
            # A later program in the same attempt adds to what the first one logged.
            if newest and self._journal.is_new:
                self.event("restored", **vars(newest.mark))
            if self.warm_start and not newest:
                # The server does not read weights that it hands on, since the whole queue would wait for that.
                require_whole(self.warm_start)
            self._starts_over = not newest and self._journal.is_new and self.attempt.number > 1
        if newest:
            self.restored, self.step = newest.path, newest.mark.step

    def mark(self, step: int, cost: float | None) -> Mark:
        """Note the place in the journal that a resume from this step will cut history back to."""
        return Mark(step, self.attempt.number, self.event("mark"), cost)

    @contextmanager
    def writing(self, scratch: Path, least_bytes: int = 0) -> Iterator[None]:
        """Leave nothing of a checkpoint that was not committed. If it did not fit, note how large it was at least."""
        pid = os.getpid()
        try:
            yield
        except Exception as error:
            # torch.save does not say why a write failed.
            if disk.is_full(self.attempt.path):
                self._room_lacked = error, max(least_bytes, disk.size_of(scratch))
            elif is_disk_full(error):
                # Its writer has removed what it wrote, as safetensors does, so all that is free was too little.
                was_free = disk.free(self.attempt.path) if os.strerror(errno.ENOSPC) in str(error) else 0
                self._room_lacked = error, least_bytes or disk.size_of(scratch) + was_free
            raise
        finally:
            # A child that was forked within the block passes here when it exits.
            if os.getpid() == pid:
                shutil.rmtree(scratch, ignore_errors=True)

    def commit(self, scratch: Path, mark: Mark) -> None:
        """Make a checkpoint of a folder."""
        # The curves up to a checkpoint must be on the disk before it is, or a power cut would leave a gap in them.
        assert self._journal
        self._journal.sync()
        if self.host.has(Flag.SUPERSEDED):
            raise StokerError("The server has given this attempt up, so its checkpoint is not kept.")
        self._raise_flag(Flag.COMMITTING)
        try:
            self.checkpoints.commit(scratch, mark)
            self.checkpoints.prune(self.record.spec.get("keep_checkpoints", KEEP_NEWEST))
        finally:
            self.host.flag(Flag.COMMITTING).unlink(missing_ok=True)
        self.event("saved", step=mark.step)

    def _enter_phase(self, name: str) -> None:
        self._phase = name
        self.event("phase", name=name)

    def _report_error(self, message: str, *, retry: bool) -> None:
        if self.ranks == 1 or self.host is not self.attempt:
            self.event("error", message=message, retry=retry)
        if self.ranks > 1:
            with suppress(OSError):
                RankError(self.rank, time.time(), message, retry).write(self.host)

    def _raise_flag(self, name: str) -> None:
        with suppress(OSError):
            for folder in {self.attempt, self.host}:
                folder.flag(name).touch()

    @contextmanager
    def _disk_may_be_full(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not is_disk_full(error):
                raise
            self._raise_flag(Flag.DISK_FULL)

    def _become_fork(self) -> None:
        """The journal's buffer and place in its file are copies, and the locks must end with the parent's run."""
        self._is_fork, self._starts_over, self._vote = True, False, None
        self._journal = self._journal and ForkJournal(self.attempt.forks)
        for lock in self.locks:
            lock.close()

    def _is_deleted(self) -> bool:
        try:
            self.attempt.path.stat()
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def _tend(self) -> None:
        """All file work of an ordinary step happens here, off the training thread."""
        synced, is_deleted = time.monotonic(), False
        while not self._closing.wait(_FLUSH_SECONDS):
            # A write that fails is made again at the next turn, and raises in the program when its buffer is full.
            with suppress(OSError), self._disk_may_be_full():
                if isinstance(self._journal, Journal):
                    self._forks.copy(self._journal, self._allowance.names)
                    self._journal.flush()
                    if time.monotonic() - synced > _SYNC_SECONDS:
                        self._journal.sync()
                        synced = time.monotonic()
            if self._progressed:
                self._progressed = False
                self._raise_flag(Flag.HEARTBEAT)
            if not is_deleted and self._is_deleted():
                # Outside the queue, no supervisor would end it.
                is_deleted = True
                print(f"stoker: the folder of run {self.id} is gone, so nothing more is recorded.", file=sys.stderr)
            was_requested = self._stop_requested
            # A request can be taken back until some rank has answered it.
            self._stop_requested = is_deleted or self.host.has(*STOPS, *([Flag.ACKNOWLEDGED] if was_requested else []))
            if self._stop_requested and not was_requested and self.on_stop:
                self.on_stop()
            with suppress(OSError):
                if self._vote and (self._stop_requested or self._vote.has_begun()):
                    self._vote.cast()


_OPEN: set[Recording] = set()


def _after_fork() -> None:
    for run in _OPEN:
        run._become_fork()


os.register_at_fork(after_in_child=_after_fork)


def _exception_line(error: BaseException) -> str:
    """A SyntaxError's place comes before it, indented, and any notes after it."""
    parts = traceback.format_exception_only(type(error), error)
    return next(part for part in parts if not part.startswith(" ")).strip()
