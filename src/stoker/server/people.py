"""Whoever is asking, and what their role lets them do."""

import os
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from stoker.api.people import Role
from stoker.datasets.confinement import Bounds
from stoker.runtime.errors import ForbiddenError
from stoker.runtime.folders import Home
from stoker.server.uploads import folder_of
from stoker.spec.config import read_config

_HIDDEN = "(hidden)"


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
    def runs_code(self) -> bool:
        return self.role in ("admin", "member")

    def controls(self, owner: str) -> bool:
        return self.is_admin or owner == self.name

    def require_admin(self, what: str) -> None:
        if not self.is_admin:
            raise ForbiddenError(f"Only an admin may {what}.")

    def require_member(self, what: str) -> None:
        if not self.runs_code:
            raise ForbiddenError(f"{what} can run code, which a {self.role} may not. An admin can make you a member.")

    def require_owner(self, owner: str, thing: str) -> None:
        if not self.controls(owner):
            raise ForbiddenError(f"{thing} belongs to {owner or 'the admins'}. Only its owner or an admin may do this.")

    def bounds(self, home: Home) -> Bounds | None:
        """Where the server reads files for this person. None for anywhere."""
        if self.is_admin:
            return None
        named = read_config(home).folders or ()
        allowed = [each if each.startswith("s3://") else os.path.realpath(each) for each in named]
        return {"allowed": allowed, "closed": str(home.path), "own": os.path.realpath(folder_of(home, self.name))}


# Set by the gate for each request. Whatever is made outside one, such as a live event, is made for anyone.
asking: ContextVar[Person | None] = ContextVar("asking", default=None)


def shown_spec(spec: dict[str, Any], owner: str) -> dict[str, Any]:
    """`env` is where people put their keys to other services, so only the owner and admins see its values."""
    if not spec.get("env") or ((person := asking.get()) and person.controls(owner)):
        return spec
    return spec | {"env": dict.fromkeys(spec["env"], _HIDDEN)}
