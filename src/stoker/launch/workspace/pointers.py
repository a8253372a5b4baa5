"""Points what a command and its shell scripts say at the run's copy, so that they mean what relative paths would."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from stoker.launch.workspace import links
from stoker.launch.workspace.view import is_under
from stoker.runtime.files import names_in, sync
from stoker.runtime.folders import RunFolder
from stoker.spec.extra_arguments import shell_line

# Holds the entries of PYTHONPATH that are Stoker's.
HOOKS = "STOKER_PYTHONPATH"
_SCRIPTS = (".sh", ".bash", ".slurm", ".sbatch")
# Where a shell takes it for an assignment, and something is assigned.
_SETS_PYTHONPATH = re.compile(
    r"""((?:^|[;&|(]|\b(?:export|env|then|do) )\s*(?:\w+=\S* +)*PYTHONPATH=)(?=[^\s;])(?!""|'')"""
)
_NAMES_ANOTHER_MACHINE = re.compile(r"\b(ssh|scp|rsync)\s")


class Pointers:
    """Rewrites full paths into the submitted folder, and keeps Stoker's entries in a PYTHONPATH that a shell sets."""

    def __init__(self, run: RunFolder, root: str | None) -> None:
        """`root` is the submitted folder, if it is on this machine."""
        self._run, self._folder = run, str(run.code.resolve())
        self._full_paths = _pattern_for(run, root) if root else None

    def in_text(self, text: str) -> str:
        """An argument or a variable, in which `$PWD/out` then names the run's `out` and not its submitter's."""
        return (
            self._full_paths.sub(lambda found: (found["cd"] or "") + self._folder, text) if self._full_paths else text
        )

    def in_command(self, words: Sequence[str]) -> list[str]:
        """The same for each word of a command."""
        line = shell_line(words)
        return [_keeping_hooks(word) if at == line else word for at, word in enumerate(map(self.in_text, words))]

    def rewrite_scripts(self, copied: Mapping[str, int]) -> None:
        """In the run's copy, of those that it has not changed itself. `copied` has the time that each file had."""
        # The folder's path must need no quotes, since it may land inside some or outside.
        point = self.in_text if shlex.quote(self._folder) == self._folder else str
        for name in (name for name in copied if name.endswith(_SCRIPTS)):
            script = Path(self._folder, name)
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError), links.locked(self._run):
                if script.resolve() != script or script.stat().st_mtime_ns != copied[name]:
                    continue
                lines = os.fsdecode((self._run.snapshot / name).read_bytes()).split("\n")
                lines = [line if _NAMES_ANOTHER_MACHINE.search(line) else _keeping_hooks(point(line)) for line in lines]
                if (content := os.fsencode("\n".join(lines))) != script.read_bytes():
                    (aside := links.cleared(self._run.path / ".copying")).write_bytes(content)
                    # With its time, it does not count as written by the run.
                    shutil.copystat(script, aside)
                    sync(aside)
                    aside.replace(script)


def _keeping_hooks(line: str) -> str:
    return _SETS_PYTHONPATH.sub(rf"\1${{{HOOKS}:+${HOOKS}:}}", line)


def _pattern_for(run: RunFolder, root: str) -> re.Pattern[str] | None:
    """Finds the submitted folder's path after `cd`, or before a name that both it and the copy have."""
    names = {name for name in os.listdir(run.code) if os.path.lexists(f"{root}/{name}")}
    names |= names_in(run.snapshot)
    # An environment knows its own place.
    kept = ("pyvenv.cfg", "conda-meta")
    names = {name for name in names if not any(os.path.exists(f"{root}/{name}/{each}") for each in kept)}
    # Below a home folder lie programs' caches, and below Stoker's the run itself.
    names = {name for name in names if not is_under(str(run.path), [f"{root}/{name}"])}
    if not names or is_under(home := os.path.realpath(os.path.expanduser("~")), [root]):
        return None
    from_home = [each + root.removeprefix(home) for each in ("~", "$HOME", "${HOME}") if is_under(root, [home])]
    spelled, choice = ("|".join(map(re.escape, sorted(each))) for each in ([root, *from_home], names))
    itself, inside = r"""/?(?:["'\s;&|)]|$)""", rf"/(?:{choice})(?![\w.+@-])"
    return re.compile(rf"""(?P<cd>\bcd +["']?)?(?<![\w./~-])(?:{spelled})(?={inside}|(?(cd){itself}|(?!)))""")
