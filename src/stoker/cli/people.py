"""`stoker user` and `stoker token`: accounts, and the sign-ins that they hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli.output import ago, answer, json_option, print_json, print_table, say
from stoker.cli.prompts import ask
from stoker.client import Client
from stoker.runtime.errors import StokerError

if TYPE_CHECKING:
    from stoker.api.people import Role, UserChange

users = click.Group(help="Add, list, change and remove accounts.")
tokens = click.Group(help="Make, list and revoke tokens.")

_ROLES = click.Choice(["admin", "member", "guest", "viewer"])
_ROLE_HELP = "admin; member, who may run code; guest, who may train without code; or viewer."


@users.command("add")
@click.argument("name")
@click.option("--role", type=_ROLES, default="member", show_default=True, help=_ROLE_HELP)
@json_option
def add_user(name: str, role: Role, as_json: bool) -> None:
    """Make an account. Its password is asked for, or read from standard input."""
    client = Client()
    user = client.user_add(name, ask(f"A password for {name}", secret=True, twice=True), role)
    answer(user, f"Added {name} ({role}), who can now sign in to the web UI or with `stoker login`.", as_json)
    if role == "member":
        say("A member's code runs as the server's user, so trust them as you would with a shell there.", "dim")


@users.command("ls")
@json_option
def list_users(as_json: bool) -> None:
    """List the accounts."""
    found = Client().user_ls()
    if as_json:
        print_json(found)
    elif found:
        print_table(["NAME", "ROLE", "ADDED"], ([each["name"], each["role"], ago(each["created"])] for each in found))
    else:
        say("There are no accounts, and on your own you need none. `stoker user add NAME` makes one.")


@users.command("set")
@click.argument("name")
@click.option("--role", type=_ROLES, help=_ROLE_HELP)
@click.option("--password", is_flag=True, help="Ask for a new one. The account's other sign-ins and tokens end.")
@json_option
def set_user(name: str, role: Role | None, password: bool, as_json: bool) -> None:
    """Change an account's role or password. Anyone may change their own password."""
    if not (role or password):
        raise StokerError("Say what to change: --role ROLE, or --password.")
    client = Client()
    changes: UserChange = {"role": role} if role else {}
    if password:
        if (me := client.whoami())["name"] == name and me["token"]:
            changes["old_password"] = ask("Your old password", secret=True)
        changes["password"] = ask(f"A new password for {name}", secret=True, twice=True)
    user = client.user_set(name, **changes)
    answer(user, f"Changed {name} ({user['role']}).", as_json)


@users.command("rm")
@click.argument("name")
@json_option
def remove_user(name: str, as_json: bool) -> None:
    """Remove an account and end its sign-ins. Its runs and datasets stay."""
    user = Client().user_rm(name)
    answer(user, f"Removed {name}. Their runs and datasets stay, and queued runs go on.", as_json)


@tokens.command("add")
@click.argument("label", help="What it is for.")
@click.option("--user", help="For an admin: whose it is to be.")
@json_option
def add_token(label: str, user: str | None, as_json: bool) -> None:
    """Make a token for a script, to give as STOKER_TOKEN. It is shown this once."""
    client = Client()
    if not user and not client.whoami()["token"]:
        raise StokerError("A token belongs to an account. Name one with --user; `stoker user add` makes it.")
    token = client.token_add(label, user)
    answer(token, token["secret"], as_json)


@tokens.command("ls")
@json_option
def list_tokens(as_json: bool) -> None:
    """List your tokens and browsers, or as an admin everyone's."""
    found = Client().token_ls()
    if as_json:
        print_json(found)
    elif found:
        rows = ([each["id"], each["user"], each["kind"], each["label"], ago(each["created"])] for each in found)
        print_table(["ID", "USER", "KIND", "FOR", "MADE"], rows)
    else:
        say("There are no tokens.")


@tokens.command("rm")
@click.argument("token", metavar="ID", help="As `stoker token ls` shows it.")
@json_option
def revoke_token(token: str, as_json: bool) -> None:
    """Revoke a token, with every browser and stream that it signed in."""
    revoked = Client().token_rm(token)
    answer(revoked, f"Revoked {token} ({revoked['user']}, {revoked['label']}).", as_json)
