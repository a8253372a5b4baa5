"""The commands that start, stop and open the server."""

import os
import time
import webbrowser
from typing import Annotated

import typer

from stoker.cli.output import AsJson, print_json, result, say
from stoker.client import Client
from stoker.client.local_server import find_server
from stoker.runtime.files import is_locked
from stoker.runtime.folders import Home

app = typer.Typer()

DEFAULT_PORT = 7865
_STOP_SECONDS = 30


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT,
    or_any_port: Annotated[bool, typer.Option("--or-any-port", hidden=True)] = False,
    as_json: AsJson = False,
) -> None:
    """Run the server in the foreground. Other commands start one in the background when they need it."""
    from stoker.server.serve import serve

    home = Home()

    def announce(url: str) -> None:
        say(f"Stoker is at {url}, with its files in {home.path}. `stoker open` signs you in.")
        if host not in ("127.0.0.1", "localhost", "::1"):
            say(
                "The connection is not encrypted, and the token gives a shell's powers. Prefer an SSH tunnel.", "yellow"
            )
        if as_json:
            print_json({"url": url, "pid": os.getpid()})

    serve(home, host, [port, 0] if or_any_port else [port], announce)


@app.command()
def shutdown(as_json: AsJson = False) -> None:
    """Stop the server. Running attempts go on, and the next server picks them up."""
    home, is_remote = Home(), bool(os.environ.get("STOKER_URL"))
    is_up = is_remote or find_server(home) is not None
    if is_up:
        stopped = Client().call("POST", "/server/shutdown")
        deadline = time.monotonic() + _STOP_SECONDS
        while stopped["home"] == str(home.path) and is_locked(home.server_lock) and time.monotonic() < deadline:
            time.sleep(0.05)
    message = "The server has stopped. Running attempts go on." if is_up else "No server is running."
    print_json({"stopped": is_up}) if as_json else result(message)


@app.command("open")
def open_page(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Open this run's page.", show_default=False)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Open the page in a browser, signed in. With --json, only print the link."""
    client = Client()
    named = client.show(run) if run else None
    link = client.link(f"{'sweeps' if named['kind'] == 'sweep' else 'runs'}/{named['id']}" if named else "")
    if as_json:
        print_json({"url": link})
    else:
        result(link)
        show_in_browser(link)


def show_in_browser(link: str) -> None:
    # Over SSH, Python would start a text browser in this terminal.
    if any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")):
        webbrowser.open(link)
