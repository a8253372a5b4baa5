"""Copy-on-write for a run's programs, whatever their language, with no mount and no privilege.

Before a call changes something behind a borrowed link, the link becomes a folder of links or a copy, and then the
kernel carries the call out. Calls that would tell a borrowed link from its original are answered for the original, so
that `realpath` stays in the run's folder and `find` goes into it.
"""

import ctypes
import errno
import os
import platform
import re
import shutil
import signal
import stat
import struct
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from stoker.launch.workspace import links, seccomp
from stoker.launch.workspace.calls import (
    AT_FDCWD,
    AT_REMOVEDIR,
    AT_SYMLINK_FOLLOW,
    AT_SYMLINK_NOFOLLOW,
    SHAPES,
    WATCHED,
    WRITING,
    Shape,
)
from stoker.launch.workspace.descriptors import Descriptors
from stoker.launch.workspace.earlier import EarlierFiles
from stoker.launch.workspace.seccomp import Call
from stoker.launch.workspace.signals import Handlers
from stoker.launch.workspace.view import Place, View
from stoker.runtime.credentials import holds_credentials

# So that other processes go on while a large file is copied for one.
_THREADS = 3
# An answer needs the interpreter's lock ten times or more, and by default waits 5 ms for it while output is parsed.
_SWITCH_SECONDS = 0.0001
# The first that can hand a program a descriptor.
_OLDEST_LINUX = (5, 9)
_STAT_BYTES, _STATX_BYTES = 144 if platform.machine() == "x86_64" else 128, 256
_DT_LNK = 10

Result = TypeVar("Result")


@cache
def is_available() -> bool:
    """Not on an old kernel, under gVisor, or where something else listens to the same processes already."""
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < _OLDEST_LINUX:
        return False
    # Above 1, Yama keeps even a parent from reading the paths that its children name.
    with suppress(OSError):
        if int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text()) > (1 if os.geteuid() else 2):
            return False
    with ThreadPoolExecutor(1) as thread, suppress(OSError):
        os.close(thread.submit(seccomp.listen, {}).result())
        return True
    return False


class Guard:
    def __init__(self, view: View, earlier: EarlierFiles) -> None:
        self._view, self._earlier = view, earlier
        self._run = str(view.run.path)
        self._descriptors = Descriptors(view)
        self._handlers = Handlers(self._named)
        # A filter belongs to the thread that sets it, and to the processes that this one starts. That thread takes no
        # signal, since it would wait for an answer while it holds the interpreter's lock.
        self._filtered = ThreadPoolExecutor(
            1, "stoker-starter", signal.pthread_sigmask, (signal.SIG_BLOCK, signal.valid_signals())
        )
        self._listener = self._filtered.submit(seccomp.listen, WATCHED).result()
        sys.setswitchinterval(_SWITCH_SECONDS)
        for _ in range(_THREADS):
            threading.Thread(target=self._serve, name="stoker-guard", daemon=True).start()

    def over(self, start: Callable[[], Result]) -> Result:
        """Calls `start`, and guards every process that it starts."""
        return self._filtered.submit(start).result()

    def _serve(self) -> None:
        while True:
            try:
                call = Call.receive(self._listener)
            except (FileNotFoundError, InterruptedError):
                continue
            try:
                self._handlers.see(call)
                call.answer(self._decide(call, SHAPES[call.name]) if call.name in SHAPES else _keep_readable(call))
            except OSError as error:
                call.answer(-(error.errno or errno.EIO))
            except Exception:
                # A program that gets no answer would wait for ever.
                traceback.print_exc()
                call.answer(-errno.EIO)

    def _decide(self, call: Call, shape: Shape) -> int | None:
        try:
            path = self._named(call, shape.folder, shape.path)
            new_path = self._named(call, *shape.to) if shape.to else ""
        except (OSError, OverflowError):
            # A bad address or descriptor, which the kernel will refuse, or a program that has changed its user.
            return None
        flags = call.integer(shape.flags) if shape.flags else WRITING if call.name == "creat" else 0
        if shape.action in ("stat", "readlink", "list") or (shape.action == "open" and not flags & WRITING):
            return self._look(call, shape, path, flags)
        # Pipes have no path, and a data loader makes shared memory for every batch.
        if not path.startswith("/") or path.startswith("/dev/shm/torch_"):
            return None
        if shape.action == "open":
            return self._open(call, shape, path, flags)
        if shape.action == "create":
            return self._create(call, shape.folder, path)
        if shape.action == "remove":
            return self._remove(call, shape, path, is_folder=call.name == "rmdir" or bool(flags & AT_REMOVEDIR))
        if shape.action == "rename":
            return self._rename(call, shape, path, new_path)
        if shape.action == "link":
            return self._link(call, shape, path, new_path, follow=bool(flags & AT_SYMLINK_FOLLOW))
        is_by_descriptor = shape.folder is not None and (shape.path is None or not call.text(shape.path))
        if is_by_descriptor and not os.path.isdir(path):
            return self._alter_open_file(call, path)
        follow = shape.follows and not flags & AT_SYMLINK_NOFOLLOW
        if os.path.lexists(self._view.locate(call.pid, path, follow=follow).path):
            return self._alter(call, shape, self._own_way(call, shape.folder, path, follow=follow))
        return None

    def _named(self, call: Call, folder: int | None, path: int | None) -> str:
        text = "" if path is None else call.text(path)
        if text.startswith("/"):
            return text
        descriptor = AT_FDCWD if folder is None else call.integer(folder)
        if descriptor == AT_FDCWD:
            base = os.readlink(f"/proc/{call.pid}/cwd")
        else:
            base = self._descriptors.path_of(call.pid, descriptor)
        return f"{base}/{text}" if text else base

    # Calls that only look.

    def _look(self, call: Call, shape: Shape, path: str, flags: int) -> int | None:
        if not path.startswith(self._run):
            if shape.action != "list":
                self._descriptors.note_original(call.pid, path)
            return None
        if shape.action == "list":
            return self._list(call, path)
        follow = (shape.action == "open" and not flags & os.O_NOFOLLOW) or path.endswith("/")
        place = self._view.locate(call.pid, path, follow=follow)
        if shape.action == "open" and not follow and path.endswith("/.."):
            # `rm -r` and `find` check that they come back up to the very folder that they went down from.
            return call.give(os.open(self._descriptors.as_seen(call.pid, place.path), flags), flags)
        self._descriptors.note(call.pid, place)
        if shape.action == "open":
            if follow or not place.stands_in:
                return None
            # Opening a named pipe would wait for its other end.
            return call.give(os.open(place.path, flags & ~os.O_NOFOLLOW | os.O_NONBLOCK), flags)
        if not place.stands_in:
            return None
        if shape.action == "readlink":
            return -errno.EINVAL if os.path.exists(place.path) else -errno.ENOENT
        buffer, name = ctypes.create_string_buffer(_STATX_BYTES), os.fsencode(place.path)
        if call.name == "statx":
            seccomp.syscall("statx", AT_FDCWD, name, flags & ~AT_SYMLINK_NOFOLLOW, call.integer(3), buffer)
            call.fill(4, buffer.raw)
        else:
            seccomp.syscall("newfstatat", AT_FDCWD, name, buffer, 0)
            call.fill(1 if call.name == "lstat" else 2, buffer.raw[:_STAT_BYTES])
        return 0

    def _list(self, call: Call, folder: str) -> int | None:
        """Gives each link that stands in the type of its original. Reading here moves no position of the caller's."""
        descriptor, size = call.integer(0), min(call.integer(2), 2**20)
        position, flags = call.state_of(descriptor)
        try:
            own = os.open(f"/proc/{call.pid}/fd/{descriptor}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return None
        try:
            os.lseek(own, position, os.SEEK_SET)
            buffer = ctypes.create_string_buffer(size)
            length = seccomp.syscall("getdents64", own, buffer, size)
            entries = bytearray(buffer.raw[:length])
            if not self._retype(entries, folder, is_original=not self._view.holds(os.readlink(f"/proc/self/fd/{own}"))):
                return None
            call.fill(1, bytes(entries))
            call.give(os.dup(own), flags, instead_of=descriptor)
            return length
        finally:
            os.close(own)

    def _retype(self, entries: bytearray, folder: str, *, is_original: bool) -> bool:
        at, has_changed = 0, False
        while at < len(entries) and self._view.holds(f"{folder}/"):
            length, kind = struct.unpack_from("HB", entries, at + 16)
            if kind == _DT_LNK:
                path = f"{folder}/{os.fsdecode(bytes(entries[at + 19 : at + length]).partition(bytes(1))[0])}"
                target = links.target_of(path) or ""
                if links.leads_out(target) if is_original else target.startswith("//") or path in self._view.shared:
                    # One that leads nowhere is left out by `lstat`, as a file that has just been deleted would be.
                    with suppress(OSError):
                        entries[at + 18], has_changed = stat.S_IFMT(os.stat(path).st_mode) >> 12, True
            at += length
        return has_changed

    # Calls that change something.

    def _own_way(self, call: Call, folder: int | None, path: str, *, follow: bool) -> Place:
        """Makes the folders on the way the run's own, the one that the caller holds open too."""
        place = self._view.locate(call.pid, path, follow=follow, taking_over=True)
        if folder is not None and (descriptor := call.integer(folder)) != AT_FDCWD:
            with suppress(FileNotFoundError):
                self._own_descriptor(call, descriptor)
        return place

    def _own_descriptor(self, call: Call, descriptor: int) -> None:
        seen = self._descriptors.path_of(call.pid, descriptor)
        if seen != os.readlink(f"/proc/{call.pid}/fd/{descriptor}") and os.path.isdir(seen):
            self._view.locate(call.pid, f"{seen}/.", follow=True, taking_over=True)
            call.give(os.open(seen, os.O_RDONLY), call.state_of(descriptor)[1], instead_of=descriptor)

    def _own(self, place: Place, *, with_content: bool = True) -> None:
        if place.stands_in and not self._view.is_in_place(place.path):
            links.take_over(self._view.run, place.path, with_content=with_content)

    def _check(self, place: Place, *, is_removal: bool = False, mode: int | None = None) -> None:
        if not self._view.holds(place.path):
            self._view.check_original(place.path, is_removal=is_removal, mode=mode)
            # As with `checkpoints -> /scratch/ada`, which is the project's wherever it leads.
            if place.in_project and not self._view.is_in_place(place.path):
                self._view.check_original(place.in_project, is_removal=is_removal)

    def _open(self, call: Call, shape: Shape, path: str, flags: int) -> int | None:
        follow = not flags & os.O_NOFOLLOW
        place = self._view.locate(call.pid, path, follow=follow)
        is_nameless = flags & os.O_TMPFILE == os.O_TMPFILE
        if os.path.exists(place.path):
            # The kernel refuses these, or there is nothing to protect, as in a pipe or a device.
            is_refused = flags & os.O_EXCL and flags & os.O_CREAT
            if not is_nameless and (is_refused or not (os.path.isfile(place.path) and os.access(place.path, os.W_OK))):
                return None
        elif not (flags & os.O_CREAT and os.path.isdir(os.path.dirname(place.path))):
            return None
        if place.is_within_link or place.stands_in:
            place = self._own_way(call, shape.folder, path, follow=follow)
            self._own(place, with_content=not flags & os.O_TRUNC)
        if place.path in self._view.shared and (flags & os.O_EXCL or not follow):
            return call.give(os.open(self._view.shared[place.path], flags, 0o666), flags)
        if not is_nameless:
            is_new = not (flags & os.O_EXCL or self._view.holds(place.path) or os.path.exists(place.path))
            # A call's mode follows its flags, or for `creat` its path.
            mode = call.integer((shape.flags or 0) + 1) & ~int(call.status("Umask"), 8) if is_new else None
            self._check(place, mode=mode)
        if flags & os.O_TRUNC or not flags & os.O_APPEND:
            self._earlier.keep(place.path, is_leaving=False)
        return None

    def _alter(self, call: Call, shape: Shape, place: Place) -> int | None:
        # `chmod 600 kaggle.json` is a habit, and no reason to store a copy of the key.
        is_secret = place.stands_in and os.path.isfile(place.path) and holds_credentials(Path(place.path))
        if is_secret and call.name != "truncate" and not self._view.is_in_place(place.path):
            return 0
        self._descriptors.note(call.pid, place)
        self._own(place)
        if shape.action == "alter":
            self._check(place)
        if call.name == "truncate":
            self._earlier.keep(place.path, is_leaving=False)
        return None

    def _alter_open_file(self, call: Call, path: str) -> int | None:
        """One that is open for writing was judged then. Any other may be an original, which it is too late to copy."""
        held = os.readlink(f"/proc/{call.pid}/fd/{call.integer(0)}")
        if not (call.state_of(call.integer(0))[1] & WRITING or self._view.holds(held) or self._view.is_in_place(held)):
            if held != path:
                return -errno.EROFS
            self._view.check_original(held)
        return None

    def _create(self, call: Call, folder: int | None, path: str) -> int | None:
        place = self._view.locate(call.pid, path, follow=False)
        is_taken = os.path.exists(place.path) if place.stands_in else os.path.lexists(place.path)
        if is_taken or not os.path.isdir(os.path.dirname(place.path)):
            return None
        if place.path in self._view.shared and call.name.startswith("mkdir"):
            os.makedirs(self._view.shared[place.path])
            return 0
        self._own(place := self._own_way(call, folder, path, follow=False))
        self._check(place)
        return None

    def _link(self, call: Call, shape: Shape, path: str, new_path: str, *, follow: bool) -> int | None:
        """A second name for an original would be a way around its link, so the link gets the name, or a copy does."""
        assert shape.to
        if (old := self._view.locate(call.pid, path, follow=follow)).is_within_link or old.stands_in:
            old = self._own_way(call, shape.folder, path, follow=follow)
            if follow or not self._view.holds(self._view.locate(call.pid, new_path, follow=False).path):
                self._own(old)
        return self._create(call, shape.to[0], new_path)

    def _remove(self, call: Call, shape: Shape, path: str, *, is_folder: bool) -> int | None:
        if not os.path.lexists(self._view.locate(call.pid, path, follow=False).path):
            return None
        place = self._own_way(call, shape.folder, path, follow=False)
        if original := self._view.shared.get(place.path):
            self._earlier.keep(original, is_leaving=True)
            os.rmdir(original) if is_folder else os.unlink(original)
            return 0
        if place.stands_in and os.path.isdir(place.path):
            if not is_folder:
                return -errno.EISDIR
            self._own(place)
        self._check(place, is_removal=True)
        self._earlier.keep(place.path, is_leaving=True)
        return None

    def _rename(self, call: Call, shape: Shape, path: str, new_path: str) -> int | None:
        assert shape.to
        if not os.path.lexists(self._view.locate(call.pid, path, follow=False).path):
            return None
        old = self._own_way(call, shape.folder, path, follow=False)
        new = self._own_way(call, shape.to[0], new_path, follow=False)
        self._check(old, is_removal=True)
        self._check(new)
        self._view.note_move(old.path, new.path)
        source, target = (self._view.shared.get(each.path, each.path) for each in (old, new))
        if old.stands_in and old.path == source and not self._view.holds(os.path.realpath(os.path.dirname(target))):
            # Elsewhere the link would be a plain one. Programs copy when they hear this.
            return -errno.EXDEV
        self._earlier.keep(target, is_leaving=True)
        if (source, target) != (old.path, new.path):
            _move(source, target)
            return 0
        # The kernel lets a folder replace only an empty folder, and must see both as they are to judge that.
        for place in (old, new) if os.path.isdir(new.path) else ():
            if os.path.isdir(place.path):
                self._own(place)
        return None


def _keep_readable(call: Call) -> int | None:
    """A program that is not dumpable would write through the links unseen, and `signals.py` could not serve it."""
    return 0 if call.name == "prctl" and not call.arguments[1] else None


def _move(source: str, target: str) -> None:
    """To or from a shared path, which the program takes to be on the same disk as its neighbours."""
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        os.rename(shutil.move(source, f"{target}.stoker-part"), target)
