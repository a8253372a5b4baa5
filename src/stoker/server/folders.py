"""The folders that the page may list: those in STOKER_FOLDERS, or else the home folder of the server's user."""

import os
from pathlib import Path

from stoker.api.browsing import FolderEntry, Listing
from stoker.datasets.archives import ARCHIVE_SUFFIXES
from stoker.datasets.lists import LIST_SUFFIXES
from stoker.runtime.errors import StokerError

_MOST_ENTRIES = 1000


def allowed_folders() -> list[Path]:
    named = filter(None, os.environ.get("STOKER_FOLDERS", "~").split(os.pathsep))
    return [Path(folder).expanduser().resolve() for folder in named]


def listing(path: str | None) -> Listing:
    roots = allowed_folders()
    if path is None:
        tops: list[FolderEntry] = [{"name": str(root), "path": str(root), "kind": "folder"} for root in roots]
        return {"path": None, "parent": None, "entries": tops, "more": 0}

    def is_allowed(place: Path) -> bool:
        return any(place.is_relative_to(root) for root in roots)

    if "\0" in path or not is_allowed(folder := Path(os.path.realpath(path))):
        raise StokerError(
            f"{path} is outside the folders that can be browsed. Name it in STOKER_FOLDERS where the server starts."
        )
    try:
        entries = [entry for entry in os.scandir(folder) if _can_hold_images(entry)]
    except OSError as error:
        raise StokerError(f"Cannot list {path}: {error.strerror}. Choose another folder.") from None
    shown: list[FolderEntry] = [
        {"name": entry.name, "path": entry.path, "kind": "folder" if entry.is_dir() else "file"}
        for entry in sorted(entries, key=lambda entry: (not entry.is_dir(), entry.name.casefold()))
        if not entry.is_symlink() or is_allowed(Path(os.path.realpath(entry)))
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
    return is_shown and (entry.is_dir() or entry.name.lower().endswith((*ARCHIVE_SUFFIXES, *LIST_SUFFIXES)))
