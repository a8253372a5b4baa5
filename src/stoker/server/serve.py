"""Runs the one server of a home folder."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import IO

import uvicorn

from stoker.control.control import Control
from stoker.launch.inheritance import admin_variables
from stoker.launch.launcher import Launcher
from stoker.launch.launchers.cluster import Cluster
from stoker.launch.launchers.local import LocalLauncher
from stoker.launch.launchers.ray_launcher import RayLauncher
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json, try_lock, write_json
from stoker.runtime.folders import Home
from stoker.server import sockets
from stoker.server.app import create_app
from stoker.server.events.webhook import Webhook
from stoker.server.people.accounts import Accounts
from stoker.server.people.gate import Gate
from stoker.spec.config import Config

# Python's own, where other commands collect far less often.
_GC_THRESHOLD = 2000


def serve(
    home: Home, config: Config, host: str, ports: Sequence[int], on_ready: Callable[[str, str | None], None]
) -> None:
    """Until it is told to stop. `on_ready` hears the address for people, and the certificate's fingerprint."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    os.environ.update(admin_variables(home))
    # Every child inherits the environment, and some run users' code.
    for name in ("STOKER_TOKEN", "STOKER_URL"):
        os.environ.pop(name, None)
    with _only_server(home.create()):
        home.server_file.unlink(missing_ok=True)
        with sockets.listen(host, ports) as listener, closing(_launcher(home)) as launcher:
            certificate = sockets.certificate_for(home, config, listener)
            fingerprint = sockets.fingerprint(certificate) if certificate else None
            own_url, public_url = sockets.urls(listener, is_encrypted=bool(certificate))
            control, app = Control(home, launcher), create_app()
            accounts = Accounts(control)
            server = uvicorn.Server(
                uvicorn.Config(
                    Gate(app, accounts, host, config.url),
                    ssl_certfile=certificate,
                    ssl_keyfile=config.key,
                    ws="none",
                    log_config=None,
                    access_log=False,
                    timeout_graceful_shutdown=3,
                    timeout_keep_alive=30,
                    proxy_headers=False,
                    server_header=False,
                )
            )

            def close(*_: object) -> None:
                server.should_exit = True

            app.state.control, app.state.accounts = control, accounts
            app.state.close, app.state.is_closing = close, lambda: server.should_exit
            # uvicorn raises a signal again once it has stopped, which would skip the clean-up below.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, close)
            webhook = Webhook(control, config.url or public_url)
            threading.Thread(target=webhook.run_for_ever, name="stoker-webhook", daemon=True).start()
            stopping = threading.Event()

            def tick() -> None:
                try:
                    control.run_until(stopping)
                finally:
                    close()

            ticking = threading.Thread(target=tick, name="stoker-control")
            ticking.start()
            try:
                found_at = {"url": own_url, "token": accounts.token, "pid": os.getpid(), "fingerprint": fingerprint}
                write_json(home.server_file, found_at)
                on_ready(config.url or public_url, fingerprint)
                # What is loaded by now stays, and each full collection would otherwise walk all of it.
                gc.freeze()
                gc.set_threshold(_GC_THRESHOLD)
                server.run([listener])
            finally:
                # After the home was deleted, the file may be another server's.
                with suppress(OSError):
                    if read_json(home.server_file)["pid"] == os.getpid():
                        home.server_file.unlink()
                stopping.set()
                control.wake()
                ticking.join()
                control.close()
            if control.loss:
                raise StokerError(f"{control.loss} The server has stopped, and has asked its runs to end.")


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
