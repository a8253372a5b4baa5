"""Where the kernel reports no system call, each of a run's Pythons keeps its own writes from the submitted folder."""

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from stoker.launch.site import stoker_originals as rule
else:
    rule = __import__("stoker_originals")


def start() -> "dict[str, Any]":
    if not hasattr(sys, "addaudithook"):
        return {}
    with open(os.environ["STOKER_ORIGINALS"], "rb") as file:
        rules = json.load(file)
    linked = rules.pop("linked")
    audit = _Audit(rule.Originals(**rules, say=lambda message: print(f"stoker: {message}", file=sys.stderr)), linked)
    handlers = audit.handlers

    # Every `id()` comes here, and Python calls a plain function much sooner than a method.
    def hear(event: str, arguments: "tuple[Any, ...]") -> None:
        if event in handlers and not isinstance(arguments[0], int):
            handlers[event](*arguments)

    sys.addaudithook(hear)
    # These write from compiled code, which raises no event.
    return {
        "torch.serialization": audit.watching("save", 1, "f"),
        "safetensors": audit.watching("serialize_file", 1, "filename"),
    }


class _Audit:
    """Puts Python's audit events to `Originals`."""

    def __init__(self, originals: "rule.Originals", linked: "list[str]") -> None:
        self._originals, self._linked = originals, linked
        self.handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.mkdir": lambda path, _, folder: self._create(self._full(path, folder)),
            "os.symlink": lambda _, path, folder: self._create(self._full(path, folder)),
            "os.link": lambda _, path, __, folder: self._create(self._full(path, folder)),
            "os.remove": self._remove,
            "os.rmdir": self._remove,
            "os.rename": self._rename,
            "os.truncate": lambda path, _: self._alter(self._full(path, follow=True)),
            # No link is followed for these, since `chmod 600` of a linked credential is a habit.
            **dict.fromkeys(
                ("os.chmod", "os.chown", "os.utime"), lambda path, *more: self._alter(self._full(path, more[-1]))
            ),
        }

    def watching(self, name: str, place: int, keyword: str) -> "Any":
        """What to do around the loading of a module, whose function `name` writes to the path in one argument."""

        def load_and_watch(load: "Any", module: "Any") -> None:
            from functools import wraps

            load(module)
            write = getattr(module, name, None)

            def checked(*args: "Any", **options: "Any") -> "Any":
                path = args[place] if len(args) > place else options.get(keyword)
                if isinstance(path, (str, os.PathLike)):
                    self._open(path, None, os.O_WRONLY | os.O_CREAT)
                return write(*args, **options)  # type: ignore[misc]

            if write:
                setattr(module, name, wraps(write)(checked))

        return load_and_watch

    def _check(self, path: str, **options: "Any") -> None:
        self._originals.check(path, is_linked=rule.is_under(path, self._linked), **options)

    def _open(self, path: "Any", mode: "str | None", flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC):
            real = self._full(path, follow=True)
            if os.path.isfile(real) and not flags & os.O_EXCL:
                self._check(real)
            elif flags & os.O_CREAT:
                self._create(real, mode=0o666 if mode and not flags & os.O_EXCL else None)

    def _create(self, path: str, mode: "int | None" = None) -> None:
        if not os.path.lexists(path) and os.path.isdir(os.path.dirname(path)):
            self._check(path, mode=mode)

    def _alter(self, path: str, *, is_removal: bool = False) -> None:
        if os.path.lexists(path):
            self._check(path, is_removal=is_removal)

    def _remove(self, path: "Any", folder: "int | None") -> None:
        self._alter(self._full(path, folder), is_removal=True)

    def _rename(self, old: "Any", new: "Any", old_folder: "int | None", new_folder: "int | None") -> None:
        old, new = self._full(old, old_folder), self._full(new, new_folder)
        if os.path.lexists(old):
            self._check(old, is_removal=True)
            self._check(new)
            self._originals.note_move(old, new)

    def _full(self, path: "Any", folder: "int | None" = None, *, follow: bool = False) -> str:
        """With the links on the way followed, but for one that leads out of the project, as `out -> /scratch/ada`."""
        start = "" if folder is None or folder < 0 else os.readlink(f"/proc/self/fd/{folder}")
        named = os.path.join(start, os.fsdecode(path)).rstrip("/") or "/"
        parent, name = (named, "") if follow else os.path.split(named)
        real = os.path.normpath(os.path.join(os.path.realpath(parent), name))
        if self._originals.holds(real) or self._originals.is_shared(real):
            return real
        return os.path.abspath(named) if self._originals.holds(os.path.abspath(named)) else real
