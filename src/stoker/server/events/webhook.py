"""Tells the admin's webhook and the owner's of each run that finishes or fails: at least once, and through restarts."""

import logging
import threading
import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import delete, select, update

from stoker.control.changes import Change
from stoker.control.control import Control
from stoker.launch.secret_store import Secrets
from stoker.runtime.errors import StokerError
from stoker.server.events import receivers
from stoker.server.people.person import Person
from stoker.spec.config import read_config
from stoker.store.tables import DeliveryRow, UserRow

# With each wait twice the one before, the last try is after about two hours.
_TRIES = 13
_TROUBLE_SECONDS = 60

log = logging.getLogger(__name__)


def tell_user(control: Control, name: str, message: dict[str, Any]) -> str | None:
    """Post to a person's own webhook, if they have one. What went wrong is returned, and kept for them to see."""
    kept = Secrets.of_webhook(control.home, name)
    if not (address := kept.read().get("url")):
        return None
    with control.database() as session:
        account = session.get(UserRow, name)
    try:
        # Their role may have changed since they set it. A name with no account is that of the server's own token.
        receivers.require_allowed(Person(name, account.role if account else "admin"), address)
        problem = receivers.post(address, message)
    except StokerError:
        problem = "your role no longer allows its address"
    if (now := kept.read()).get("url") == address and now.get("problem") != problem:
        kept.change({"problem": problem})
    return problem


class Webhook:
    def __init__(self, control: Control, url: str) -> None:
        """`url` is where people reach this server."""
        self._control, self._url = control, url.rstrip("/")
        self._wake = threading.Event()
        # Each receiver has its own thread, so that a slow one holds up nobody else. None is the admin's.
        self._called: set[str | None] = set()

    def run_for_ever(self) -> None:
        with self._control.listening(self._note):
            while True:
                self._wake.clear()
                try:
                    wait = self._begin_next()
                except Exception:
                    log.exception("Looking for webhook messages failed")
                    wait = _TROUBLE_SECONDS
                self._wake.wait(wait)

    def _note(self, changes: Collection[Change]) -> None:
        if any(kind == "delivery" for kind, _ in changes):
            self._wake.set()

    def _begin_next(self) -> float | None:
        """The one that is due first. Returns how long to wait before the next."""
        is_free = [DeliveryRow.user.is_distinct_from(user) for user in self._called.copy()]
        first = select(DeliveryRow).where(*is_free).order_by(DeliveryRow.due, DeliveryRow.id).limit(1)
        with self._control.database() as session:
            delivery = session.scalar(first)
        if delivery is None:
            return None
        # A longer wait than was set means that the clock has been set back.
        if 0 < (wait := delivery.due - time.time()) <= 2**delivery.tries:
            return wait
        self._called.add(delivery.user)
        threading.Thread(target=self._call, args=[delivery], name="stoker-webhook", daemon=True).start()
        return 0

    def _call(self, delivery: DeliveryRow) -> None:
        try:
            self._deliver(delivery)
        except Exception:
            log.exception("Calling a webhook failed")
            time.sleep(_TROUBLE_SECONDS)
        self._called.remove(delivery.user)
        self._wake.set()

    def _deliver(self, delivery: DeliveryRow) -> None:
        if delivery.user is None:
            address = read_config(self._control.home).webhook
            problem = address and receivers.post(address, self._message(delivery))
        else:
            problem = tell_user(self._control, delivery.user, self._message(delivery))
        is_this = DeliveryRow.id == delivery.id
        with self._control.edit() as edit:
            if problem and delivery.tries + 1 < _TRIES:
                later = {"tries": delivery.tries + 1, "due": edit.now + 2 ** (delivery.tries + 1)}
                edit.session.execute(update(DeliveryRow).where(is_this).values(later))
            else:
                edit.session.execute(delete(DeliveryRow).where(is_this))
        if problem and delivery.tries in (0, _TRIES - 1):
            whose = f"{delivery.user}'s" if delivery.user else "The"
            then = "It is given up." if delivery.tries else "It will be tried again."
            log.warning("%s webhook did not take run %s: %s. %s", whose, delivery.event["id"], problem, then)

    def _message(self, delivery: DeliveryRow) -> dict[str, Any]:
        run, link = delivery.event, f"{self._url}/runs/{delivery.event['id']}"
        chat = receivers.chat_fields(f"{run['name']} ({run['user']}) {run['state']}. {run['reason'] or ''}", link)
        return {"id": delivery.key, "event": f"run.{run['state']}", "run": run, "url": link, **chat}
