"""Accounts and their sign-ins."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

Role = Literal["admin", "member", "guest", "viewer"]
TokenKind = Literal["browser", "token"]
# To `use` a run's model is to predict with it or to export it.
Action = Literal["edit", "pause", "resume", "cancel", "delete", "clone", "rerun", "fork", "extend", "evaluate", "use"]
Password = Annotated[str, Field(max_length=1000)]
Label = Annotated[str, Field(min_length=1, max_length=100)]


class Me(TypedDict):
    name: str
    role: Role
    # The id of the sign-in that is asking. None for the server's own token, which has no account.
    token: str | None
    # What the role allows: to add datasets and start runs; to bring code and keep secrets; everything.
    trains: bool
    runs_code: bool
    is_admin: bool


class UserView(TypedDict):
    name: str
    role: Role
    created: float


class NewUser(TypedDict):
    name: Annotated[str, Field(max_length=100)]
    role: Role
    password: Password


class UserChange(TypedDict, total=False):
    role: Role
    password: Password
    # Needed to change one's own.
    old_password: Password


class SignIn(TypedDict):
    name: Annotated[str, Field(max_length=100)]
    password: Password
    # Asks for a token of this name. Without it, the answer sets a cookie.
    label: NotRequired[Label]


class SignedIn(Me):
    secret: str | None


class TokenRequest(TypedDict):
    label: Label
    # Only an admin may name someone else.
    user: NotRequired[Annotated[str, Field(max_length=100)]]


class TokenView(TypedDict):
    id: str
    user: str
    kind: TokenKind
    label: str
    created: float


class SecretValue(TypedDict):
    value: str


class SecretView(TypedDict):
    name: str


class WebhookAddress(TypedDict):
    url: str


class WebhookView(TypedDict):
    # The rest of its address is a secret. None where there is no webhook.
    host: str | None
    # Why it did not take the last message.
    problem: str | None


class NewToken(TokenView):
    # Shown this once.
    secret: str
