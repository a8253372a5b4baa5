"""What `stoker shell` itself does with its keeper and its terminal."""

import os
import secrets
import select
import signal
import socket
import termios
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from stoker.launch import processes
from stoker.launch.shell.keeper import Keeper
from stoker.launch.shell.link import Grant, address_of, new_socket, receive, send
from stoker.runtime.errors import StokerError
from stoker.runtime.exits import Exit
from stoker.runtime.folders import new_id
from stoker.runtime.variables import SHELL_VARIABLE

# In `si_code`: a key or a hang-up, and not a call of kill.
_FROM_THE_TERMINAL = 0x80
_KEYS = {signal.SIGINT, signal.SIGQUIT}


class Session:
    """Making one forks the keeper, so it comes before any thread. The keeper leaves when this process does."""

    def __init__(self, arguments: Sequence[str], *, is_prompt: bool, output: int) -> None:
        """`output` is the descriptor that the program gets as its standard output."""
        self.id, self.key = new_id(), secrets.token_hex(16)
        self._link, keepers = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._keeper = os.fork()
        if not self._keeper:
            try:
                self._link.close()
                os.dup2(output, 1)
                (listener := new_socket()).bind(address_of(self.id))
                Keeper(self.id, self.key, keepers).keep(listener, arguments, is_prompt=is_prompt)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        keepers.close()
        receive(self._link)

    def await_grant(self, seconds: float) -> Grant | None:
        if not select.select([self._link], [], [], seconds)[0]:
            return None
        if not (grant := receive(self._link)):
            raise StokerError("The process that was to run the shell has been killed. Start it again.")
        return Grant(**grant)

    def run(self) -> Exit:
        """Start the program, and wait until nothing of it is left. Ctrl-C is the program's to answer."""
        # Under nohup a hang-up ends nothing.
        heeded = {each for each in (*_KEYS, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN}
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited := {signal.SIGCHLD, *heeded})
        with _terminal_restored():
            send(self._link, True)
            while not os.waitpid(self._keeper, os.WNOHANG)[0]:
                got = signal.sigwaitinfo(awaited)
                if got.si_signo in heeded and not (got.si_signo in _KEYS and got.si_code == _FROM_THE_TERMINAL):
                    self._link.shutdown(socket.SHUT_WR)
            if not (report := receive(self._link)):
                for orphan in processes.carrying(SHELL_VARIABLE, self.id):
                    orphan.send(signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)
        return Exit(**report) if report else Exit("hung_up", time.time(), -signal.SIGKILL)


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """A program that is killed cannot hand the terminal back, nor turn its echo on again."""
    try:
        modes = termios.tcgetattr(0) if os.tcgetpgrp(0) == os.getpgrp() else None
    except (OSError, termios.error):
        modes = None
    yield
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    with suppress(OSError, termios.error):
        # Unless this job has been put into the background since.
        if modes and (os.tcgetpgrp(0) == os.getpgrp() or not processes.Process.find(os.tcgetpgrp(0))):
            os.tcsetpgrp(0, os.getpgrp())
            termios.tcsetattr(0, termios.TCSANOW, modes)
