"""What git says of the folder that a run's code came from. Nothing is written to the repository."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from stoker.runtime.credentials import holds_credentials, without_keys

MAX_DIFF_LENGTH = 256 * 2**10
_MOST_FILES = 500
_SECONDS = 10
_CODE = (".py", ".sh", ".yaml", ".yml", ".toml")
# A spec's `env` is shown to its owner alone.
_SETS_VARIABLES = re.compile(rb"""(^|[{,])\s*["']?env["']?\s*:""", re.MULTILINE)


def read_repository(folder: Path, used: Iterable[Path]) -> dict[str, Any] | None:
    """The commit, and how the files differ from it. None outside a repository, or without git.

    Args:
        folder: Any folder of the repository.
        used: The run's files. Code among them that git does not track counts as a change; other untracked files do not.
    """
    try:
        top, commit, branch = _git(folder, "rev-parse", "--show-toplevel", "HEAD", "--abbrev-ref", "HEAD").splitlines()
        # By their names in the repository: for a large one, building paths would take longer than git does.
        tracked = set(_git(top, "ls-files", "-z").split("\0")[:-1])
        real, inside = cache(os.path.realpath), os.path.join(top, "")  # noqa: PTH118
        here = os.path.join(real(folder), "").removeprefix(inside)  # noqa: PTH118
        if here and not any(name.startswith(here) for name in tracked):
            return None
        status = _git(top, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no").split("\0")[:-1]
        changed = [Path(top, line[3:]) for line in status]
        places = (os.path.join(real(above), name) for above, name in map(os.path.split, used))  # noqa: PTH118
        own = {place.removeprefix(inside) for place in places if place.startswith(inside)}
        untracked = (Path(name) for name in own - tracked)
        new = sorted(top / path for path in untracked if path.suffix in _CODE and not _in_submodule(path, tracked))
        # Data that is no part of the run stays on its owner's machine.
        listed = [*changed, *new][:_MOST_FILES]
        shown = [path for path in listed if str(path.relative_to(top)) in own or path.suffix in _CODE]
        shown = [path for path in shown if _may_be_shown(path, top)]
        named = [str(path) for path in shown if path not in new]
        patches = [_git(top, "diff-index", "--patch", "HEAD", "--", *named)] if named else []
        patches += [_as_new_file(path, top) for path in shown if path in new]
        remotes = _git(top, "remote", "--verbose").split()
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    diff = without_keys("".join(patches))
    is_cut = len(diff) > MAX_DIFF_LENGTH
    remote = remotes[remotes.index("origin") + 1 if "origin" in remotes else 1] if remotes[1:] else None
    return {
        "commit": commit,
        "branch": None if branch == "HEAD" else _as_text(branch),
        # Without a user, a password or a query, any of which may be a token.
        "remote": remote and _as_text(re.sub(r"(?<=://).*@|^[^/]*@|[?#].*", "", remote)),
        "changed": [_as_text(str(path.relative_to(top))) for path in listed],
        "diff": _as_text(diff[: MAX_DIFF_LENGTH - 100] + "\n(The rest is left out.)\n" if is_cut else diff),
    }


def _git(folder: str | Path, *words: str) -> str:
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *words]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_SECONDS)
    return os.fsdecode(done.stdout)


def _as_text(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")


def _in_submodule(path: Path, tracked: set[str]) -> bool:
    return not tracked.isdisjoint(map(str, path.parents))


def _may_be_shown(path: Path, top: str) -> bool:
    if any(part.startswith(".") for part in path.relative_to(top).parts) or holds_credentials(path):
        return False
    if not path.is_file():
        # What a deleted file held cannot be looked at.
        return path.suffix in (".py", ".sh")
    is_spec = path.suffix in (".yaml", ".yml", ".json")
    return path.stat().st_size <= MAX_DIFF_LENGTH and not (is_spec and _SETS_VARIABLES.search(path.read_bytes()))


def _as_new_file(path: Path, top: str) -> str:
    name, lines = path.relative_to(top), os.fsdecode(path.read_bytes()).split("\n")
    end = "\\ No newline at end of file\n" if lines[-1] else ""
    added = [f"+{line}\n" for line in (lines if end else lines[:-1])]
    hunk = f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(added)} @@\n{''.join(added)}{end}" if added else ""
    return f"diff --git a/{name} b/{name}\nnew file mode 100644\n{hunk}"
