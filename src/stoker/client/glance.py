"""A quick look at the server for shell completion, which must never start one or wait for one."""

import os
import re
from contextlib import suppress
from typing import Any

from urllib3.exceptions import HTTPError

from stoker.client.connection import named_server
from stoker.client.local_server import find_server
from stoker.client.transport import connections
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home

_SECONDS = 1.5
_MOST_RUNS = 200


def runs_and_sweeps(word: str) -> list[dict[str, Any]]:
    """The newest runs that mention `word`, and the sweeps. As many as can be had at once."""
    found: list[dict[str, Any]] = []
    # Other characters mean something in a filter.
    plain = re.split(r"[^\w.-]", word)[0].lower()
    with suppress(StokerError, HTTPError, ValueError):
        if address := named_server(os.environ.get("STOKER_URL"), None, None) or find_server(Home()):
            http, headers = connections(address.fingerprint), {"Authorization": f"Bearer {address.token}"}
            for route, query in (("runs", {"limit": str(_MOST_RUNS), "filter": plain}), ("sweeps", {})):
                url = f"{address.url}/api/{route}"
                answer = http.request("GET", url, fields=query, headers=headers, timeout=_SECONDS, redirect=False)
                found += answer.json() if answer.status == 200 else []
    return found
