"""Who may ask: a token or a session cookie on every request, from an expected host and origin."""

import hmac
import ipaddress
import secrets
import socket
import time
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stoker.runtime.files import read_json, write_json
from stoker.runtime.folders import Home

TICKET_SECONDS = 600
SESSION_SECONDS = 30 * 24 * 3600
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'self'; frame-ancestors 'none'; form-action 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Keys:
    """The server's token, and the passes that are signed with it. It is kept, so a restart signs nobody out."""

    def __init__(self, home: Home) -> None:
        if not home.token.exists():
            write_json(home.token, secrets.token_hex(32))
        self.token: str = read_json(home.token)
        # Cookies ignore ports, so two servers on one host need different names.
        self.cookie = f"stoker-{self._sign('cookie')[:8]}"

    def issue(self, use: str, seconds: int) -> str:
        expires = int(time.time()) + seconds
        return f"{expires}.{self._sign(f'{use} {expires}')}"

    def accepts(self, use: str, given: str) -> bool:
        expires, _, signature = given.partition(".")
        return _same(signature, self._sign(f"{use} {expires}")) and int(expires) > time.time()

    def admit(self, request: HTTPConnection) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _same(token, self.token)
        return self.accepts("session", request.cookies.get(self.cookie, ""))

    def _sign(self, text: str) -> str:
        return hmac.new(self.token.encode(), text.encode(), "sha256").hexdigest()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


class Gate:
    """Stands before every route, so that a new one cannot be left open. Only the page's own files pass freely."""

    def __init__(self, app: ASGIApp, keys: Keys, host: str) -> None:
        self._app = app
        self._keys = keys
        self._names = {"localhost", host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(HTTPConnection(scope))
        answer = JSONResponse({"message": refusal[1], "problems": []}, refusal[0]) if refusal else self._app
        return await answer(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        host = request.headers.get("host", "")
        if not self._is_ours(host):
            return 403, "This server does not answer to that host name. Use the address that it printed."
        origin = request.headers.get("origin")
        if origin is not None and origin.partition("://")[2] != host:
            return 403, "Requests from other sites are refused."
        if request.scope["path"].startswith(("/api", "/metrics")) and not self._keys.admit(request):
            return 401, "Not signed in. Run `stoker open`, or send the token from server.json as a Bearer token."
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot do that with an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
