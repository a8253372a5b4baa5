"""Calling a webhook: whose address may be called, and what is sent. An address is a secret, so no message holds one."""

import html
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

import stoker
from stoker.runtime.errors import ForbiddenError, StokerError
from stoker.server.people.person import Person

_ANSWER_SECONDS = 10
_LONGEST_ADDRESS = 2000
# With every character escaped, it still fits Discord's 2,000.
_LONGEST_TEXT = 800
# Any other name could be made to lead into the lab's own network, even after it was checked, or by a proxy.
_CHAT_HOSTS = ("hooks.slack.com", "discord.com", "discordapp.com", "ptb.discord.com", "canary.discord.com")


def host_of(address: str) -> str:
    # Loaded by the first webhook, since most servers have none.
    import httpx

    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host and len(address) <= _LONGEST_ADDRESS and " " not in address:
            return url.host
    raise StokerError("Expected a webhook's address, which starts with https:// or http://.")


def require_allowed(person: Person, address: str) -> None:
    """Whoever runs code can reach any address from the server anyway."""
    import httpx

    is_chat = host_of(address) in _CHAT_HOSTS and (url := httpx.URL(address)).scheme == "https" and url.port is None
    if not (person.runs_code or is_chat):
        raise ForbiddenError(
            f"A {person.role}'s webhook must start with https://hooks.slack.com/ or https://discord.com/. "
            "For another address, an admin can make you a member."
        )


def chat_fields(said: str, link: str = "") -> dict[str, Any]:
    """Slack and Mattermost show `text`, and Discord `content`. Each ignores the other's keys.

    `said` holds users' words, which must not become a link, a heading or a call to a whole channel.
    """
    said = " ".join(said.split())[:_LONGEST_TEXT]
    said = said.replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "] (")
    markdown = re.sub(r"[\\*_~`|\[]|^[#>-]", r"\\\g<0>", said).replace("<", "<\N{ZERO WIDTH SPACE}")
    return {
        "text": f"{html.escape(said, quote=False)} {link}".strip(),
        "mrkdwn": False,
        "content": f"{markdown} {link}".strip(),
        "allowed_mentions": {"parse": []},
    }


def post(address: str, message: Mapping[str, Any]) -> str | None:
    """What went wrong, if anything. It goes by the proxy variables, and follows no redirect."""
    import httpx

    headers = {"Content-Type": "application/json", "User-Agent": f"Stoker/{stoker.__version__}"}
    body, trust = to_json(message, inf_nan_mode="strings"), ssl.create_default_context()
    try:
        with httpx.stream(
            "POST", address, content=body, headers=headers, timeout=_ANSWER_SECONDS, verify=trust
        ) as answer:
            return None if answer.is_success else f"it answered {answer.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
        # The last two come of a proxy variable that cannot be used.
        return type(error).__name__
