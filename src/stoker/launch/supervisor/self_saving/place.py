"""Finds what a command has saved under its `checkpoints`, among its logs and the files that it was submitted with."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from stoker.launch.workspace.links import is_borrowed
from stoker.launch.workspace.written import files_under
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder

# A size, and a time of change in nanoseconds.
Stamp = tuple[int, int]

WEIGHTS = re.compile(r"\.(pt|pth|ckpt|safetensors|bin|pkl|pickle|npz|h5|hdf5|keras|tar|msgpack|distcp)$")
_NO_CHECKPOINT = re.compile(
    r"tfevents|(^|/)(wandb|mlruns|tensorboard)/|\.(log|out|err|csv|tsv|jsonl|ya?ml|toml|md|py|html|lock|pid)$"
    r"|\.(png|jpe?g|gif|svg|pdf|mp4|wav)$"
    r"|(^|[/_.-])(logs?|config|cfg|args|opts?|options|hparams|settings|metrics|history|results?|stdout|stderr"
    r"|samples?|predictions|vocab|tokenizer)([_.-][^/]*)?$",
    re.IGNORECASE,
)
_TEMPORARY = re.compile(r"(^|/)(\.|te?mp[-_.])|[-_.](te?mp|part|partial)([-_.][^/]*)?(/|$)")
_SOUNDS_SAVED = re.compile(r"ckpt|checkpoint|snapshot|state|last|latest|resume|\.pth?$|\.safetensors$", re.IGNORECASE)
_SETTINGS = re.compile(r"(^|/)((training_)?args|config|hparams|vocab|tokenizer)\.\w+$")
NAMED_STEP = re.compile(
    r"(?:.*step|.*iter(?:ation)?|checkpoint|ckpt|chkpt|snapshot|epoch)s?[-_=.]?(\d{1,15})", re.IGNORECASE
)
# As `500` or `net_500.pt`. The number may also be a seed's or a fold's.
_BARE_NUMBER = re.compile(
    r"^(?!.*(?:rank|shard|seed|fold|of)[-_=]?\d)(?:.*[-_](?=\d+\.[a-z]))?(\d{1,15})(?:\.[a-z.]+)?$"
)


@dataclass(frozen=True)
class Save:
    """The files of one numbered checkpoint, if any, and all that have no number and are so written over."""

    # By their paths from `Place.root`.
    files: dict[str, Stamp]

    @property
    def time(self) -> int:
        return max(modified for _, modified in self.files.values())

    @property
    def regular(self) -> dict[str, Stamp]:
        """Those that each save writes, which the best so far is not, nor what lies beside a numbered folder."""
        names = [name for name in self.files if (found := numbered(name)) and found[0] != name]
        names = names or [name for name in self.files if "best" not in _inner(name)] or list(self.files)
        return {name: self.files[name] for name in names}

    @property
    def number(self) -> int | None:
        return next((found[1] for found in map(numbered, self.files) if found), None)


def numbered(name: str) -> tuple[str, int] | None:
    """The part of a path that is a numbered checkpoint, as `out/checkpoint-500` is, and its number."""
    top, *parts = name.split("/")
    for pattern in (NAMED_STEP, _BARE_NUMBER):
        for at, part in enumerate(parts):
            if found := pattern.search(part):
                return "/".join([top, *parts[: at + 1]]), int(found[1])
    return None


def is_by_product(name: str) -> bool:
    return bool((_SETTINGS if WEIGHTS.search(name) else _NO_CHECKPOINT).search(_inner(name)))


def _inner(name: str) -> str:
    return name.partition("/")[2].lower()


class Place:
    """Where a command saves.

    Args:
        run: Its folder.
        folder: Where it starts.
        pattern: A file, a folder or a glob. With None, whatever in `folder` is named like a checkpoint.
    """

    def __init__(self, run: RunFolder, folder: str, pattern: str | None) -> None:
        self._is_guess = pattern is None
        parts = Path(os.path.normpath(pattern or ".")).expanduser().parts
        fixed = list(takewhile(lambda part: not re.search(r"[*?\[]", part), parts))
        self.top = Path(os.path.normpath(Path(folder, *fixed)))
        self.root, self._glob = self.top.parent, "/".join(parts[len(fixed) :])
        self._began = run.attempt(run.attempt_numbers()[0]).launch_file.stat().st_mtime_ns
        copied = read_json(run.submission_file)["copied"]
        self._submitted = {Path(folder, name): modified for name, modified in copied.items()}

    def saves(self, known: Save | None, logs: Collection[Path] = ()) -> list[Save]:
        """Newest first. The files of `known` are the run's own whatever their age."""
        groups: defaultdict[int | None, dict[str, Stamp]] = defaultdict(dict)
        counted: set[int | None] = set()
        for name, path, is_named in self._files():
            with suppress(FileNotFoundError):
                stamp = (status := path.stat()).st_size, status.st_mtime_ns
                is_own = stamp[1] >= self._began and stamp[1] != self._submitted.get(path)
                if not (is_own or (known and known.files.get(name) == stamp)) or (logs and path.resolve() in logs):
                    continue
                entry, number = numbered(name) or (name, None)
                if counts := is_named or self._counts(name):
                    counted.add(number)
                if counts or entry != name:
                    groups[number][name] = stamp
        plain = groups.pop(None, {})
        ordered = sorted(counted & groups.keys(), key=lambda number: (Save(groups[number]).time, number), reverse=True)
        return [Save(groups[number] | plain) for number in ordered] or ([Save(plain)] if plain else [])

    def entry(self, save: Save) -> str:
        """The file or folder of a save to resume from."""
        names = [name for name in save.regular if not is_by_product(name)] or list(save.regular)
        last = self._glob.rpartition("/")[2]
        if named := [name for name in names if "." in last and fnmatchcase(Path(name).name, last)]:
            return max(named, key=lambda name: save.files[name][::-1])
        if folder := next((found[0] for name in names if (found := numbered(name)) and found[0] != name), None):
            return folder
        names = [name for name in names if WEIGHTS.search(name)] or names
        likeliest = [name for name in names if re.search("last|latest|ckpt|checkpoint", Path(name).name)]
        newest = max(likeliest or names, key=lambda name: save.files[name][::-1])
        beside = [name for name in names if Path(name).parent == Path(newest).parent]
        return newest if likeliest or save.number is not None or len(beside) == 1 else str(Path(newest).parent)

    def _counts(self, name: str) -> bool:
        return not is_by_product(name) and (not self._is_guess or bool(_SOUNDS_SAVED.search(_inner(name))))

    def _files(self) -> Iterator[tuple[str, Path, bool]]:
        """Each with whether the pattern asks for it by its name."""
        for match in self.top.glob(self._glob) if self._glob else [self.top]:
            # Behind a borrowed link lie the submitter's files. What the run writes never does.
            if any(map(is_borrowed, (match, *match.parents))):
                continue
            name, is_file = str(match.relative_to(self.root)), match.is_file()
            inner = ((f"{name}/{each}", path) for each, path in files_under(match, as_work=True))
            for each, path in [(name, match)] if is_file else inner:
                is_named = is_file and not self._glob.endswith("*")
                if is_named or not _TEMPORARY.search(_inner(each)) or each.endswith("/.metadata"):
                    yield each, path, is_named
