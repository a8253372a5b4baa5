"""The system calls that name a file, and which of their arguments say what."""

import os
import signal
from typing import Literal, NamedTuple

from stoker.launch.workspace.seccomp import NUMBERS, Test

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW = -100, 0x100, 0x200, 0x400
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

Action = Literal["open", "alter", "create", "remove", "rename", "link", "enter", "stat", "readlink", "list"]


class Shape(NamedTuple):
    """Numbers are places among the arguments."""

    action: Action
    # The descriptor that `path` starts from, or that stands for the file where there is no path.
    folder: int | None = None
    path: int | None = None
    flags: int | None = None
    follows: bool = False
    # The folder and path of a new name.
    to: tuple[int | None, int] | None = None


SHAPES = {
    "open": Shape("open", None, 0, 1),
    "openat": Shape("open", 0, 1, 2),
    "creat": Shape("open", None, 0),
    **dict.fromkeys(
        ("truncate", "chmod", "chown", "utime", "utimes", "setxattr", "removexattr"),
        Shape("alter", None, 0, follows=True),
    ),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), Shape("alter", None, 0)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), Shape("alter", 0)),
    **dict.fromkeys(("fchmodat", "futimesat"), Shape("alter", 0, 1, follows=True)),
    **dict.fromkeys(("fchmodat2", "utimensat"), Shape("alter", 0, 1, 3, follows=True)),
    "fchownat": Shape("alter", 0, 1, 4, follows=True),
    **dict.fromkeys(("mkdir", "mknod"), Shape("create", None, 0)),
    **dict.fromkeys(("mkdirat", "mknodat"), Shape("create", 0, 1)),
    "bind": Shape("create", None, 1),
    "symlink": Shape("create", None, 1),
    "symlinkat": Shape("create", 1, 2),
    **dict.fromkeys(("unlink", "rmdir"), Shape("remove", None, 0)),
    "unlinkat": Shape("remove", 0, 1, 2),
    "rename": Shape("rename", None, 0, to=(None, 1)),
    "renameat": Shape("rename", 0, 1, to=(2, 3)),
    "renameat2": Shape("rename", 0, 1, 4, to=(2, 3)),
    "link": Shape("link", None, 0, to=(None, 1)),
    "linkat": Shape("link", 0, 1, 4, to=(2, 3)),
    "chdir": Shape("enter", None, 0, follows=True),
    "fchdir": Shape("enter", 0),
    "lstat": Shape("stat", None, 0),
    "newfstatat": Shape("stat", 0, 1, 3),
    "statx": Shape("stat", 0, 1, 2),
    "readlink": Shape("readlink", None, 0),
    "readlinkat": Shape("readlink", 0, 1),
    "getdents64": Shape("list", 0),
}

# A plain open for reading and a plain stat are most of what a data loader does, and they never wait.
_ONLY_WITH: dict[Action, int] = {"open": WRITING | os.O_NOFOLLOW | os.O_DIRECTORY, "stat": AT_SYMLINK_NOFOLLOW}
# Where `signals.py` cannot end a wait, it takes only signals that no program counts on for that.
_HARMLESS = Test(0, (signal.SIGCHLD, signal.SIGPROF, signal.SIGVTALRM), is_exact=True)
_SETS_A_HANDLER = Test(1, (0xFFFFFFFF,))
_SETS_DUMPABLE = Test(0, (4,), is_exact=True)
WATCHED = {
    name: Test(shape.flags, (_ONLY_WITH[shape.action],)) if shape.flags and shape.action in _ONLY_WITH else None
    for name, shape in SHAPES.items()
} | {
    "rt_sigaction": _SETS_A_HANDLER if "rt_sigreturn" in NUMBERS else _HARMLESS,
    "rt_sigreturn": None,
    "prctl": _SETS_DUMPABLE,
}
