"""Where a server is, and how to be sure that it is the one answering."""

from typing import NamedTuple

import urllib3


class Address(NamedTuple):
    url: str
    token: str
    # Of its certificate, where no authority vouches for that.
    fingerprint: str | None = None


def connections(fingerprint: str | None) -> urllib3.PoolManager:
    """No proxy from the environment and no redirect is followed, since either would see the token."""
    timeout = urllib3.Timeout(connect=10, read=600)
    trust = {"cert_reqs": "CERT_NONE", "assert_fingerprint": fingerprint} if fingerprint else {}
    return urllib3.PoolManager(maxsize=8, retries=False, timeout=timeout, **trust)  # type: ignore[arg-type]
