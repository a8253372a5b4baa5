"""From a source to a dataset version, which is whole or absent."""

import sqlite3
import tempfile
from pathlib import Path

from stoker.datasets.families import Family, Progress, family_for
from stoker.datasets.version import MANIFEST
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_disk_full, sync
from stoker.spec.data import DataSpec


def import_dataset(
    spec: DataSpec, target: Path, *, previous: Path | None, progress: Progress, family: Family | None = None
) -> None:
    """Import a source.

    Args:
        spec: The source and the options.
        target: The version's folder, which appears once it is whole.
        previous: An earlier version of the same source.
        progress: Hears the inputs that are done, and their total.
        family: The source's, if a survey has told it. Otherwise each is loaded and asked.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    family = family or family_for(spec)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
            family.build(spec, Path(scratch), previous, progress).rename(target)
    except (OSError, sqlite3.OperationalError) as error:
        if is_disk_full(error) or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            advice = ", or lower size or max_per_class" if family.Dataset.input == "image" else ""
            raise StokerError(
                f"The disk that holds {target.parent} filled up during the import. Free some space{advice}."
            ) from None
        # Another import of the same version may have finished first, which is as good.
        if not (target / MANIFEST).exists():
            raise
    sync(target.parent)
