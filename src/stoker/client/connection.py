"""Requests to a server, with its refusals raised as errors and its restarts ridden out."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx

from stoker.client.local_server import Address, ensure_server, find_server
from stoker.runtime.errors import ConflictError, NotFoundError, StokerError
from stoker.runtime.folders import Home

if TYPE_CHECKING:
    from stoker.api.jobs import JobView

POLL_SECONDS = 0.2
# How long a server that was answering may be away, as for an upgrade.
_PATIENCE_SECONDS = 60
# A killed server is left this long to whatever manages it before another is started.
_RESTART_AFTER_SECONDS = 10
_ERRORS = {404: NotFoundError, 409: ConflictError}


def segment(name: object) -> str:
    """A user's text as one part of a path."""
    if str(name) in ("", ".", "..") or "/" in str(name):
        raise NotFoundError(f"Expected an id or a name with no slash, but found {name!r}.")
    return quote(str(name), safe="", errors="replace")


class Connection:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        """By default STOKER_URL and STOKER_TOKEN, or else this machine's server, which is started if need be."""
        url, token = url or os.environ.get("STOKER_URL"), token or os.environ.get("STOKER_TOKEN")
        if url and not token:
            raise StokerError(f"There is no token for {url}. Set STOKER_TOKEN to the one in that server's server.json.")
        self._home = None if url else Home()
        self._address = Address(url.rstrip("/"), token) if url and token else ensure_server(Home())
        self._has_answered = False
        is_plain = self._address.url.startswith("http://")
        # A proxy from the environment would see the token, and loading certificates takes longer than a request.
        self._http = httpx.Client(trust_env=not is_plain, verify=not is_plain, timeout=httpx.Timeout(600, connect=10))

    @property
    def url(self) -> str:
        return self._address.url

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, path: str, **options: Any) -> Any:
        """Any route under /api. `options` are those of httpx, such as `json` and `params`."""
        return self._send(method, path, options).json()

    def download(
        self, path: str, target: Path, on_bytes: Callable[[int], object] | None = None, **options: Any
    ) -> None:
        """`target` appears whole or not at all."""
        aside = target.with_name(f".{target.name}.part")
        response = self._send("GET", path, options, stream=True)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with aside.open("wb") as file:
                for part in response.iter_bytes():
                    file.write(part)
                    if on_bytes:
                        on_bytes(len(part))
            aside.replace(target)
        except (OSError, httpx.TransportError) as error:
            raise StokerError(f"Could not write {target}: {error}. Check the folder, and try again.") from None
        finally:
            response.close()
            if aside.exists():
                aside.unlink()

    def wait_for_job(self, job_id: str, on_progress: Callable[[JobView], object] | None = None) -> Any:
        """The job's result."""
        while True:
            job: JobView = self.call("GET", f"/jobs/{job_id}")
            if on_progress:
                on_progress(job)
            if job["state"] == "finished":
                return job["result"]
            if job["state"] == "failed":
                raise StokerError(job["reason"])
            time.sleep(POLL_SECONDS / 2)

    def _send(self, method: str, path: str, options: dict[str, Any], *, stream: bool = False) -> httpx.Response:
        if params := options.get("params"):
            options = options | {"params": {key: value for key, value in params.items() if value is not None}}
        began = time.monotonic()
        while True:
            try:
                request = self._http.build_request(method, f"{self.url}/api{path}", **options)
                request.headers["Authorization"] = f"Bearer {self._address.token}"
                response = self._http.send(request, stream=stream)
                break
            except UnicodeEncodeError as error:
                raise StokerError(f"A name or path is not valid text ({error}). Rename it.") from None
            except (httpx.TransportError, httpx.InvalidURL) as error:
                away = time.monotonic() - began
                if away > _PATIENCE_SECONDS or not (self._home or self._has_answered):
                    raise StokerError(
                        f"Cannot reach the server at {self.url} ({error}). Runs go on without it; check that it is up."
                    ) from None
                self._look_again(away)
        self._has_answered = True
        if response.is_success:
            return response
        response.read()
        is_ours = response.is_client_error and "json" in response.headers.get("content-type", "")
        message = response.json().get("message") if is_ours else None
        raise _ERRORS.get(response.status_code, StokerError)(
            message or f"{self.url} answered {response.status_code} {response.reason_phrase}. Its server.log says why."
        )

    def _look_again(self, seconds_away: float) -> None:
        time.sleep(POLL_SECONDS)
        if self._home is None:
            return
        # One that was shut down removed its file, and is not brought back behind the user's back.
        was_killed = self._home.server_file.exists() and seconds_away > _RESTART_AFTER_SECONDS
        if was_killed or not self._has_answered:
            self._address = ensure_server(self._home)
        self._address = find_server(self._home) or self._address
