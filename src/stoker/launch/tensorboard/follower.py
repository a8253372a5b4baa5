"""Finds the event files that a script writes, and follows them."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stoker.launch.capture.curves import Curves, Source
from stoker.launch.tensorboard.curve_names import CurveNames
from stoker.launch.workspace.links import is_borrowed
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import RunFolder

_NOT_LOGS = {".git", "__pycache__", "site-packages", "node_modules"}
# A search of a large folder is spread out, so that it takes this share of one core.
_SEARCH_SHARE, _SEARCH_SECONDS = 0.002, 0.01
# Clocks may differ this much.
_OLD_SECONDS = 60


class EventFollower:
    """Made before the script starts. What the folders hold by then is an earlier attempt's, or another run's."""

    def __init__(self, run: RunFolder, work: Path, named: str | None, curves: Curves) -> None:
        self._named, self._curves, self._began = named, curves, time.time()
        self._source = Source.NAMED_TENSORBOARD if named else Source.TENSORBOARD
        self._top = work / (named or "")
        # Other runs write to shared paths too, so there only what the script's own writer tells of is taken.
        own = [run.workspace if run.code.is_symlink() else run.code, run.output]
        self._roots = [self._top] if named else [root.resolve() for root in own]
        self._offsets: dict[Path, int] = {}
        self._followed: set[Path] = set()
        self._unwanted: set[Path] = set()
        self._names: dict[tuple[Path, str], str] = {}
        self._titles = CurveNames(run.curve_names_file)
        for path in (path for found in self._walk() for path in found):
            with suppress(OSError):
                self._offsets[path] = path.stat().st_size
        self._walking, self._search_at = self._walk(), 0.0

    def search(self, *, to_the_end: bool = False) -> None:
        if to_the_end:
            self._followed.update(*self._walk())
        elif time.monotonic() >= self._search_at:
            began = time.thread_time()
            for found in self._walking:
                self._followed.update(found)
                if time.thread_time() - began > _SEARCH_SECONDS:
                    break
            else:
                self._walking = self._walk()
            self._search_at = time.monotonic() + (time.thread_time() - began) / _SEARCH_SHARE

    def note(self, path: Path, *, is_wanted: bool) -> None:
        """A writer in the script has opened this file. Only the first rank's are wanted."""
        if not is_wanted:
            self._unwanted.add(path)
        elif not self._named:
            self._followed.add(path)

    def read(self) -> None:
        for path in sorted(self._followed - self._unwanted):
            # The script may delete a file, and one that cannot be read now is tried again.
            with suppress(OSError):
                if path.stat().st_size > self._offsets.get(path, 0):
                    self._read_file(path)
        self._titles.save()

    def _walk(self) -> Iterator[list[Path]]:
        """A folder at a time. No link is followed: behind a borrowed one lie the submitter's own curves."""
        for root in self._roots:
            waiting = [] if any(map(is_borrowed, (root, *root.parents))) else [str(root)]
            while waiting:
                found = []
                with suppress(OSError), os.scandir(waiting.pop()) as entries:
                    for entry in entries:
                        if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_LOGS:
                            waiting.append(entry.path)
                        elif "tfevents" in entry.name and entry.is_file(follow_symlinks=False):
                            found.append(Path(entry))
                yield found

    def _read_file(self, path: Path) -> None:
        # Only a run that has event files pays for protobuf.
        from stoker.launch.tensorboard.event_files import DamagedRecord, read_events

        within = path.relative_to(self._top) if path.is_relative_to(self._top) else Path(*path.parts[1:][-2:])
        try:
            for event, end in read_events(path, self._offsets.get(path, 0)):
                if not self._named and path not in self._offsets and 1e9 < event.time < self._began - _OLD_SECONDS:
                    # It was copied or downloaded, as with a model from a hub.
                    self._unwanted.add(path)
                    return
                self._offsets[path] = end
                for tag, value in event.scalars if event.step >= 0 else ():
                    # Lightning's stand-in for a score that was never given.
                    if (tag, value) != ("hp_metric", -1):
                        self._curves.add(self._source, self._name(within.parent, tag), event.step, value, event.time)
                for kind, tag, content in event.media:
                    with suppress(StokerError):
                        name = self._name(within.parent, tag)
                        self._curves.add_media(self._source, kind, name, event.step, content)
        except DamagedRecord:
            self._unwanted.add(path)
            where = f"{Path(self._named or '', within)} is damaged after byte {self._offsets.get(path, 0):,}"
            self._curves.notice(f"The event file {where}, so the rest of it is not read.")

    def _name(self, subfolder: Path, tag: str) -> str:
        if (subfolder, tag) not in self._names:
            self._names[subfolder, tag] = self._titles.add(subfolder, tag)
        return self._names[subfolder, tag]
