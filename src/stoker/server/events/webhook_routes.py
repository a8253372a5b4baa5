"""A person's own webhook. No route gives its address back."""

from fastapi import APIRouter

from stoker.api.people import WebhookAddress, WebhookView
from stoker.launch.secret_store import Secrets
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.folders import new_id
from stoker.server.context import Asker, Controlling
from stoker.server.events import receivers
from stoker.server.events.webhook import tell_user
from stoker.server.people.secret_routes import User

router = APIRouter(prefix="/api/webhook")


@router.get("")
def get_webhook(person: Asker, control: Controlling, user: User = None) -> WebhookView:
    kept = Secrets.of_webhook(control.home, person.known_as(user)).read()
    return {"host": receivers.host_of(kept["url"]) if "url" in kept else None, "problem": kept.get("problem")}


@router.put("")
def set_webhook(address: WebhookAddress, person: Asker, control: Controlling, user: User = None) -> WebhookView:
    """It is told of each of your runs that finishes or fails."""
    receivers.require_allowed(person, url := address["url"].strip())
    Secrets.of_webhook(control.home, person.known_as(user)).change({"url": url, "problem": None})
    return get_webhook(person, control, user)


@router.delete("")
def remove_webhook(person: Asker, control: Controlling, user: User = None) -> WebhookView:
    Secrets.of_webhook(control.home, person.known_as(user)).forget()
    return get_webhook(person, control, user)


@router.post("/test")
def test_webhook(person: Asker, control: Controlling, user: User = None) -> WebhookView:
    """Sends one message now, and is refused with the cause if that is not taken."""
    if not (host := get_webhook(person, control, user)["host"]):
        raise NotFoundError("You have no webhook. `stoker webhook set` keeps one.")
    name = person.known_as(user)
    said = f"Stoker will post here when a run of {name}'s finishes or fails."
    if problem := tell_user(control, name, {"id": new_id(), "event": "test", **receivers.chat_fields(said)}):
        raise StokerError(f"{host} did not take the message: {problem}. Check the webhook's address.")
    return get_webhook(person, control, user)
