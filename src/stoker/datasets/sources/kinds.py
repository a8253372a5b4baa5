"""Tells what kind of source a spec names."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stoker.datasets.sources.archives import ARCHIVE_SUFFIXES, GIB, Archive, ArchiveError
from stoker.datasets.sources.discovery import is_table, read_folder
from stoker.datasets.sources.lists import Lists
from stoker.datasets.sources.stores import store_for
from stoker.datasets.sources.trees import Tree
from stoker.datasets.sources.walk import File, may_be_image
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.spec.data import DataSpec

_EXPECTED = "Give a folder of class folders, a zip or tar archive of one, or a table of images and their labels."


def find_archive(spec: DataSpec) -> File | None:
    """The source, if it is one."""
    return store_for(spec.path).find(spec.path) if spec.path.lower().endswith(ARCHIVE_SUFFIXES) else None


def open_source(spec: DataSpec, scratch: Path, columns: Sequence[str] = (), *, pixels: bool = True) -> Tree | Lists:
    """A source's images and their labels.

    Args:
        spec: Names the source.
        scratch: A folder into which an archive is unpacked.
        columns: Those that hold the labels, if the spec names none and a table has them all.
        pixels: Whether the images will be fetched. If not, only an archive's tables are unpacked.
    """
    store = store_for(spec.path)
    if store.is_folder(spec.path):
        return _checked(spec, read_folder(spec, store, columns))
    if not (file := store.find(spec.path)):
        raise NotFoundError(f"{spec.path} does not exist. {_EXPECTED}")
    if is_table(spec.path) or spec.path.lower().endswith(".json"):
        return Lists.named(spec, columns)
    if not find_archive(spec):
        raise StokerError(f"{spec.path} is not a kind of file that holds a dataset. {_EXPECTED}")

    def keeps(name: str) -> bool:
        return is_table(name) or (pixels and may_be_image(name))

    archive = Archive(store, file._replace(path=spec.path), scratch, keeps, spec.encoding)
    source = read_folder(spec, archive, columns)
    source.notes += archive.notes
    return _checked(spec, source)


def tables_in_archive(spec: DataSpec, archive: File, scratch: Path) -> Lists | None:
    """A quick look, which unpacks no image. None if the archive has class folders, or only an import can tell."""
    if is_slow_to_list(archive):
        return None
    with suppress(ArchiveError):
        source = open_source(spec, scratch, pixels=False)
        return source if isinstance(source, Lists) else None
    return None


def files_of(spec: DataSpec) -> list[str]:
    """Those that an import would read, for a client to upload."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = find_archive(spec)
        source = tables_in_archive(spec, archive, Path(scratch)) if archive else open_source(spec, Path(scratch))
        entries = list(source.entries()) if source else []
        texts = []
        if isinstance(source, Lists):
            source.place(Counter())
            texts = [*source.tables, *([source.names_file.location] if source.names_file else [])]
    if archive:
        return [location for location in texts if not location.startswith(f"{spec.path}/")]
    return [*texts, *(entry.file.location for entry in entries if entry.file.location)]


def is_slow_to_list(archive: File) -> bool:
    """A compressed tar must be read through."""
    return archive.size > GIB and not archive.path.lower().endswith((".zip", ".tar"))


def _checked(spec: DataSpec, source: Tree | Lists) -> Tree | Lists:
    for key in ("val_list", "test_list", *(("labels", "label_column", "root") if isinstance(source, Tree) else ())):
        if getattr(spec, key):
            raise StokerError(f"{key} applies only to list files and tables, and {spec.path} is not read by one.")
    return source
