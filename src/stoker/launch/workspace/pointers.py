"""Points what a command and its shell scripts say at the run's copy, so that they mean what relative paths would."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_IN_A_NAME = r"[\w.+@-]"

_QUOTED = r"""'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\[\s\S]"""
_HERE_DOCUMENT = r"""(?<!<)<<-? *["'\\]?(?P<end>[A-Za-z_]\w*)\b[\s\S]*?\n\t*(?P=end)\r?$"""
_WORD = rf"""(?:{_QUOTED}|[^\s;&|'"\\])*"""
# Where a shell takes it for an assignment that drops the earlier value. The other branches pass over mere text.
_SETS_PYTHONPATH = re.compile(
    rf"(?P<assignment>(?:^|[;&|(]|\b(?:export|env|if|then|else|do|time) )[ \t]*(?:\w+={_WORD} +)*PYTHONPATH=)"
    rf"""(?=[^\s;])(?!""|''|\S*\$\{{?PYTHONPATH\b)|(?<!\S)#.*|{_HERE_DOCUMENT}|{_QUOTED}""",
    re.MULTILINE,
)
_PYTHONPATH_AS_A_FOLDER = re.compile(r'\bcd +"?\$\{?PYTHONPATH\b|\$\{?PYTHONPATH\}?"?/')
_REMOTE_COMMAND = re.compile(
    rf"(?<!\S)#.*|(?<![\w.-])(?P<program>ssh|scp|rsync) (?:{_HERE_DOCUMENT}|{_QUOTED}|[^;&|\n])*", re.MULTILINE
)


class Pointers:
    """Rewrites full paths into the submitted folder, and keeps Stoker's entries in a PYTHONPATH that a shell sets."""

    def __init__(self, run: RunFolder, root: str | None, copied: Mapping[str, int], command: Sequence[str]) -> None:
        """`root` is the submitted folder, if it is on this machine. `copied` has the time that each file had."""
        self._run, self._folder, self._copied = run, run.code.resolve(), copied
        self._scripts = dict(_scripts_in(run.snapshot, copied))
        self._home = os.path.realpath(os.path.expanduser("~"))
        # The copy's path is the folder's with this in front, so a path keeps whatever quotes it needs.
        self._prefix = str(self._folder).removesuffix(root or "")
        self._full_paths: re.Pattern[str] | None = None
        self._names: set[str] = set()
        # Below a home folder lie programs' caches.
        if root and not is_under(self._home, [root]):
            theirs, submitted = names_in(Path(root)), names_in(run.snapshot)
            self._full_paths = _pattern_for(root, self._home, theirs | submitted)
            names = submitted | (theirs & names_in(run.code))
            for paths in map(self._paths_in, [*command, *self._scripts.values()]):
                # After a `cd`, what is made by a full path must be found by a relative one.
                if any(path["cd"] and not path["name"] for path in paths):
                    names |= {path["name"] for path in paths if path["name"]} - theirs - {".", ".."}
            self._names = {name for name in names if not _stays(run, f"{root}/{name}")}

    def in_text(self, text: str) -> str:
        """An argument or a variable, in which `$PWD/out` then names the run's `out` and not its submitter's."""
        for path in reversed(self._paths_in(text)):
            if path["name"] in self._names if path["name"] else path["cd"]:
                rest = self._home + text[path.end("home") :] if path["home"] else text[path.start("root") :]
                text = text[: path.start("root")] + self._prefix + rest
        return text

    def in_command(self, words: Sequence[str]) -> list[str]:
        """The same for each word of a command."""
        line = shell_line(words)
        return [self._in_shell_code(word) if at == line else self.in_text(word) for at, word in enumerate(words)]

    def rewrite_scripts(self) -> None:
        """In the run's copy, of those that it has not changed itself."""
        for name, code in self._scripts.items():
            script = self._folder / name
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError), links.locked(self._run):
                if script.resolve() != script or script.stat().st_mtime_ns != self._copied[name]:
                    continue
                if (content := os.fsencode(self._in_shell_code(code))) != script.read_bytes():
                    (aside := links.cleared(self._run.path / ".copying")).write_bytes(content)
                    # With its time, it does not count as written by the run.
                    shutil.copystat(script, aside)
                    sync(aside)
                    aside.replace(script)

    def _in_shell_code(self, code: str) -> str:
        # What is put in must need no quotes, since it may land inside some or outside.
        if shlex.quote(added := self._prefix + self._home) == added:
            code = self.in_text(code)
        if "PYTHONPATH=" not in code or _PYTHONPATH_AS_A_FOLDER.search(code):
            return code
        # The colon is a plain one, after which a shell still expands `~`.
        return _SETS_PYTHONPATH.sub(lambda found: found[0] + (f'"${{{HOOKS}-}}":' if found["assignment"] else ""), code)

    def _paths_in(self, text: str) -> list[re.Match[str]]:
        paths = list(self._full_paths.finditer(text)) if self._full_paths else []
        for command in _REMOTE_COMMAND.finditer(text) if paths else ():
            paths = [path for path in paths if not _is_remote(path, command)]
        return paths


def _scripts_in(folder: Path, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    for name in (name for name in names if name.endswith(_SCRIPTS)):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            # An installer finds the archive that it carries by counting bytes.
            if b"\0" not in (content := (folder / name).read_bytes()):
                yield name, os.fsdecode(content)


def _stays(run: RunFolder, original: str) -> bool:
    """An environment knows its own place, and below Stoker's home lies the run itself."""
    is_environment = any(os.path.exists(f"{original}/{each}") for each in ("pyvenv.cfg", "conda-meta"))
    return is_environment or is_under(str(run.path), [original])


def _is_remote(path: re.Match[str], command: re.Match[str]) -> bool:
    """Whether `ssh` is given the path, or `scp` or `rsync` after `host:`."""
    if not (command["program"] and command.start() < path.start() < command.end()):
        return False
    return command["program"] == "ssh" or path.string[: path.start()].rstrip("\"'").endswith(":")


def _pattern_for(root: str, home: str, names: Iterable[str]) -> re.Pattern[str]:
    """Finds the submitted folder's path, with a `cd` before it and the name that follows it."""

    def spelled(path: str) -> str:
        return re.escape(path).replace(r"\ ", r"\\? ")

    ways = rf"{spelled(root)}|(?P<home>~|\$HOME|\$\{{HOME\}})"
    ways += spelled(root.removeprefix(home)) if is_under(root, [home]) else "(?!)"
    odd = sorted((name for name in names if not re.fullmatch(f"{_IN_A_NAME}+", name)), key=len, reverse=True)
    name = "|".join([*map(re.escape, odd), f"{_IN_A_NAME}+"])
    itself = r"""/?(?(quote)(?P=quote)|(?:["'\s;&|)]|$))"""
    return re.compile(
        rf"""(?P<cd>\bcd +(?P<quote>["'])?)?(?<![\w./~}}-])(?P<root>{ways})"""
        rf"(?=/(?P<name>{name})(?!{_IN_A_NAME})|{itself})"
    )
