"""The folders that the web UI lists: those that the admin allows, and for an admin the server's user's home too."""

import os
from pathlib import Path

from stoker.api.listings import FolderEntry, Listing
from stoker.datasets.sources.archives import ARCHIVE_SUFFIXES
from stoker.datasets.sources.confinement import confined, is_allowed, require_allowed
from stoker.datasets.text.files import SUFFIXES
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.server.people.person import Person
from stoker.spec.config import read_config

_MOST_ENTRIES = 1000


def listing(home: Home, person: Person, path: str | None) -> Listing:
    named = [*(read_config(home).folders or ()), *([Path.home()] if person.is_admin else ())]
    roots = list(dict.fromkeys(Path(each).resolve() for each in named if Path(each).is_absolute()))
    if path is None:
        tops: list[FolderEntry] = [{"name": str(root), "path": str(root), "kind": "folder"} for root in roots]
        return {"path": None, "parent": None, "entries": tops, "more": 0}
    with confined(person.bounds(home)):
        return _entries_of(path, roots)


def _entries_of(path: str, roots: list[Path]) -> Listing:
    require_allowed(path)
    folder = Path(os.path.realpath(path))
    try:
        entries = [entry for entry in os.scandir(folder) if _can_hold_images(entry)]
    except OSError as error:
        raise StokerError(f"Cannot list {path}: {error.strerror}. Choose another folder.") from None
    shown: list[FolderEntry] = [
        {"name": entry.name, "path": entry.path, "kind": "folder" if entry.is_dir() else "file"}
        for entry in sorted(entries, key=lambda entry: (not entry.is_dir(), entry.name.casefold()))
        if is_allowed(entry.path)
    ]
    return {
        "path": str(folder),
        "parent": None if folder in roots else str(folder.parent),
        "entries": shown[:_MOST_ENTRIES],
        "more": max(0, len(shown) - _MOST_ENTRIES),
    }


def _can_hold_images(entry: os.DirEntry[str]) -> bool:
    # A name that is not UTF-8 is not printable, and JSON cannot carry it.
    is_shown = entry.name.isprintable() and not entry.name.startswith(".")
    return is_shown and (entry.is_dir() or entry.name.lower().endswith((*ARCHIVE_SUFFIXES, *SUFFIXES)))
