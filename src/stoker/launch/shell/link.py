"""The socket between a shell's holder and its keeper, who may be different users of one machine.

Its name is abstract, so like a lock it lasts exactly as long as the keeper does, and only this machine sees it.
"""

import json
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_MOST_BYTES = 2**16


@dataclass(frozen=True)
class Grant:
    """The holder's one message. It then asks for the end by closing its side."""

    # From the submission, since anyone on the machine can connect.
    key: str
    # As CUDA names them. None on a machine with no GPU.
    gpus: list[str] | None
    threads: int | None
    time_limit: float | None
    memory_limit: int | None
    stop_grace: float | None


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def address_of(run_id: str) -> str:
    return f"\0stoker-shell-{run_id}"


def has_keeper(run_id: str) -> bool:
    with new_socket() as probe:
        try:
            probe.bind(address_of(run_id))
        except OSError:
            return True
    return False


def listener_pid(link: socket.socket) -> int:
    return int(struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i")))[0])


def send(link: socket.socket, message: Any) -> None:
    """A peer that has gone shows in the next `receive`."""
    with suppress(OSError):
        link.send(json.dumps(message).encode())


def receive(link: socket.socket) -> Any:
    """None once the other side has closed."""
    try:
        return json.loads(link.recv(_MOST_BYTES))
    except (OSError, ValueError):
        return None
