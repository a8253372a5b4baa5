"""Finding the server of this machine's home folder, and starting it when there is none."""

import fcntl
import os
import subprocess
import sys
import time

from stoker.client.transport import Address
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_locked, read_json
from stoker.runtime.folders import ATTEMPT_VARIABLE, Home
from stoker.runtime.variables import SHELL_VARIABLE, is_secret_name

_START_SECONDS = 120
# Runs would inherit these from the server.
_OF_THIS_SHELL = (ATTEMPT_VARIABLE, "HF_", "NCCL_", "GLOO_")


def find_server(home: Home) -> Address | None:
    # Without the lock, the file is a dead server's, and its port may be anyone's by now.
    try:
        stored = read_json(home.server_file) if is_locked(home.server_lock) else None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unusable(home, error) from None
    return stored and Address(stored["url"], stored["token"], stored.get("fingerprint"))


def ensure_server(home: Home) -> Address:
    if address := find_server(home):
        return address
    try:
        with home.create().starter_lock.open("ab") as turn:
            # Of many commands at once, one starts the server and the rest find it.
            fcntl.flock(turn, fcntl.LOCK_EX)
            return _start(home)
    except OSError as error:
        raise _unusable(home, error) from None


def _start(home: Home) -> Address:
    server, said_from = None, 0
    deadline = time.monotonic() + _START_SECONDS
    while not (address := find_server(home)):
        if time.monotonic() > deadline:
            raise StokerError(f"The server did not start in {_START_SECONDS} seconds. See {home.server_log}.")
        if not is_locked(home.server_lock):
            if server is None:
                said_from = home.server_log.stat().st_size if home.server_log.exists() else 0
                server = _spawn(home)
            elif server.poll() is not None:
                said = home.server_log.read_bytes()[said_from:].decode(errors="replace").strip().splitlines()
                raise StokerError(f"The server could not start. {said[-1] if said else ''} (See {home.server_log}.)")
        time.sleep(0.02)
    if server:
        print(f"Started a server in the background at {address.url}. `stoker shutdown` stops it.", file=sys.stderr)
    return address


def _spawn(home: Home) -> subprocess.Popen[bytes]:
    if SHELL_VARIABLE in os.environ:
        raise StokerError(
            "The server is not running. Start it outside `stoker shell`, where it would have only this shell's GPUs, "
            "and would end with it."
        )
    # It outlives this shell and serves other people. S3 is read by the server itself, with the keys that it finds.
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("AWS_") or not (name.startswith(_OF_THIS_SHELL) or is_secret_name(name))
    }
    home.server_log.touch(mode=0o600)
    with home.server_log.open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "stoker", "serve", "--or-any-port"],
            env=variables | {"STOKER_HOME": str(home.path)},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _unusable(home: Home, error: OSError) -> StokerError:
    return StokerError(f"Cannot use {home.path} ({error.strerror}). Set STOKER_HOME to a folder that you can write to.")
