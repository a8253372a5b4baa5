"""A model as a folder of files. A job hands over one file, so the folder travels as an archive."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def zipped(target: Path) -> Iterator[Path]:
    """What is written into the folder that this gives becomes the archive `target`."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        yield Path(scratch)
        # Weights hardly compress.
        with zipfile.ZipFile(target, "w", zipfile.ZIP_STORED) as archive:
            for path in sorted(Path(scratch).rglob("*")):
                archive.write(path, path.relative_to(scratch))
