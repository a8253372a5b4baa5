"""A person's own webhook."""

from __future__ import annotations

import getpass
from typing import TYPE_CHECKING, Any

from stoker.client.connection import Connection

if TYPE_CHECKING:
    from stoker.api.people import WebhookView


class WebhookCalls(Connection):
    def webhook_set(self, url: str) -> WebhookView:
        """Have each of your runs that finishes or fails posted to Slack, Discord or another address.

        Args:
            url: The webhook's address, which replaces your earlier one and is never shown again.

        Returns:
            What `webhook_show` gives.

        Raises:
            ForbiddenError: If you are a guest, and the address is neither Slack's nor Discord's.
        """
        return self._webhook("PUT", json={"url": url})

    def webhook_show(self) -> WebhookView:
        """Describe your webhook.

        Returns:
            Its `host`, or None if you have none, and the `problem` if it did not take the last message.
        """
        return self._webhook("GET")

    def webhook_test(self) -> WebhookView:
        """Send your webhook a message now.

        Returns:
            What `webhook_show` gives.

        Raises:
            StokerError: If you have none, or it does not take the message.
        """
        return self._webhook("POST", "/test")

    def webhook_rm(self) -> WebhookView:
        """Remove your webhook. Messages that it has yet to take are dropped.

        Returns:
            What `webhook_show` gives.
        """
        return self._webhook("DELETE")

    def _webhook(self, method: str, route: str = "", json: Any = None) -> WebhookView:
        view: WebhookView = self.call(method, f"/webhook{route}", params={"user": getpass.getuser()}, json=json)
        return view
