"""Sending files to the server, and finding out whether that is needed."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

Amount = Annotated[int, Field(ge=0, lt=2**62)]


class UploadRequest(TypedDict):
    # A fingerprint of the files. Asking again with the same one finds the upload as far as it has come.
    key: Annotated[str, Field(max_length=200)]
    # The sender's name for its machine.
    machine: Annotated[str, Field(max_length=200)]
    parts: Amount
    files: Amount
    bytes: Amount


class Upload(TypedDict):
    id: str
    # The folder on the server that the files go into.
    path: str
    # How many parts are in, which is also the number of the next.
    received: int


class StoredFile(TypedDict):
    """A file on the server, which a dataset or a spec can name for the next day."""

    path: str


class Place(TypedDict):
    # The server has this very file or folder at the same path.
    shared: bool
    # And would read it as data for whoever asks.
    allowed: bool
