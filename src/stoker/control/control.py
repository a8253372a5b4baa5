"""Holds the parts of `control` together, and moves everything on by one `tick`."""

import fcntl
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy import event, select

from stoker.control import adoption, cleanup, datasets, home_guard, jobs, members, sweeps
from stoker.control.changes import Listener, note_flushed
from stoker.control.clock import Moment
from stoker.control.disk_guard import DiskGuard
from stoker.control.edit import Edit
from stoker.control.follower import Followed
from stoker.control.mirror import Mirror
from stoker.control.pace import Audience, QueuePace
from stoker.control.scheduler import Scheduler, as_machines
from stoker.launch.launcher import Launcher, MachineState
from stoker.runtime.errors import ConflictError
from stoker.runtime.exits import Exit
from stoker.runtime.folders import Flag, Home
from stoker.store import series
from stoker.store.database import open_database
from stoker.store.health import require_sound
from stoker.store.tables import SweepRow

# Often enough for a curve to look live. A request or an attempt's end brings the next tick forward.
_TICK_SECONDS = 0.5
_JOB_TICK_SECONDS = 0.25
_TIDY_SECONDS = 3600.0

log = logging.getLogger(__name__)


class Control:
    def __init__(self, home: Home, launcher: Launcher, clock: Callable[[], Moment] = Moment.now) -> None:
        self.home = home
        self._clock = clock
        self.launcher = launcher
        self.disk = DiskGuard(home)
        self.disk.check()
        require_sound(home)
        self.database = open_database(home.database)
        self._mirror = Mirror(home, self.database)
        event.listen(self.database, "before_flush", note_flushed)
        self._guard = home_guard.HomeGuard(home)
        self._listeners: list[Listener] = []
        self.scheduler = Scheduler()
        self._lock = threading.RLock()
        self._edit_lock = home.edit_lock.open("ab")
        self._wake = threading.Event()
        launcher.on_news = self._wake.set
        self._followed: dict[str, Followed] = {}
        self._audience, self._pace = Audience(), QueuePace()
        self._has_jobs = self._stirs_sweeps = True
        self._tidied_at = -math.inf
        self._ended: list[str] = []
        with self.edit() as edit:
            self._take_stock(edit)
        self._strays = home_guard.strays(home, [followed.folder for followed in self._followed.values()])
        for stray in self._strays:
            log.warning("Run %s is running, but not by the database's account. It is asked to end.", stray.run.id)
            home_guard.disown(stray)

    @property
    def loss(self) -> str | None:
        """Why the server cannot go on: its home or its database has been taken from under it."""
        return self._guard.loss

    @contextmanager
    def edit(self, now: float | Moment | None = None) -> Iterator[Edit]:
        """The only way to write. One at a time, so what an edit has read stays true until it ends."""
        with self._lock, self._outside_a_backup(), self.database() as session:
            if self._is_lost():
                raise ConflictError(f"{self.loss} The server is stopping. Try again in a moment.")
            edit = Edit(session, self.home, self.launcher, self._moment(now))
            session.info["changes"] = edit.changes
            yield edit
            session.commit()
            self._guard.note_write()
            with _logged("Mirroring"):
                self._mirror.after_commit(edit)
            for action in edit.after_commit:
                with _logged("A step after a commit"):
                    action()
            if edit.reschedule:
                self._pace.has_changed = self._has_jobs = self._stirs_sweeps = True
                self._wake.set()
        for listener in tuple(self._listeners) if edit.changes else ():
            listener(edit.changes)
        if edit.trash:
            threading.Thread(target=edit.empty_trash, name="stoker-trash").start()

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """The listener is called after each commit, on the changing thread, so it must only take note."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def close(self) -> None:
        """Let go of the database. Attempts go on."""
        with self._lock:
            self._guard.check(self._followed.keys())
            self._guard.close()
            self.database.kw["bind"].dispose()
            self._edit_lock.close()

    def _moment(self, given: float | Moment | None) -> Moment:
        if isinstance(given, Moment):
            return given
        return self._clock() if given is None else self._clock()._replace(wall=given)

    def _is_lost(self) -> bool:
        with self._lock:
            self._guard.check(self._followed.keys())
        return bool(self.loss)

    @contextmanager
    def _outside_a_backup(self) -> Iterator[None]:
        fcntl.flock(self._edit_lock, fcntl.LOCK_SH)
        try:
            yield
        finally:
            fcntl.flock(self._edit_lock, fcntl.LOCK_UN)

    def run_until(self, stopping: threading.Event) -> None:
        """Also returns after a `loss`, having asked every attempt to end, since nothing would follow them."""
        while not stopping.is_set():
            if self.loss:
                for attempt in (*(each.folder for each in self._followed.values()), *home_guard.strays(self.home, ())):
                    home_guard.disown(attempt)
                log.error("%s Runs that are being ended: %s.", self.loss, ", ".join(self._followed) or "none")
                return
            self._wake.clear()
            with _logged("A tick"):
                self.tick()
            is_behind = any(followed.is_behind for followed in self._followed.values())
            wait = self._pace.shorten(_JOB_TICK_SECONDS if self._has_jobs else _TICK_SECONDS)
            if is_behind or self._wake.wait(wait):
                # Lets requests take the lock, and lets a burst of them share one tick.
                time.sleep(0.01)

    def machines(self) -> Sequence[MachineState]:
        # Looking at the GPUs tries their locks, which a launch must not find taken.
        with self._lock:
            return self.launcher.machines()

    def note_watcher(self) -> bool:
        """Someone is looking, so runs are read more often for a while. True if they should `await_fresh` first."""
        if self._audience.arrive() and self._followed:
            self._audience.is_served.clear()
            self._wake.set()
        return not self._audience.is_served.is_set()

    def await_fresh(self) -> None:
        self._audience.is_served.wait(_TICK_SECONDS)

    def wake(self) -> None:
        self._wake.set()

    def tick(self, time_of_day: float | None = None) -> None:
        """Each part has its own transaction, so that trouble with one run leaves the others moving."""
        if self._is_lost():
            return
        now = self._moment(time_of_day)
        self._strays = list(filter(home_guard.is_alive, self._strays))
        self.disk.check()
        for note in adoption.notes_in_order(self.home):
            with _logged(f"Adopting {note.name}"), self.edit(now) as edit:
                adoption.adopt(edit, note)
        is_watched = self._audience.is_present
        self._follow(now, is_watched=is_watched)
        if is_watched:
            self._audience.is_served.set()
        for sweep_id in self._stirred_sweeps():
            with _logged(f"Advancing sweep {sweep_id}"):
                self._advance_sweep(sweep_id, now)
        # After the sweeps, whose next runs have the first right to a GPU.
        if self._has_jobs:
            with _logged("Following jobs"), self.edit(now) as edit:
                self._advance_jobs(edit)
        # What a run that has ended leaves free is handed on without a rest.
        if self._pace.is_due(now.uptime, self._conditions, may_rest=not self._ended):
            self._schedule(now)
        # Last, since neither a run's new state nor the next run should wait for this.
        while self._ended:
            with _logged("Packing a run's points"), self.edit(now) as edit:
                series.settle(edit.session, self._ended.pop())
        if not self.disk.is_full:
            with _logged("Mirroring"):
                self._mirror.catch_up(self.edit, now.wall)
        if now.uptime - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = now.uptime
            cleanup.tidy_files(self.home, now.wall)
            with self.edit(now) as edit:
                jobs.forget_old(edit)
                cleanup.forget_uploads(edit)

    def _follow(self, now: Moment, *, is_watched: bool) -> None:
        """Ordinary news shares one transaction. An end, a flood, or a run that has given trouble gets its own."""
        together: dict[str, Exit | None] = {}
        for run_id, followed in list(self._followed.items()):
            with _logged(f"Following run {run_id}"):
                ending = self.launcher.poll(followed.folder)
                if self.disk.is_full and not ending:
                    # At once, since there may be no room to record the request.
                    with suppress(OSError):
                        followed.folder.flag(Flag.PAUSE).touch()
                if ending or followed.is_behind:
                    self._catch_up({run_id: ending}, now)
                elif followed.has_news(now, is_watched=is_watched, disk_full=self.disk.is_full):
                    together[run_id] = None
        if together:
            with _logged("Following runs"):
                self._catch_up(together, now)

    def _catch_up(self, endings: Mapping[str, Exit | None], now: Moment) -> None:
        try:
            with self.edit(now) as edit:
                for run, attempt in edit.running(list(endings)):
                    self._followed[run.id].catch_up(edit, run, attempt, endings[run.id], disk_full=self.disk.is_full)
        except Exception:
            for run_id in endings:
                self._followed[run_id].is_behind = True
            raise
        for run_id, ending in endings.items():
            if ending and not self._followed[run_id].is_behind:
                del self._followed[run_id]
                self._ended.append(run_id)

    def _stirred_sweeps(self) -> list[str]:
        """A sweep has something to do only after some run has changed state."""
        if not self._stirs_sweeps:
            return []
        # Before they are read, so that a change from here on gets a turn of its own.
        self._stirs_sweeps = False
        with self.database() as session:
            return list(session.scalars(select(SweepRow.id).where(SweepRow.state == "running")))

    def _advance_sweep(self, sweep_id: str, now: Moment) -> None:
        with self.edit(now) as edit:
            template = sweeps.advance(edit, sweep_id)
        if template:
            with members.code_copied(self.home, template) as copies, self.edit(now) as edit:
                # Its choice may have changed meanwhile.
                if sweeps.advance(edit, sweep_id, copies):
                    edit.reschedule = True

    def _advance_jobs(self, edit: Edit) -> None:
        ended, self._has_jobs = jobs.advance(edit, self.scheduler.spare_gpu)
        for job in ended:
            if job.kind == "import":
                datasets.import_ended(edit, job)
            elif job.kind == "check":
                self.scheduler.check_ended(edit, job)

    def _conditions(self) -> object:
        return as_machines(self.machines(), set()), self.disk.hold, len(self._strays)

    def _schedule(self, now: Moment) -> None:
        with self._lock:
            with self.edit(now) as edit:
                self._take_stock(edit)
                self.scheduler.schedule(edit, self.disk.hold, {stray.run.id for stray in self._strays})
            self._pace.note_look(now.uptime, len(self.scheduler.waits), has_changed=edit.reschedule)

    def _take_stock(self, edit: Edit) -> None:
        running = [run for run, _ in edit.running()]
        folders = {run.id: self.home.run(run.id).attempt(run.attempts) for run in running}
        known = {followed.folder.path: followed for followed in self._followed.values()}
        self._followed = {run_id: known.get(folder.path) or Followed(folder) for run_id, folder in folders.items()}
        on_gpus = jobs.on_gpus(edit.session)
        gpus = {uuid for run in running for uuid in run.gpus}.union(*(job.gpus for job in on_gpus))
        self.launcher.occupy(
            gpus, [*folders.values(), *(self.home.job(job.id).attempt(job.attempts) for job in on_gpus)]
        )


@contextmanager
def _logged(what: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("%s failed", what)
        # Most such trouble lasts, and the log should not fill the disk with it.
        time.sleep(0.5)
