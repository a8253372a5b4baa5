"""Makes a checkpoint of the run out of each save of its command, and puts the newest back before a later attempt.

A script may write over its only checkpoint, and die half way. With a copy, it loses no more than that one save.
"""

import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from stoker.launch.supervisor.saves import open_files
from stoker.launch.supervisor.self_saving import wholeness
from stoker.launch.supervisor.self_saving.formats import has_its_end, step_in
from stoker.launch.supervisor.self_saving.place import NAMED_STEP, WEIGHTS, Place, Save, Stamp, numbered
from stoker.launch.workspace import links
from stoker.runtime import disk
from stoker.runtime.checkpoints import COPY_RECORD, KEEP_NEWEST, Checkpoint, Checkpoints, Mark
from stoker.runtime.files import read_json, write_json
from stoker.runtime.folders import AttemptFolder, Flag
from stoker.runtime.journal import Journal

_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.1, 30
# After each look it rests this many times as long as it computed.
_REST = 30
# A save that differs from the one before it is whole all the same, once its program has left it alone for this long.
_QUIET_SECONDS = 10


class Keeper:
    """`own` makes the way to a path the run's own, so that writing there reaches none of the submitter's files."""

    def __init__(self, attempt: AttemptFolder, place: Place, journal: Journal, own: Callable[[Path], None]) -> None:
        self._attempt, self._place, self._journal, self._own = attempt, place, journal, own
        self._checkpoints = Checkpoints(attempt.run.checkpoints)
        self._keep = attempt.run.read_record().spec.get("keep_checkpoints", KEEP_NEWEST)
        self._logs: set[Path] = set()
        self._open: set[Path] = set()
        # The newest save at the last look, and since when it has been so.
        self._seen: tuple[Save | None, float] = None, 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self.newest: Checkpoint | None = None
        # None also for a checkpoint that the program made with `run.checkpoint`.
        self.save: Save | None = None

    def read(self) -> None:
        """For a machine that leaves the work to the attempt's first."""
        self._note(next(reversed(self._checkpoints.listed()), None))

    def restore(self, arguments: list[str]) -> None:
        """Leave the newest whole save in place, and nothing that the program could mistake for a newer one."""
        self._note(self._checkpoints.restore(expected=self._attempt.has(Flag.EXPECTS_CHECKPOINT))[0])
        run, number = self._attempt.run, self._attempt.number
        if number > 1 and not run.attempt(number - 1).has(Flag.SAVES_KEPT):
            self._look(has_ended=True)
        if self.newest and not self.save:
            return
        for path in self._unfinished() if number > 1 else ():
            self._set_aside(path, "was not written to its end")
        if self.newest and self.save:
            self._put_back(self.newest, self.save)
            for path in self._higher_numbered(self._place.entry(self.save), arguments):
                self._set_aside(path, "has a higher number than the newest whole checkpoint of this run")
            self._journal.event("restored", **vars(self.newest.mark))

    @property
    def entry(self) -> Path | None:
        """What `{checkpoint}` stands for."""
        if self.save:
            return self._place.root / self._place.entry(self.save)
        return self.newest.path if self.newest else None

    def paths(self) -> list[Path]:
        """Of all the run's saves that are in place."""
        return [self._place.root / name for save in self._place.saves(self.save) for name in save.files]

    def start(self) -> None:
        self._thread.start()

    def finish(self, *, is_clean: bool) -> None:
        """`is_clean` says that the program ended as it meant to, and so not within a save."""
        self._stopping.set()
        self._thread.join()
        with suppress(OSError):
            self._look(has_ended=True, is_clean=is_clean)
            self._attempt.flag(Flag.SAVES_KEPT).touch()

    def is_saving(self, within: float) -> bool:
        """Whether a save is under way, that has been written to in the last `within` seconds."""
        with suppress(OSError, StopIteration):
            save, root = next(iter(self._place.saves(self.save, self._logs))), self._place.root
            if save != self.save and time.time() - save.time / 1e9 < within:
                is_open = any((root / name).resolve() in self._written_now() for name in save.files)
                return is_open or wholeness.is_broken(save, root) or wholeness.lacks_something(save, self.save, root)
        return False

    def _watch(self) -> None:
        rest = _POLL_SECONDS
        while not self._stopping.wait(rest):
            began = time.thread_time()
            # The program may remove a file at any moment, and a copy that does not fit is tried again.
            with suppress(OSError):
                self._look()
            rest = min(max(_POLL_SECONDS, _REST * (time.thread_time() - began)), _LONGEST_POLL_SECONDS)

    def _look(self, *, has_ended: bool = False, is_clean: bool = False) -> None:
        saves = self._place.saves(self.save, self._logs)
        if not saves or saves[0] == self.save or (self.newest and not self.save):
            return
        if not has_ended:
            self._open = self._written_now()
        elif is_clean:
            self._open = set()
        is_steady = saves[0] == self._seen[0]
        self._seen = self._seen if is_steady else (saves[0], time.monotonic())
        is_quiet = is_steady and time.monotonic() - self._seen[1] > _QUIET_SECONDS
        for later, found in enumerate(saves[:2]):
            if not (save := self._closed_part(found, has_ended=has_ended)):
                continue
            if self.save and (save == self.save or (later and save.time <= self.save.time)):
                return
            is_left = is_clean or is_quiet or (later and all(map(numbered, save.regular)))
            is_still = is_steady or has_ended or wholeness.is_like(save, self.save) or wholeness.is_at_rest(save)
            is_usual = is_still and not wholeness.lacks_something(save, self.save, self._place.root)
            if (is_left or is_usual) and not wholeness.is_broken(save, self._place.root):
                for missed in reversed(saves[later + 1 : later + self._keep]):
                    if self._was_missed(missed, save):
                        self._copy(missed)
                self._copy(save)
                return

    def _was_missed(self, earlier: Save, newest: Save) -> bool:
        """Numbered saves may come faster than they are looked for, and a fork may ask for any of them."""
        kept, root = self.save.number if self.save else -1, self._place.root
        if kept is None or not kept < (earlier.number or 0) < (newest.number or 0):
            return False
        is_whole = not (wholeness.is_broken(earlier, root) or wholeness.lacks_something(earlier, newest, root))
        return is_whole and all(map(numbered, earlier.regular))

    def _written_now(self) -> set[Path]:
        files = open_files()
        self._logs = self._logs | {
            path for path, fd, mode in files if (mode == "a" or fd <= 2) and not WEIGHTS.search(path.name)
        }
        return {path for path, _, mode in files if mode != "r"} - self._logs

    def _closed_part(self, save: Save, *, has_ended: bool) -> Save | None:
        """Without the files that are held open as a log is. None while any other is being written."""
        files = {}
        for name, stamp in save.files.items():
            path = (self._place.root / name).resolve()
            if path in self._open and not (has_ended and has_its_end(path)):
                if WEIGHTS.search(name) or numbered(name) or (self.save and name in self.save.files):
                    return None
            elif path not in self._logs:
                files[name] = stamp
        return Save(files) if files else None

    def _copy(self, save: Save) -> None:
        if self._checkpoints.listed()[-1:] != ([self.newest] if self.newest else []):
            self.read()
            return
        scratch, root = self._checkpoints.scratch(), self._place.root
        try:
            for name, stamp in save.files.items():
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                if self.newest and self.save and self.save.files.get(name) == stamp:
                    _share(self.newest.path / self._stored(name), scratch / name)
                elif _names_its_step(name) or disk.free(scratch) < 3 * stamp[0]:
                    # Such a file is not written over, so a second name keeps it.
                    _share((root / name).resolve(), scratch / name)
                else:
                    links.copy_file(root / name, scratch / name)
            if any(_stamp(root / name) != stamp for name, stamp in save.files.items()):
                return
            write_json(scratch / COPY_RECORD, save.files)
            if not self._attempt.has(Flag.SUPERSEDED):
                self._checkpoints.commit(scratch, Mark(self._step_of(save, scratch), self._attempt.number, 0))
                self._checkpoints.prune(self._keep)
                self.read()
                self._journal.event("saved")
                self._journal.flush()
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _step_of(self, save: Save, copy: Path) -> int:
        """Where neither a name nor a file tells, saves are counted."""
        newest_first = sorted(save.regular, key=lambda name: -save.files[name][1])
        in_files = () if any(map(_names_its_step, save.files)) else (step_in(copy / name) for name in newest_first[:8])
        told = chain(in_files, [save.number])
        return next((step for step in told if step is not None), 1 + (self.newest.mark.step if self.newest else 0))

    def _note(self, checkpoint: Checkpoint | None) -> None:
        save = None
        if checkpoint and COPY_RECORD in checkpoint.digests:
            # A fork may save under another name than its parent did.
            stamps = read_json(checkpoint.path / COPY_RECORD).items()
            save = Save({_under(self._place.top.name, name): (size, modified) for name, (size, modified) in stamps})
        self.newest, self.save = checkpoint, save

    def _stored(self, name: str) -> str:
        assert self.newest
        return _under(next(each for each in self.newest.digests if each != COPY_RECORD).partition("/")[0], name)

    def _unfinished(self) -> list[Path]:
        """What was written after the newest whole save."""
        since, root = self.save.time if self.save else 0, self._place.root
        entries = {
            found[0] if (found := numbered(name)) else name
            for save in self._place.saves(self.save)
            for name, (_, modified) in save.files.items()
            if modified >= since and not (self.save and self.save.files.get(name) == save.files[name])
            if numbered(name) or WEIGHTS.search(name) or not self.save or name in self.save.files
        }
        begun = (path for path in self._place.top.glob("*/") if numbered(f"/{path.name}") and not path.is_symlink())
        return sorted({*(root / entry for entry in entries), *(path for path in begun if not any(path.iterdir()))})

    def _higher_numbered(self, entry: str, arguments: list[str]) -> list[Path]:
        """An earlier run's, in the submitted folder. A script that looks for the highest number would take them."""
        path, own = self._place.root / entry, numbered(entry)
        if not own or not path.resolve().is_relative_to(self._attempt.run.path):
            return []
        shape = re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", path.name))))
        own_files = (each for each in path.parent.iterdir() if links.is_borrowed(each) or not each.is_symlink())
        alike = (each for each in own_files if shape.fullmatch(each.name))
        return [
            each
            for each in alike
            if (numbered(f"/{each.name}") or own)[1] > own[1] and not any(each.name in word for word in arguments)
        ]

    def _put_back(self, checkpoint: Checkpoint, save: Save) -> None:
        for name, stamp in save.files.items():
            if _stamp(path := self._place.root / name) != stamp or any(map(links.is_borrowed, path.parents)):
                self._own(path)
                if path.exists() and not (
                    links.is_borrowed(path) or path.resolve().is_relative_to(self._attempt.run.path)
                ):
                    self._set_aside(path, "is in the place of this run's checkpoint")
                path.parent.mkdir(parents=True, exist_ok=True)
                aside = path.with_name(f".{path.name}.stoker")
                links.copy_file(checkpoint.path / self._stored(name), aside)
                os.utime(aside, ns=(stamp[1], stamp[1]))
                # A file that `share` names is written in place, through its link.
                shutil.move(aside, path if links.is_borrowed(path) else path.resolve())

    def _set_aside(self, path: Path, why: str) -> None:
        run, name = self._attempt.run, path.relative_to(self._place.root)
        if any(map(links.is_borrowed, path.parents)):
            return
        if links.is_borrowed(path):
            path.unlink()
            return
        target = run.earlier / f"attempt-{self._attempt.number - 1}" / "set-aside" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path.resolve(), links.cleared(target))
        message = f"{name} {why}. `stoker get` has it as {target.relative_to(run.path)}."
        print(f"stoker: {message}", flush=True)
        self._journal.event("notice", message=message)


def _names_its_step(name: str) -> bool:
    return bool(NAMED_STEP.search(name.partition("/")[2]))


def _under(top: str, name: str) -> str:
    return "/".join([top, *name.split("/")[1:]])


def _stamp(path: Path) -> Stamp | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return (status := path.stat()).st_size, status.st_mtime_ns
    return None


def _share(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        links.copy_file(source, target)
