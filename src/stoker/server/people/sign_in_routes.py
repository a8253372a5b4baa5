"""The ways in, which are the only routes besides the web UI that need no sign-in, and the way out."""

import re
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from stoker.api.base import Link
from stoker.api.people import Me, SignedIn, SignIn
from stoker.server.context import AllAccounts, Asker, Reading
from stoker.server.people.accounts import SESSION_SECONDS, TICKET_SECONDS, Accounts
from stoker.server.people.person import Person
from stoker.store.tables import TokenRow

router = APIRouter()


@router.post("/sign-in")
def sign_in(given: SignIn, accounts: AllAccounts, request: Request, response: Response) -> SignedIn:
    """With a `label`, the answer holds a token. Without, it sets a cookie. Wrong passwords make the next try wait."""
    name, label = given["name"].strip().lower(), given.get("label")
    checked = accounts.check_password(name, given["password"], request.state.address)
    if not label:
        return {**get_me(sign_browser_in(accounts, name, checked, request, response)), "secret": None}
    token, secret = accounts.add_token(name, "token", label, checked)
    return {**get_me(_holder(accounts, token)), "secret": secret}


@router.get("/enter", include_in_schema=False)
def enter(accounts: AllAccounts, request: Request, ticket: str = "", page: str = "") -> RedirectResponse:
    response = RedirectResponse(f"./{page}" if re.fullmatch(r"\w+(/\w+)*", page) else "./", status_code=303)
    if person := accounts.by_pass("ticket", ticket):
        _set_cookie(accounts, person, request, response)
    return response


@router.post("/api/links")
def make_link(person: Asker, accounts: AllAccounts, page: str = "") -> Link:
    """A link that signs a browser in for ten minutes from now. The token itself stays out of its history."""
    ticket = accounts.issue_pass(person, "ticket", TICKET_SECONDS)
    return {"path": "/enter?" + urlencode({"ticket": ticket, **({"page": page} if page else {})})}


@router.get("/api/me")
def get_me(person: Asker) -> Me:
    return {
        "name": person.name,
        "role": person.role,
        "token": person.token,
        "trains": person.trains,
        "runs_code": person.runs_code,
        "is_admin": person.is_admin,
    }


@router.delete("/api/me/session")
def sign_out(person: Asker, accounts: AllAccounts, session: Reading, request: Request, response: Response) -> Me:
    """Signs this browser out. A terminal whose link signed it in stays signed in."""
    if person.token and (token := session.get(TokenRow, person.token)) and token.kind == "browser":
        accounts.revoke(token.id)
    response.delete_cookie(accounts.cookie, path=request.state.prefix or "/", httponly=True, samesite="strict")
    return get_me(person)


def sign_browser_in(accounts: Accounts, name: str, password_hash: str, request: Request, response: Response) -> Person:
    """Give the browser that asks a sign-in of its own, as long as the password is still that of `password_hash`."""
    token, _ = accounts.add_token(name, "browser", request.state.address, password_hash)
    _set_cookie(accounts, person := _holder(accounts, token), request, response)
    return person


def _holder(accounts: Accounts, token: TokenRow) -> Person:
    if person := accounts.by_id(token.id):
        return person
    raise HTTPException(401, "The sign-in has ended.")


def _set_cookie(accounts: Accounts, person: Person, request: Request, response: Response) -> None:
    response.set_cookie(
        accounts.cookie,
        accounts.issue_pass(person, "session", SESSION_SECONDS),
        max_age=SESSION_SECONDS,
        path=request.state.prefix or "/",
        secure=request.state.is_encrypted,
        httponly=True,
        samesite="strict",
    )
