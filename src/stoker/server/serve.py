"""Runs the one server of a home folder."""

import errno
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import IO

import uvicorn

from stoker.control.control import Control
from stoker.launch.cluster import Cluster
from stoker.launch.launcher import Launcher
from stoker.launch.local import LocalLauncher
from stoker.launch.ray_launcher import RayLauncher
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json, try_lock, write_json
from stoker.runtime.folders import Home
from stoker.server.access import Gate, Keys
from stoker.server.app import create_app


def serve(home: Home, host: str, ports: Sequence[int], on_ready: Callable[[str], None]) -> None:
    """Listens on the first of `ports` that is free, until it is told to stop."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    with _only_server(home.create()):
        home.server_file.unlink(missing_ok=True)
        with _listen(host, ports) as listener, closing(_launcher(home)) as launcher:
            control, keys, app = Control(home, launcher), Keys(home), create_app()
            config = uvicorn.Config(
                Gate(app, keys, host),
                log_config=None,
                access_log=False,
                timeout_graceful_shutdown=3,
                timeout_keep_alive=30,
                proxy_headers=False,
                server_header=False,
            )
            server = uvicorn.Server(config)

            def close(*_: object) -> None:
                server.should_exit = True

            app.state.control, app.state.keys = control, keys
            app.state.close, app.state.is_closing = close, lambda: server.should_exit
            # uvicorn raises a signal again once it has stopped, which would skip the clean-up below.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, close)
            stopping = threading.Event()
            ticking = threading.Thread(target=control.run_until, args=[stopping], name="stoker-control")
            ticking.start()
            try:
                url = _url(listener)
                write_json(home.server_file, {"url": url, "token": keys.token, "pid": os.getpid()})
                on_ready(url)
                server.run([listener])
            finally:
                home.server_file.unlink(missing_ok=True)
                stopping.set()
                control.wake()
                ticking.join()


def _launcher(home: Home) -> Launcher:
    return RayLauncher(home.path) if Cluster.read(home) else LocalLauncher(home.path)


def _only_server(home: Home) -> IO[bytes]:
    # A command that is looking for the server holds the lock for an instant.
    for _ in range(10):
        if lock := try_lock(home.server_lock):
            return lock
        time.sleep(0.05)
    where = f" at {read_json(home.server_file)['url']}" if home.server_file.exists() else ""
    raise StokerError(f"A server for {home.path} is already running{where}. Use it, or stop it with `stoker shutdown`.")


def _listen(host: str, ports: Sequence[int]) -> socket.socket:
    port, *others = ports
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        if others:
            return _listen(host, others)
        if error.errno == errno.EADDRINUSE:
            raise StokerError(
                f"Port {port} is in use. Choose another with --port, or --port 0 for any free one."
            ) from None
        raise StokerError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.") from None
    # Accepted sockets inherit this. Without it, every small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
