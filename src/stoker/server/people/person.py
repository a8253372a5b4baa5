"""Whoever is asking, and what their role lets them do."""

import json
import os
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stoker.api.people import Role
from stoker.datasets.sources.confinement import Bounds
from stoker.runtime.errors import ForbiddenError, StokerError
from stoker.runtime.folders import Home
from stoker.runtime.redaction import HIDDEN
from stoker.server.uploads.folder import folder_of
from stoker.spec.config import read_config
from stoker.spec.limits import MAX_SPEC_BYTES
from stoker.spec.run import Spec
from stoker.spec.text import SPEC_SUFFIXES, read_spec_file, to_yaml


@dataclass(frozen=True)
class Person:
    name: str
    role: Role
    # The id of the sign-in. None for the server's own token.
    token: str | None = None

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def trains(self) -> bool:
        return self.role != "viewer"

    @property
    def runs_code(self) -> bool:
        return self.role in ("admin", "member")

    def known_as(self, claimed: str | None) -> str:
        """The server's own token has no account, so its holder says who they are."""
        return self.name if self.token else claimed or self.name

    def controls(self, owner: str) -> bool:
        return self.is_admin or owner == self.name

    def may_change(self, owner: str) -> bool:
        return self.trains and self.controls(owner)

    def require_admin(self, what: str) -> None:
        if not self.is_admin:
            raise ForbiddenError(f"Only an admin may {what}.")

    def require_member(self, what: str) -> None:
        if not self.runs_code:
            raise ForbiddenError(f"{what} can run code, which a {self.role} may not. An admin can make you a member.")

    def require_owner(self, owner: str, thing: str) -> None:
        if not self.may_change(owner):
            raise ForbiddenError(f"{thing} belongs to {owner or 'the admins'}. Only its owner or an admin may do this.")

    def bounds(self, home: Home) -> Bounds | None:
        """Where the server reads files for this person. None for anywhere."""
        if self.is_admin:
            return None
        named = read_config(home).folders or ()
        allowed = [each if each.startswith("s3://") else os.path.realpath(each) for each in named]
        return {"allowed": allowed, "closed": str(home.path), "own": os.path.realpath(folder_of(home, self.name))}


# Set by the gate for each request. Whatever is made outside one is made for anyone.
asking: ContextVar[Person | None] = ContextVar("asking", default=None)


def shown_spec(spec: dict[str, Any], owner: str) -> dict[str, Any]:
    """`env` is where people put their keys to other services, so only the owner and admins see its values."""
    shown = shown_point(spec, owner)
    if isinstance(search := spec.get("search"), dict) and isinstance(space := search.get("space"), dict):
        shown = shown | {"search": search | {"space": shown_point(space, owner)}}
    return shown


def redacted_spec_file(path: Path, owner: str) -> str | None:
    """A spec's file is copied with the code, `env` and all. None for any file that may be shown as it is."""
    if path.suffix.lower() not in SPEC_SUFFIXES or path.stat().st_size > MAX_SPEC_BYTES:
        return None
    with suppress(StokerError):
        values = read_spec_file(path) if b"env" in path.read_bytes() else {}
        if values.keys() <= Spec.model_fields.keys() and (shown := shown_spec(values, owner)) != values:
            return json.dumps(shown, indent=2) if path.suffix.lower() == ".json" else to_yaml(shown)
    return None


def shown_point(values: dict[str, Any], owner: str) -> dict[str, Any]:
    """The same for values under dotted keys, as a sweep has them."""
    if (person := asking.get()) and person.controls(owner):
        return values
    return {key: _hidden(value) if str(key).partition(".")[0] == "env" else value for key, value in values.items()}


def _hidden(value: Any) -> Any:
    if isinstance(value, dict):
        return dict.fromkeys(value, HIDDEN)
    return list(map(_hidden, value)) if isinstance(value, list) else HIDDEN
