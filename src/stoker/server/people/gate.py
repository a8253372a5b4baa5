"""The gate: every request comes from an expected host and origin, says whose it is, and is of a sane size."""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stoker.server.people.accounts import Accounts
from stoker.server.people.person import Person, asking
from stoker.spec.config import is_loopback
from stoker.spec.limits import MAX_UPLOAD_BYTES, UPLOAD_PART_BYTES

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'self'; frame-ancestors 'none'; form-action 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
# All that a viewer may do besides reading: see to their own account, and have a spec or a run's results worked out.
_VIEWERS_MAY = ("/api/me", "/api/users", "/api/tokens", "/api/links", "/api/forms/drafts", "/api/models/evaluations")
# The most bytes in a request's body, by the first of these that its path starts with.
_BODY_LIMITS = {
    "/api/files": MAX_UPLOAD_BYTES,
    "/api/uploads/": 2 * UPLOAD_PART_BYTES,
    "/api/forms/code": 16 * 2**20,
    "/api/models/predictions": 2 * 2**20,
    "/api/models/prediction": 64 * 2**20,
    "/api/models/inspection": 64 * 2**20,
    "/api/": 2 * 2**20,
    "": 2**20,
}


class Gate:
    """Stands before every route, so that a new one cannot be left open. Only the web UI and signing in pass freely."""

    def __init__(self, app: ASGIApp, accounts: Accounts, host: str, public_url: str | None) -> None:
        self._app, self._accounts = app, accounts
        self._public = urlsplit((public_url or "").rstrip("/"))
        self._origin = f"{self._public.scheme}://{self._public.netloc.lower()}".removesuffix(":443")
        names = ("localhost", host, socket.gethostname(), self._public.hostname or "localhost")
        self._names = {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "private, no-cache")
            await send(message)

        request = HTTPConnection(scope)
        self._see_through_proxy(request)
        try:
            self._require_our_site(request)
            asking.set(self._admit(request))
            receive = _limited(request, receive)
        except HTTPException as refusal:
            answer = JSONResponse({"message": refusal.detail, "problems": []}, refusal.status_code)
            return await answer(scope, receive, send_with_headers)
        return await self._app(scope, receive, send_with_headers)

    def _see_through_proxy(self, request: HTTPConnection) -> None:
        """Whether or not a proxy has taken the prefix off, routes see none, and the web UI learns where it lives."""
        scope, prefix = request.scope, self._public.path
        has_prefix = bool(prefix) and f"{scope['path']}/".startswith(f"{prefix}/")
        forwarded_for = request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()[:64]
        is_named = request.headers.get("host", "").lower() in (self._public.netloc.lower(), self._public.hostname)
        is_public = bool(self._public.scheme) and (has_prefix or is_named or bool(forwarded_for))
        if has_prefix:
            scope["path"] = scope["path"].removeprefix(prefix) or "/"
        peer = request.client.host if request.client else ""
        request.state.prefix = prefix if is_public else ""
        request.state.is_encrypted = (self._public.scheme if is_public else scope["scheme"]) == "https"
        # Anyone can send that header, so it counts only from a proxy on this machine.
        request.state.address = forwarded_for if is_public and forwarded_for and is_loopback(peer) else peer

    def _require_our_site(self, request: HTTPConnection) -> None:
        host = request.headers.get("host", "")
        if not self._is_ours(host):
            raise HTTPException(
                403, "This server does not answer to that host name. An admin can add it with `stoker config url=...`."
            )
        origin = request.headers.get("origin")
        if origin not in (None, f"{request.scope['scheme']}://{host}", self._public.scheme and self._origin):
            raise HTTPException(
                403, "Requests from other sites are refused. Behind a proxy, set `stoker config url=...`."
            )

    def _admit(self, request: HTTPConnection) -> Person | None:
        path = request.scope["path"]
        if not path.startswith(("/api", "/metrics")):
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            person = self._accounts.by_token(token)
        else:
            person = self._accounts.by_pass("session", request.cookies.get(self._accounts.cookie, ""))
        if person is None:
            raise HTTPException(
                401, "Not signed in, or the sign-in has ended. Use `stoker login URL`, or `stoker open` on the server."
            )
        if not person.trains and request.scope.get("method") != "GET" and not path.startswith(_VIEWERS_MAY):
            raise HTTPException(403, "A viewer may only look. An admin can make you a guest or a member.")
        return person

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot do that with an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _limited(request: HTTPConnection, receive: Receive) -> Receive:
    most = next(most for start, most in _BODY_LIMITS.items() if request.scope["path"].startswith(start))
    seen = 0

    def require_within(size: int) -> None:
        if size > most:
            raise HTTPException(413, f"The request is past the limit of {most >> 20:,} MB for this route.")

    async def receive_within() -> Message:
        nonlocal seen
        message = await receive()
        require_within(seen := seen + len(message.get("body", b"")))
        return message

    require_within(int(request.headers.get("content-length", 0)))
    return receive_within
