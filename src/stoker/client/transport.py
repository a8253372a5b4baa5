"""Where a server is, and how to be sure that it is the one answering."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from urllib3 import PoolManager


class Address(NamedTuple):
    url: str
    token: str
    # Of its certificate, where no authority vouches for that.
    fingerprint: str | None = None


def connections(fingerprint: str | None) -> "PoolManager":
    """No proxy from the environment and no redirect is followed, since either would see the token."""
    # Loaded here, since help, backups and the server itself ask no server.
    import urllib3

    timeout = urllib3.Timeout(connect=10, read=600)
    trust = {"cert_reqs": "CERT_NONE", "assert_fingerprint": fingerprint} if fingerprint else {}
    return urllib3.PoolManager(maxsize=8, retries=False, timeout=timeout, **trust)  # type: ignore[arg-type]
