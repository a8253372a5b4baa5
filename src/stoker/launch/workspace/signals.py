"""Lets a signal interrupt what it would interrupt in a shell, and nothing else.

A reported call waits for the supervisor, so a handler without SA_RESTART, as Python's are, would make `mkdir` fail with
EINTR. Every handler therefore gets that flag. As one returns that did not ask for it, the kernel is about to repeat the
interrupted call. If that call is a true wait, as for a pipe, a child or a lock, it is made to fail after all.
"""

import errno
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stoker.launch.workspace.calls import SHAPES
from stoker.launch.workspace.seccomp import NUMBERS, Call

_SA_RESTART, _SIG_IGN = 0x10000000, 1
# A handler that was given the flag blocks signal 32 and not 33. Both are the C library's, so no program asks for that,
# and the mark goes wherever the handler does: through a fork, or through being saved and put back.
_MARK, _RESERVED = 1 << 31, 3 << 31

# Of x86-64: where a signal's frame has the registers, their order, and the length of the instruction `syscall`.
_REGISTERS_AT, _REGISTERS, _INSTRUCTION_BYTES = 40, struct.Struct("17Q"), 2
_ARGUMENTS, _RAX, _RCX, _RIP = (8, 9, 12, 2, 0, 1), 13, 14, 16
_OPENS = {NUMBERS.get(name): name for name in ("open", "openat", "creat")}
# The forms of read, write, send and receive, with connect, accept and sendfile.
_TRANSFERS = {0, 1, 17, 18, 19, 20, 40, 42, 43, 44, 45, 46, 47, 288, 295, 296, 299, 307, 327, 328}
# wait4, flock, the two of message queues, waitid, the three that splice a pipe, and the newer two of futexes.
_WAITS = {61, 73, 242, 243, 247, 275, 276, 278, 449, 455}
# fcntl and futex, with the operations that wait.
_WAITING_OPERATIONS = {72: (7, 38), 202: (0, 9)}


class Handlers:
    """Edits the calls that set a signal's handler and that return from one."""

    def __init__(self, named: Callable[[Call, int | None, int | None], str]) -> None:
        """`named` gives the path that two of a call's arguments, a descriptor and a name, stand for."""
        self._named = named
        # The threads whose last reported call set a handler that was then marked, with its signal.
        self._just_marked: dict[int, int] = {}

    def see(self, call: Call) -> None:
        """For every reported call, which goes on whatever happens here: its thread may have died."""
        just_marked = self._just_marked.pop(call.pid, None)
        with suppress(OSError, OverflowError, struct.error):
            if call.name == "rt_sigaction":
                self._set(call, just_marked)
            elif call.name == "rt_sigreturn":
                self._return(call)

    def _set(self, call: Call, just_marked: int | None) -> None:
        handler, flags, restorer, mask = struct.unpack("4Q", call.read(1, 32))
        if handler > _SIG_IGN and not flags & _SA_RESTART:
            call.fill(1, struct.pack("4Q", handler, flags | _SA_RESTART, restorer, mask & ~_RESERVED | _MARK))
            self._just_marked[call.pid] = call.integer(0)
        elif just_marked == call.integer(0) and mask & _RESERVED == _MARK:
            # This is `siginterrupt`, which has read the action back and asks for the flag itself.
            call.fill(1, struct.pack("4Q", handler, flags, restorer, mask & ~_MARK))

    def _return(self, call: Call) -> None:
        frame = call._replace(arguments=(call.stack_pointer() + _REGISTERS_AT,))
        registers = list(_REGISTERS.unpack(frame.read(0, _REGISTERS.size)))
        # A call leaves the address after itself in RCX, and the kernel has stepped back from there.
        if registers[_RCX] != registers[_RIP] + _INSTRUCTION_BYTES:
            return
        repeated = call._replace(arguments=tuple(registers[each] for each in _ARGUMENTS))
        if self._is_wait(registers[_RAX], repeated) and int(call.status("SigBlk"), 16) & _RESERVED == _MARK:
            registers[_RAX], registers[_RIP] = 2**64 - errno.EINTR, registers[_RCX]
            frame.fill(0, _REGISTERS.pack(*registers))

    def _is_wait(self, number: int, call: Call) -> bool:
        if number in _OPENS:
            shape = SHAPES[_OPENS[number]]
            return Path(self._named(call, shape.folder, shape.path)).is_fifo()
        if number in _TRANSFERS:
            return not os.path.isfile(f"/proc/{call.pid}/fd/{call.integer(0)}")
        return number in _WAITS or call.integer(1) & 0x7F in _WAITING_OPERATIONS.get(number, ())
