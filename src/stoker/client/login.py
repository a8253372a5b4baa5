"""Signing in to another machine's server, and remembering that."""

import hashlib
import socket
import ssl
from urllib.parse import urlsplit

from stoker.client.transport import Address
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json, write_json
from stoker.runtime.folders import Home


def saved_login(home: Home) -> Address | None:
    try:
        return Address(**read_json(home.login))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def save_login(home: Home, address: Address) -> None:
    write_json(home.create().login, address._asdict())


def unvouched_fingerprint(url: str) -> str | None:
    """That of the server's certificate, unless an authority which this machine trusts vouches for it."""
    parts = urlsplit(url)
    if parts.scheme != "https":
        return None
    try:
        place = (parts.hostname or "", parts.port or 443)
        try:
            with socket.create_connection(place, timeout=10) as plain:
                ssl.create_default_context().wrap_socket(plain, server_hostname=place[0]).close()
        except ssl.SSLCertVerificationError:
            return hashlib.sha256(ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(place, timeout=10))).hexdigest()
    except (OSError, ValueError) as error:
        raise StokerError(
            f"Cannot reach {url} over HTTPS ({error}). Use the address that the server printed."
        ) from None
    return None
