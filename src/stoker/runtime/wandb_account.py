"""Keeps wandb offline, with no prompt and no error, for a user who has no login. One who has is left alone."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import tempfile
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from stoker.runtime.reports import report

# The home folder of the server's account, in a run of anyone else's.
OTHERS_HOME = "STOKER_OTHERS_HOME"
_QUIET_MODES = ("offline", "dryrun", "disabled")
_REPORTING = "WANDB_ERROR_REPORTING"
# How `wandb login` writes its entry, also for a lab's own server, and how a settings file holds a key.
_NETRC_ENTRY, _SETTING = r"machine\s+\S*wandb|login\s+user\s", r"(?m)^\s*api_key\s*[=:]\s*\S"
_SETTINGS_FOLDER = "~/.config/wandb"
_OFFLINE = (
    "wandb had no login, so it ran offline and Stoker recorded what it logged. "
    "To reach W&B as well, use `stoker secret set WANDB_API_KEY`."
)


def keep_logins_apart() -> None:
    """In another's home folder, wandb would upload to that person's account, or replace their key by the script's."""
    if os.environ.pop(OTHERS_HOME, None) != str(Path.home()):
        return
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="stoker-wandb-"), ignore_errors=True)
    os.environ.setdefault("NETRC", f"{folder}/netrc")
    os.environ.setdefault("WANDB_CONFIG_DIR", folder)
    # The address of a lab's own server stays, or a member's key would go to the public one.
    with suppress(OSError):
        lines = Path(_SETTINGS_FOLDER, "settings").expanduser().read_text(errors="replace").splitlines(keepends=True)
        Path(folder, "settings").write_text("".join(line for line in lines if re.match(r"\s*(\[|base_url)", line)))


def keep_errors_private() -> None:
    """Before wandb is imported, which is when it sets up its error reporting."""
    if not _has_login():
        os.environ.setdefault(_REPORTING, "false")


def work_without_account(wandb: Any) -> None:
    """It is decided at each call, since a script may bring its key at any time."""
    login, init = wandb.login, wandb.init
    given_keys: list[str] = []

    @wraps(login)
    def log_in(*args: Any, **options: Any) -> Any:
        given_keys.extend(filter(None, [options.get("key"), *(each for each in args if _is_key(each))]))
        return login(*args, **options) if given_keys or _has_login() else True

    @wraps(init)
    def begin(*args: Any, **options: Any) -> Any:
        settings = options.get("settings")
        key, mode = (
            settings.get(name) if isinstance(settings, dict) else getattr(settings, name, None)
            for name in ("api_key", "mode")
        )
        modes = [options.get("mode")] if options.get("mode") else [mode, os.environ.get("WANDB_MODE")]
        if not (given_keys or key or _has_login() or any(each in _QUIET_MODES for each in modes)):
            options["mode"] = "offline"
            report("notice", message=_OFFLINE)
        return init(*args, **options)

    wandb.login, wandb.init = log_in, begin


def _is_key(argument: Any) -> bool:
    """Older versions take the word for `anonymous` first."""
    return isinstance(argument, str) and len(argument) > 20


def _has_login() -> bool:
    variables = os.environ
    if variables.get("WANDB_API_KEY") or variables.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    settings = f"{variables.get('WANDB_CONFIG_DIR', _SETTINGS_FOLDER)}/settings"
    for file, sign in ((variables.get("NETRC", "~/.netrc"), _NETRC_ENTRY), (settings, _SETTING)):
        with suppress(OSError, RuntimeError):
            if re.search(sign, Path(file).expanduser().read_text(errors="replace")):
                return True
    return False
