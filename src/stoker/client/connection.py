"""Requests to a server, with its refusals raised as errors and its restarts ridden out."""

from __future__ import annotations

import json as jsonlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlencode

from stoker.api.states import ACTIVE
from stoker.client.local_server import ensure_server, find_server
from stoker.client.login import saved_login
from stoker.client.transport import Address, connections
from stoker.runtime.errors import ConflictError, ForbiddenError, NotFoundError, StokerError
from stoker.runtime.folders import Home

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

    from stoker.api.jobs import JobView

# Marks a path as the server's own.
ON_SERVER = "server:"
POLL_SECONDS = 0.2
# How long a server that was answering may be away, as for an upgrade.
_PATIENCE_SECONDS = 60
# A killed server is left this long to whatever manages it before another is started.
_RESTART_AFTER_SECONDS = 10
_ERRORS = {401: ForbiddenError, 403: ForbiddenError, 404: NotFoundError, 405: NotFoundError, 409: ConflictError}
# What a proxy answers while the server behind it restarts.
_AWAY = (502, 503)


def segment(name: object) -> str:
    """A user's text as one part of a path."""
    if str(name) in ("", ".", "..") or "/" in str(name):
        raise NotFoundError(f"Expected an id or a name with no slash, but found {name!r}.")
    return quote(str(name), safe="", errors="replace")


class Connection:
    def __init__(self, url: str | None = None, token: str | None = None, *, fingerprint: str | None = None) -> None:
        named = named_server(url or os.environ.get("STOKER_URL"), token, fingerprint)
        self._home = None if named else Home()
        self._address = named or ensure_server(Home())
        self._http = connections(self._address.fingerprint)
        self._has_answered = False
        # The server's folders that stand for this machine's root.
        self.mirrors: set[str] = set()

    @property
    def url(self) -> str:
        """The server's address."""
        return self._address.url

    @property
    def is_own_server(self) -> bool:
        """Whether it was found in this user's own home folder, and so sees the same files.

        :meta private:
        """
        return self._home is not None

    def close(self) -> None:
        """Close the connections, as the end of a `with` block does. The server goes on."""
        self._http.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        content: bytes | None = None,
    ) -> Any:
        """Ask any route of the HTTP API.

        Args:
            method: Such as "GET".
            path: What follows `/api`, such as "/runs".
            params: The query. Values of None are left out.
            json: A body to send as JSON.
            content: A body to send as it is.

        Returns:
            The answer's JSON.
        """
        return self._send(method, f"/api{path}", params, json, content).json()

    def sign_in(self, name: str, password: str, label: str) -> Address:
        """Exchange a password for a token, which this connection uses from now on.

        :meta private:
        """
        try:
            answer = self._send("POST", "/sign-in", None, {"name": name, "password": password, "label": label}).json()
        except NotFoundError:
            raise NotFoundError(
                f"No Stoker server has the address {self.url}. If that is one of its pages, leave the page's part off."
            ) from None
        self._address = self._address._replace(token=answer["secret"])
        return self._address

    def download(
        self,
        path: str,
        target: Path,
        on_bytes: Callable[[int], object] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """`target` appears whole or not at all.

        :meta private:
        """
        from urllib3.exceptions import HTTPError

        aside = target.with_name(f".{target.name}.part")
        response = self._send("GET", f"/api{path}", params, stream=True)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with aside.open("wb") as file:
                for part in response.stream():
                    file.write(part)
                    if on_bytes:
                        on_bytes(len(part))
            aside.replace(target)
        except (OSError, HTTPError) as error:
            raise StokerError(f"Could not write {target}: {error}. Check the folder, and try again.") from None
        finally:
            response.close()
            if aside.exists():
                aside.unlink()

    def wait_for_job(self, job: str | JobView, on_progress: Callable[[JobView], object] | None = None) -> Any:
        """The result of a job, given by its id or as the server has just described it.

        :meta private:
        """
        began, view = time.monotonic(), self.call("GET", f"/jobs/{job}") if isinstance(job, str) else job
        while True:
            if on_progress:
                on_progress(view)
            if view["state"] == "finished":
                return view["result"]
            if view["state"] == "failed":
                raise StokerError(self._in_own_paths(view["reason"] or ""))
            # Seldom while the end is far, since each question takes time from a job that uses every core.
            left = (time.monotonic() - began) * ((view["total"] or 0) / view["done"] - 1) if view["done"] else 0
            view = self._after(min(max(POLL_SECONDS, left / 4), 5 * POLL_SECONDS / 2), f"/jobs/{view['id']}")

    def _after(self, seconds: float, path: str) -> Any:
        """A run, a sweep or a job as it is after `seconds`, or as soon as it is neither queued nor running."""
        due = time.monotonic() + seconds
        found = self.call("GET", path, params={"wait": seconds})
        if found["state"] in ACTIVE:
            # An older server answers at once.
            time.sleep(max(0, due - time.monotonic()))
        return found

    def _send(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None,
        json: Any = None,
        content: bytes | None = None,
        *,
        stream: bool = False,
    ) -> BaseHTTPResponse:
        try:
            query = urlencode({key: value for key, value in (params or {}).items() if value is not None}, doseq=True)
            body = content if json is None else jsonlib.dumps(json, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise StokerError(f"A name or path is not valid text ({error}). Rename it.") from None
        kind = "application/octet-stream" if json is None else "application/json"
        response = self._persist(method, f"{path}?{query}".removesuffix("?"), body, kind, stream=stream)
        if 200 <= response.status < 300:
            return response
        is_ours = 400 <= response.status < 500 and "json" in response.headers.get("content-type", "")
        message = response.json().get("message") if is_ours else None
        raise _ERRORS.get(response.status, StokerError)(
            self._in_own_paths(message)
            if message
            else f"{self.url} answered {response.status} {response.reason}. Its log, or its proxy's, says why."
        )

    def _persist(self, method: str, target: str, body: bytes | None, kind: str, *, stream: bool) -> BaseHTTPResponse:
        from urllib3.exceptions import HTTPError, LocationValueError, ProtocolError, SSLError

        began = time.monotonic()
        while True:
            try:
                if not self._follow_own_server():
                    raise HTTPError("it is not running")
                headers = {"Authorization": f"Bearer {self._address.token}", "Content-Type": kind}
                response = self._http.request(
                    method, self.url + target, body=body, headers=headers, redirect=False, preload_content=not stream
                )
                if response.status not in _AWAY:
                    self._has_answered = True
                    return response
                response.close()
                problem = f"its proxy answers {response.status}"
            except (HTTPError, ValueError) as error:
                problem = str(error.__cause__ or error)
                if isinstance(error, LocationValueError) or not isinstance(error, HTTPError):
                    raise StokerError(
                        f"Expected an address such as https://gpu-box:7865, and a token ({error})."
                    ) from None
                if isinstance(error, ProtocolError) and self.url.startswith("http:") and not self._home:
                    problem = "it hung up, as one does that speaks only https://"
                if isinstance(error, SSLError) and not self._has_answered:
                    raise StokerError(
                        f"Cannot be sure that {self.url} is the server ({problem}). "
                        f"If its certificate is new, `stoker login {self.url}` lets you check and accept it."
                    ) from None
            away = time.monotonic() - began
            if away > _PATIENCE_SECONDS or not (self._home or self._has_answered):
                raise StokerError(
                    f"Cannot reach the server at {self.url} ({problem}). Runs go on without it; check that it is up."
                )
            self._wait_for_return(away)

    def _in_own_paths(self, message: str) -> str:
        for mirror in self.mirrors:
            message = message.replace(mirror, "")
        return message

    def _follow_own_server(self) -> bool:
        """False once it has stopped. Its port may then be anyone's, so the token goes only where it listens now."""
        address = find_server(self._home) if self._home else self._address
        if address and address != self._address:
            self._address, self._http = address, connections(address.fingerprint)
        return bool(address)

    def _wait_for_return(self, seconds_away: float) -> None:
        time.sleep(POLL_SECONDS)
        # One that was shut down removed its file, and is not brought back behind the user's back.
        if self._home and (
            not self._has_answered or (self._home.server_file.exists() and seconds_away > _RESTART_AFTER_SECONDS)
        ):
            ensure_server(self._home)


def named_server(url: str | None, token: str | None, fingerprint: str | None) -> Address | None:
    token, saved = token or os.environ.get("STOKER_TOKEN"), saved_login(Home())
    if not url:
        return saved and saved._replace(token=token or saved.token)
    url = url.rstrip("/")
    if saved and saved.url == url:
        token, fingerprint = token or saved.token, fingerprint or saved.fingerprint
    if not token:
        raise StokerError(f"There is no token for {url}. Run `stoker login {url}`, or set STOKER_TOKEN.")
    return Address(url, token, fingerprint or os.environ.get("STOKER_FINGERPRINT"))
