"""What an admin sets, in the home folder's config.yaml."""

import ipaddress
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from stoker.runtime.errors import StokerError
from stoker.runtime.files import write_text
from stoker.runtime.folders import Home
from stoker.spec.base import KeyProblem, Section, SpecError, Whole
from stoker.spec.text import read_spec_file, to_yaml


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"expected an address that starts with https:// or http://, but found {text!r}")
    return text


def _place(text: str) -> str:
    path = text if text.startswith("s3://") else os.path.expanduser(text)  # noqa: PTH111
    if not path.startswith(("/", "s3://")):
        raise ValueError(f"expected a path that starts with /, but found {text!r}")
    return path


WebAddress = Annotated[str, AfterValidator(_web_address)]
Place = Annotated[str, AfterValidator(_place)]


class Config(Section):
    host: str | None = None
    """The address to listen on. Default: 127.0.0.1."""
    port: Annotated[Whole, Field(ge=0, le=65535)] | None = None
    """Default: 7865."""
    url: WebAddress | None = None
    """The address that people use, if it is not the machine's own name: a proxy's, with its path."""
    certificate: Place | None = None
    """A PEM file for HTTPS. Default beyond loopback: one that the server makes and signs itself."""
    key: Place | None = None
    """The certificate's private key, if it is in a file of its own."""
    plain_http: bool | None = None
    """Serve without encryption beyond loopback, for a network that encrypts by itself."""
    folders: list[Place] | None = None
    """The folders and S3 prefixes in which people other than admins may name files. Default: none."""
    webhook: WebAddress | None = None
    """Gets a POST for each run that finishes or fails."""

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.key and not self.certificate:
            raise KeyProblem("key", "has no effect without a certificate")
        if self.plain_http and self.certificate:
            raise KeyProblem("plain_http", "would leave the certificate unused. Remove one of the two")
        public = urlsplit(self.url or "")
        if public.scheme == "http" and not (self.plain_http or is_loopback(public.hostname or "")):
            raise KeyProblem("url", "would carry passwords in the clear. Use https://, or set plain_http to true")
        return self


def read_config(home: Home) -> Config:
    """As the file is now, so that a change to `folders` or `webhook` needs no restart."""
    try:
        status = home.config.stat()
    except FileNotFoundError:
        return Config()
    return _read(home.config, status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1)
def _read(path: Path, *stamp: int) -> Config:
    try:
        return Config.parse(read_spec_file(path, may_be_empty=True))
    except SpecError as error:
        raise StokerError(f"{path} has a mistake. {error}") from None


def change_config(home: Home, settings: Sequence[str]) -> Config:
    """Each is KEY=VALUE as typed, with paths from the current folder. An empty value, or null, removes the key."""
    values = read_spec_file(home.config, may_be_empty=True) if home.config.exists() else {}
    for word in settings:
        key, equals, text = word.partition("=")
        if not equals:
            raise StokerError(f"Expected a setting as key=value, such as folders=/data, but found {word!r}.")
        if text in ("", "null") and key in {*values, *Config.model_fields}:
            values.pop(key, None)
        elif key == "folders":
            values[key] = [_existing(key, each.strip()) for each in text.strip("[]").split(",")]
        else:
            values[key] = _existing(key, text) if key in ("certificate", "key") else text
    config = Config.parse(values)
    write_text(home.create().config, to_yaml(config.dump()))
    return config


def _existing(key: str, text: str) -> str:
    if text.startswith("s3://"):
        return text
    if not text or not os.access(path := Path(text).expanduser().absolute(), os.F_OK):
        raise SpecError.at(key, f"{text!r} does not exist. Check the path.")
    return os.path.normpath(path)
