"""What a run gets of the machine's variables. The server's are those of whichever shell started it."""

import os
import re
from collections.abc import Collection

from stoker.runtime.folders import Home
from stoker.runtime.openmp import TUNING
from stoker.runtime.variables import NETWORK, is_secret_name

_ACCOUNT = r"HOME|USER|LOGNAME|SHELL|PATH|LANG|LC_\w+|TZ"
# They describe the machine's network. A server that a command started has none.
_FABRIC = r"(NCCL|GLOO)_\w+"
_INTERPRETER = r"PYTHONPATH|PYTHONHOME|PYTHONUSERBASE|LD_LIBRARY_PATH"
_DOWNLOADS = rf"HF_\w+|{NETWORK}"
_THREADS = "|".join(["(OMP|MKL)_NUM_THREADS", *TUNING])


def admin_variables(home: Home) -> dict[str, str]:
    """This machine's `environment` file, which systemd also reads."""
    if not home.environment.exists():
        return {}
    # Loaded here, so that an offline GPU host can be checked without it.
    from dotenv import dotenv_values

    found = dotenv_values(home.environment, interpolate=False)
    return {name: value for name, value in found.items() if value is not None}


def inherited(home: Home, groups: Collection[str] | None) -> dict[str, str]:
    """The account's variables, the admin's, and those of `groups`. None takes all, and is not for a user's code."""
    if groups is None:
        return dict(os.environ)
    patterns = {"interpreter": _INTERPRETER, "downloads": _DOWNLOADS, "threads": _THREADS}
    wanted = re.compile("|".join([_ACCOUNT, _FABRIC, *(patterns[name] for name in patterns if name in groups)]))
    # A proxy's address may hold its password, and only Stoker's own code is given that.
    own = {name: value for name, value in os.environ.items() if wanted.fullmatch(name) and not is_secret_name(name)}
    if "buckets" in groups:
        own |= {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "FSSPEC_"))}
    return own | {"STOKER_HOME": str(home.path)} | admin_variables(home)
