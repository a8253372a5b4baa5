"""Gives a run its own copy of the uploaded data that it links to, so that what it writes there reaches no other run."""

import shutil
from itertools import chain
from pathlib import Path

from stoker.runtime.files import copy_durably, read_json
from stoker.runtime.folders import RunFolder

# More than this is a dataset, which is not worth a copy for each run of a sweep.
MOST_COPIED_BYTES = 2**30


def take_own_copies(run: RunFolder) -> None:
    """Done as an attempt starts and not at submission, so that runs which wait take no space. Safe to repeat."""
    links = read_json(run.submission_file).get("links", {}) if run.submission_file.exists() else {}
    for link in filter(Path.is_symlink, (run.code / name for name in links)):
        source, aside = link.readlink(), run.path / ".copying"
        if not (source.is_relative_to(run.home.uploads) and source.exists() and _is_small(source)):
            continue
        shutil.rmtree(aside, ignore_errors=True)
        aside.mkdir()
        copy = aside / source.name
        shutil.copytree(source, copy, copy_function=copy_durably) if source.is_dir() else copy_durably(source, copy)
        link.unlink()
        copy.rename(link)
        aside.rmdir()


def _is_small(source: Path) -> bool:
    size = 0
    return all((size := size + path.stat().st_size) <= MOST_COPIED_BYTES for path in chain([source], source.rglob("*")))
