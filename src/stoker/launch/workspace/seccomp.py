"""Seccomp's user notification: chosen system calls wait until this process has looked at them. It needs no privilege.

See seccomp_unotify(2). This keeps honest programs from accidents, and is no sandbox.
"""

import ctypes
import errno
import fcntl
import os
import platform
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)

_SAME_EVERYWHERE = {"io_uring_setup": 425, "openat2": 437, "fchmodat2": 452, "setxattrat": 463, "removexattrat": 466}
# The audit code of each architecture, and its system calls.
_ARCHITECTURES = {
    "x86_64": (
        0xC000003E,
        {"open": 2, "lstat": 6, "truncate": 76, "chdir": 80, "fchdir": 81, "rename": 82, "mkdir": 83, "rmdir": 84}
        | {"creat": 85, "link": 86, "unlink": 87, "symlink": 88, "readlink": 89, "chmod": 90, "fchmod": 91}
        | {"chown": 92, "fchown": 93, "lchown": 94, "utime": 132, "mknod": 133, "setxattr": 188, "lsetxattr": 189}
        | {"fsetxattr": 190, "removexattr": 197, "lremovexattr": 198, "fremovexattr": 199, "getdents64": 217}
        | {"utimes": 235, "openat": 257, "mkdirat": 258, "mknodat": 259, "fchownat": 260, "futimesat": 261}
        | {"newfstatat": 262, "unlinkat": 263, "renameat": 264, "linkat": 265, "symlinkat": 266, "readlinkat": 267}
        | {"fchmodat": 268, "utimensat": 280, "renameat2": 316, "seccomp": 317, "rt_sigaction": 13, "statx": 332}
        | {"bind": 49, "rt_sigreturn": 15, "prctl": 157},
    ),
    "aarch64": (
        0xC00000B7,
        {"setxattr": 5, "lsetxattr": 6, "fsetxattr": 7, "removexattr": 14, "lremovexattr": 15, "fremovexattr": 16}
        | {"mknodat": 33, "mkdirat": 34, "unlinkat": 35, "symlinkat": 36, "linkat": 37, "renameat": 38}
        | {"truncate": 45, "chdir": 49, "fchdir": 50, "fchmod": 52, "fchmodat": 53, "fchownat": 54, "fchown": 55}
        | {"openat": 56, "getdents64": 61, "readlinkat": 78, "newfstatat": 79, "utimensat": 88, "renameat2": 276}
        | {"seccomp": 277, "rt_sigaction": 134, "statx": 291, "bind": 200, "prctl": 167},
    ),
}
_AUDIT_CODE, _OWN_NUMBERS = _ARCHITECTURES.get(platform.machine(), (0, {}))
NUMBERS = _OWN_NUMBERS | _SAME_EVERYWHERE
_NAMES = {number: name for name, number in NUMBERS.items()}
# Other ways to the same ends. Programs fall back from them, as they must on older kernels.
_ABSENT = ("io_uring_setup", "openat2", "setxattrat", "removexattrat")

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_PR_SET_NO_NEW_PRIVS = 38
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 4, 8, 32
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_IS_VALID = 0x40082102
_PATH_MAX = 4096
_AF_UNIX = struct.pack("H", 1)


class Test(NamedTuple):
    """Whether an argument has a bit of one of the `values`, or with `is_exact`, equals one."""

    argument: int
    values: tuple[int, ...]
    is_exact: bool = False


def syscall(name: str, *arguments: object) -> int:
    result: int = libc.syscall(
        ctypes.c_long(NUMBERS[name]), *(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def listen(calls: Mapping[str, Test | None]) -> int:
    """Makes these calls wait, in this thread and all that it starts, and returns the descriptor that hears of them.

    A call that has a test waits only if it passes.
    """
    if not _AUDIT_CODE:
        raise OSError(errno.ENOSYS, f"The system calls of {platform.machine()} are not known")
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _AUDIT_CODE), allow, (_LOAD, 0, 0, 0)]
    for name in _ABSENT:
        program += [(_IF_EQUAL, 0, 1, NUMBERS[name]), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for name, test in calls.items():
        if name in NUMBERS:
            body = [notify]
            if test:
                jump = _IF_EQUAL if test.is_exact else _IF_ANY_BIT
                jumps = [(jump, len(test.values) - at, 0, value) for at, value in enumerate(test.values)]
                body = [(_LOAD, 0, 0, 16 + 8 * test.argument), *jumps, allow, notify]
            program += [(_IF_EQUAL, 0, len(body), NUMBERS[name]), *body]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in (*program, allow)))
    header = struct.pack("HP", len(program) + 1, ctypes.addressof(code))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    try:
        # From Linux 5.19, a signal no longer interrupts a call that is being looked at.
        listener = syscall("seccomp", 1, _SPEC_ALLOW | _NEW_LISTENER | _WAIT_KILLABLE, header)
    except OSError:
        listener = syscall("seccomp", 1, _SPEC_ALLOW | _NEW_LISTENER, header)
    # From Linux 6.6, the two sides hand the processor straight to each other.
    with suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, 1)
    return listener


class Call(NamedTuple):
    """A system call that waits."""

    listener: int
    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    @classmethod
    def receive(cls, listener: int) -> "Call":
        fcntl.ioctl(listener, _RECEIVE, message := bytearray(80))
        key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", message)
        return cls(listener, key, pid, _NAMES[number], tuple(arguments))

    def integer(self, argument: int) -> int:
        return ctypes.c_int(self.arguments[argument]).value

    def read(self, argument: int, size: int) -> bytes:
        """Up to `size` bytes of what an argument points at. Empty for a null pointer."""
        if not (address := self.arguments[argument]):
            return b""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def text(self, argument: int) -> str:
        """The path that an argument points at. Of an address to bind, only a Unix socket's has one."""
        content = self.read(argument, _PATH_MAX)
        if self.name == "bind":
            content = content[2 : self.integer(2)] if content.startswith(_AF_UNIX) else b""
        return os.fsdecode(content.partition(b"\0")[0])

    def fill(self, argument: int, content: bytes) -> None:
        """Write to the buffer that an argument points at."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_WRONLY)
        try:
            if self._is_waiting():
                os.pwrite(memory, content, self.arguments[argument])
        finally:
            os.close(memory)

    def give(self, descriptor: int, flags: int, instead_of: int | None = None) -> int:
        """Moves a descriptor of this process to the caller, and returns its number there."""
        try:
            request = struct.pack(
                "QIIII", self.id, instead_of is not None, descriptor, instead_of or 0, flags & os.O_CLOEXEC
            )
            return int(fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, bytearray(request)))
        finally:
            os.close(descriptor)

    def state_of(self, descriptor: int) -> tuple[int, int]:
        """The position and the flags of one of the caller's descriptors."""
        with open(f"/proc/{self.pid}/fdinfo/{descriptor}", "rb", buffering=0) as info:
            words = info.read(256).split()
        return int(words[1]), int(words[3], 8)

    def status(self, field: str) -> str:
        """A field of the caller's /proc/PID/status."""
        with open(f"/proc/{self.pid}/status", errors="replace") as lines:
            return next((line.split()[1] for line in lines if line.startswith(f"{field}:")), "0")

    def stack_pointer(self) -> int:
        """The kernel tells it only of a thread that sleeps, which the caller may not do quite yet."""
        while self._is_waiting():
            with open(f"/proc/{self.pid}/syscall", "rb", buffering=0) as state:
                words = state.read(256).split()
            if words[0] == b"%d" % NUMBERS[self.name]:
                return int(words[-2], 16)
            os.sched_yield()
        raise ProcessLookupError

    def _is_waiting(self) -> bool:
        """Not once the caller has been killed or, before Linux 5.19, has taken a signal."""
        with suppress(FileNotFoundError):
            fcntl.ioctl(self.listener, _IS_VALID, struct.pack("Q", self.id))
            return True
        return False

    def answer(self, result: int | None) -> None:
        """None lets the kernel carry the call out. A negative result is an error's number."""
        value, error = max(result or 0, 0), min(result or 0, 0)
        # The caller may have been killed meanwhile.
        with suppress(FileNotFoundError):
            fcntl.ioctl(self.listener, _SEND, bytearray(struct.pack("QqiI", self.id, value, error, result is None)))
