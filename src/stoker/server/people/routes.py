"""Accounts and tokens."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import select
from starlette.exceptions import HTTPException

from stoker.api.people import NewToken, NewUser, TokenRequest, TokenView, UserChange, UserView
from stoker.launch.secret_store import Secrets
from stoker.runtime.errors import ForbiddenError, NotFoundError
from stoker.server.context import AllAccounts, Asker, Controlling, Reading
from stoker.server.people.person import Person
from stoker.server.people.sign_in_routes import sign_browser_in
from stoker.store.tables import TokenRow, UserRow

router = APIRouter(prefix="/api")


@router.get("/users")
def list_users(person: Asker, session: Reading) -> list[UserView]:
    person.require_admin("list the accounts")
    return [_user_view(user) for user in session.scalars(select(UserRow).order_by(UserRow.name))]


@router.post("/users", status_code=201)
def add_user(new: NewUser, person: Asker, accounts: AllAccounts) -> UserView:
    person.require_admin("add an account")
    return _user_view(accounts.add_user(new["name"], new["role"], new["password"]))


@router.patch("/users/{user}")
def change_user(
    user: str,
    change: UserChange,
    person: Asker,
    accounts: AllAccounts,
    control: Controlling,
    request: Request,
    response: Response,
) -> UserView:
    """A new password ends the account's other sign-ins and tokens."""
    if user != person.name or "role" in change:
        person.require_admin("change a role, or someone else's password")
    is_own_password = user == person.name and person.token and "password" in change
    if is_own_password:
        try:
            accounts.check_password(user, change.get("old_password", ""), request.state.address)
        except HTTPException as refusal:
            # Not 401, which would mean that this sign-in has ended.
            raise refusal if refusal.status_code != 401 else ForbiddenError("The old password is wrong.") from None
    # A browser may share its token with the terminal that opened it, so it keeps none and is given its own.
    in_browser = not request.headers.get("authorization", "").lower().startswith("bearer")
    changed = accounts.change_user(
        user, change.get("role"), change.get("password"), None if in_browser else person.token
    )
    if is_own_password and in_browser:
        sign_browser_in(accounts, user, changed.password_hash, request, response)
    if not Person(changed.name, changed.role).runs_code:
        Secrets.of_user(control.home, changed.name).forget()
    return _user_view(changed)


@router.delete("/users/{user}")
def remove_user(user: str, person: Asker, accounts: AllAccounts, control: Controlling) -> UserView:
    """Their sign-ins, secrets and webhook end at once. Their runs and datasets stay."""
    person.require_admin("remove an account")
    removed = accounts.remove_user(user)
    Secrets.of_user(control.home, removed.name).forget()
    Secrets.of_webhook(control.home, removed.name).forget()
    return _user_view(removed)


@router.get("/tokens")
def list_tokens(person: Asker, session: Reading) -> list[TokenView]:
    """One's own, or for an admin everyone's."""
    tokens = session.scalars(select(TokenRow).order_by(TokenRow.user, TokenRow.created))
    return [_token_view(token) for token in tokens if person.controls(token.user)]


@router.post("/tokens", status_code=201)
def add_token(request: TokenRequest, person: Asker, accounts: AllAccounts) -> NewToken:
    if (user := request.get("user", person.name)) != person.name:
        person.require_admin("make a token for someone else")
    token, secret = accounts.add_token(user, "token", request["label"])
    return {**_token_view(token), "secret": secret}


@router.delete("/tokens/{token}")
def revoke_token(token: str, person: Asker, accounts: AllAccounts, session: Reading) -> TokenView:
    if not (row := session.get(TokenRow, token)) or not person.controls(row.user):
        raise NotFoundError(f"You have no token {token!r}. `stoker token ls` lists their ids.")
    accounts.revoke(token)
    return _token_view(row)


def _user_view(user: UserRow) -> UserView:
    return {"name": user.name, "role": user.role, "created": user.created}


def _token_view(token: TokenRow) -> TokenView:
    return {"id": token.id, "user": token.user, "kind": token.kind, "label": token.label, "created": token.created}
