"""Accounts and tokens."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from stoker.client.connection import Connection, segment

if TYPE_CHECKING:
    from stoker.api.people import Me, NewToken, Role, TokenView, UserChange, UserView


class PeopleCalls(Connection):
    def whoami(self) -> Me:
        me: Me = self.call("GET", "/me")
        return me

    def user_add(self, name: str, password: str, role: Role = "member") -> UserView:
        user: UserView = self.call("POST", "/users", json={"name": name, "role": role, "password": password})
        return user

    def user_ls(self) -> list[UserView]:
        users: list[UserView] = self.call("GET", "/users")
        return users

    def user_set(self, name: str, **changes: Unpack[UserChange]) -> UserView:
        user: UserView = self.call("PATCH", f"/users/{segment(name)}", json=changes)
        return user

    def user_rm(self, name: str) -> UserView:
        user: UserView = self.call("DELETE", f"/users/{segment(name)}")
        return user

    def token_add(self, label: str, user: str | None = None) -> NewToken:
        token: NewToken = self.call("POST", "/tokens", json={"label": label, **({"user": user} if user else {})})
        return token

    def token_ls(self) -> list[TokenView]:
        tokens: list[TokenView] = self.call("GET", "/tokens")
        return tokens

    def token_rm(self, token_id: str) -> TokenView:
        token: TokenView = self.call("DELETE", f"/tokens/{segment(token_id)}")
        return token
