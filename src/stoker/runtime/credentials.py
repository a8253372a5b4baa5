"""Recognises files that hold credentials, of which Stoker keeps no copy."""

from __future__ import annotations

import hashlib
import re
from io import FileIO
from pathlib import Path
from stat import S_ISREG

from stoker.runtime.redaction import HIDDEN

# Credentials are short. A longer file that has one in it is data.
_MOST_BYTES = 16 * 2**10
_ONE_VALUE_BYTES = 512
_CODE = (".py", ".sh")
_TEXT = ("", ".txt", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".csv", ".properties", ".bak")

_ALWAYS = re.compile(
    r".*\.(pem|key|p12|pfx|ppk|jks|env|token|secret)|id_(rsa|dsa|ecdsa|ed25519).*|(credentials|secrets)(\.[^p].*)?"
    r"|kaggle\.json|[._]?netrc|rclone\.conf|kubeconfig|client_secret.*\.json|service[-_]?account.*\.json"
)
# By its last word: hf_token, but not tokens, tokenizer or token_ids.
_SHORT_FILES_STEM = re.compile(
    r"(?!(.*[-_. ])?(pad|bos|eos|unk|cls|sep|mask|special|stop|to|2)[-_]token$)(.*[-_. ])?"
    r"((hf|auth|access|api)?token|(api|access|secret|private|wandb|openai)[-_]?keys?"
    r"|password|passwd|secrets?|credentials?|creds)"
)
_ISSUED = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY|(?<![\w-])(hf_[A-Za-z0-9]{30}|gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30}"
    rb"|glpat-[\w-]{20}|sk-(?=[\w-]*[0-9A-Z])[\w-]{32}|(AKIA|ASIA)[0-9A-Z]{16}\b|AIza[\w-]{35}|xox[abp]-[\w-]{20}"
    rb"|KGAT_\w{20}|wandb_v1_\w{20})"
)
_VALUE = rb"""["']?[ \t]*[:=][ \t]*["']?(?=[\w+/-]*\d)[A-Za-z0-9][\w+/-]{15}"""
_NAMED = re.compile(
    rb"((api|access|secret|private)[-_]?key|secret|password|(auth|access|refresh|api|hf)[-_]?token)" + _VALUE, re.I
)
# Annotations use these words too, so they count only in a file that holds little else.
_VAGUELY_NAMED = re.compile(rb"\b(key|token)" + _VALUE, re.I)
_SIGNED_IN = re.compile(rb"://[^/\s:@]*:[^/\s@]+@")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*PRIVATE KEY-----|\Z)", re.DOTALL)
_ASSIGNMENT = re.compile(rb"\s*(#.*|(export\s+)?\w+\s*=\s*\S+\s*(#.*)?)?")


def holds_credentials(path: Path) -> bool:
    """By its name, or by what a short text file holds. Code counts only if it does nothing but set values."""
    if _ALWAYS.fullmatch(path.name.lower()) and path.suffix != ".py":
        return True
    if (suffix := path.suffix.lower()) not in (*_TEXT, *_CODE):
        return False
    try:
        if not S_ISREG((status := path.stat()).st_mode) or status.st_size > _MOST_BYTES:
            return False
        with FileIO(path) as file:
            content = file.readall()
    except (OSError, ValueError):
        return False
    if suffix in _CODE and not all(map(_ASSIGNMENT.fullmatch, content.splitlines())):
        return False
    if suffix in _TEXT and _is_named(path):
        return True
    is_one_value = len(content) <= _ONE_VALUE_BYTES and _VAGUELY_NAMED.search(content)
    return bool(is_one_value or _ISSUED.search(content) or _NAMED.search(content))


def without_keys(text: str) -> str:
    """With each line hidden that holds what looks like a key. A diff's mark at its start stays."""
    text = _PRIVATE_KEY.sub(HIDDEN, text)

    def is_secret(line: bytes) -> bool:
        return any(each.search(line) for each in (_ISSUED, _NAMED, _VAGUELY_NAMED, _SIGNED_IN))

    return "\n".join(
        line[:1] + HIDDEN if is_secret(line.encode(errors="replace")) else line for line in text.split("\n")
    )


def digest_of_settings(path: Path) -> str | None:
    """For a config file with a key among its settings: a digest of its other lines. None for any other file."""
    is_config = path.suffix in (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".py") and path.name[0] != "."
    if not is_config or _is_named(path) or not holds_credentials(path):
        return None
    patterns = (_ISSUED, _NAMED, _VAGUELY_NAMED)
    lines = [line for line in path.read_bytes().splitlines() if not any(each.search(line) for each in patterns)]
    return hashlib.sha256(b"\n".join(lines)).hexdigest()


def _is_named(path: Path) -> bool:
    return bool(_ALWAYS.fullmatch(path.name.lower()) or _SHORT_FILES_STEM.fullmatch(path.stem.lower()))
